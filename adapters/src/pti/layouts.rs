//! PTI's constants and layouts. `cargo xtask layouts` writes this file.
#![allow(non_upper_case_globals)]

use ur_host::foreign::Field;

pub const PTI_VIEW_DEVICE_GPU_KERNEL: u32 = 1;
pub const PTI_VIEW_DRIVER_API: u32 = 3;
pub const PTI_VIEW_EXTERNAL_CORRELATION: u32 = 7;
pub const PTI_VIEW_DEVICE_GPU_MEM_COPY: u32 = 8;
pub const PTI_VIEW_DEVICE_GPU_MEM_FILL: u32 = 9;
pub const PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P: u32 = 10;
pub const PTI_VIEW_MEMORY_TYPE_MEMORY: u32 = 0;
pub const PTI_VIEW_MEMORY_TYPE_HOST: u32 = 1;
pub const PTI_VIEW_MEMORY_TYPE_DEVICE: u32 = 2;
pub const PTI_VIEW_MEMORY_TYPE_SHARED: u32 = 3;
pub const PTI_VIEW_EXTERNAL_KIND_CUSTOM_3: u32 = 5;
pub const PTI_API_GROUP_LEVELZERO: u32 = 1;
pub const PTI_API_CLASS_GPU_OPERATION_CORE: u32 = 1;

/// `pti_view_record_base`.
pub mod base {
    use super::Field;
    pub const view_kind: Field<u32> = Field::at(0);
}

/// `pti_view_record_kernel`.
pub mod kernel {
    use super::Field;
    pub const name: Field<*const u8> = Field::at(24);
    pub const correlation_id: Field<u32> = Field::at(56);
    pub const start_timestamp: Field<u64> = Field::at(104);
    pub const end_timestamp: Field<u64> = Field::at(112);
    pub const submit_timestamp: Field<u64> = Field::at(120);
}

/// `pti_view_record_memory_copy`.
pub mod copy {
    use super::Field;
    pub const mem_src: Field<u32> = Field::at(8);
    pub const mem_dst: Field<u32> = Field::at(12);
    pub const correlation_id: Field<u32> = Field::at(80);
    pub const start_timestamp: Field<u64> = Field::at(96);
    pub const end_timestamp: Field<u64> = Field::at(104);
    pub const submit_timestamp: Field<u64> = Field::at(112);
    pub const bytes: Field<u64> = Field::at(120);
}

/// `pti_view_record_memory_copy_p2p`.
pub mod peer_copy {
    use super::Field;
    pub const mem_src: Field<u32> = Field::at(8);
    pub const mem_dst: Field<u32> = Field::at(12);
    pub const correlation_id: Field<u32> = Field::at(112);
    pub const start_timestamp: Field<u64> = Field::at(128);
    pub const end_timestamp: Field<u64> = Field::at(136);
    pub const submit_timestamp: Field<u64> = Field::at(144);
    pub const bytes: Field<u64> = Field::at(152);
}

/// `pti_view_record_memory_fill`.
pub mod fill {
    use super::Field;
    pub const correlation_id: Field<u32> = Field::at(72);
    pub const start_timestamp: Field<u64> = Field::at(88);
    pub const end_timestamp: Field<u64> = Field::at(96);
    pub const submit_timestamp: Field<u64> = Field::at(104);
    pub const bytes: Field<u64> = Field::at(112);
}

/// `pti_view_record_external_correlation`.
pub mod external {
    use super::Field;
    pub const correlation_id: Field<u32> = Field::at(4);
    pub const external_id: Field<u64> = Field::at(8);
    pub const external_kind: Field<u32> = Field::at(16);
}

/// `pti_view_record_api`.
pub mod driver_call {
    use super::Field;
    pub const start_timestamp: Field<u64> = Field::at(8);
    pub const end_timestamp: Field<u64> = Field::at(16);
    pub const api_id: Field<u32> = Field::at(28);
    pub const thread_id: Field<u32> = Field::at(36);
    pub const correlation_id: Field<u32> = Field::at(40);
    pub const return_code: Field<u32> = Field::at(44);
}
