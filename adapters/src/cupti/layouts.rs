//! CUPTI's constants and layouts. `cargo xtask layouts` writes this file.
#![allow(non_upper_case_globals)]

use ur_host::foreign::Field;

pub const CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: u32 = 39;
pub const CUPTI_ERROR_INSUFFICIENT_PRIVILEGES: u32 = 35;
pub const CUPTI_ERROR_HARDWARE_BUSY: u32 = 26;
pub const CUPTI_AutoRange: u32 = 1;
pub const CUPTI_UserReplay: u32 = 3;
pub const CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES: u32 = 2;
pub const CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD: u32 = 1;
pub const CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH: u32 = 2;
pub const CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT: u32 = 3;
pub const CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT: u32 = 4;
pub const CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER: u32 = 1;
pub const CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER: u32 = 5;
pub const CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED: u32 = 8;
pub const CUPTI_API_ENTER: u32 = 0;
pub const CUPTI_CB_DOMAIN_DRIVER_API: u32 = 1;
pub const CUPTI_CB_DOMAIN_RESOURCE: u32 = 3;
pub const CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED: u32 = 13;
pub const CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED: u32 = 20;
pub const CUPTI_ACTIVITY_KIND_MEMCPY: u32 = 1;
pub const CUPTI_ACTIVITY_KIND_MEMSET: u32 = 2;
pub const CUPTI_ACTIVITY_KIND_KERNEL: u32 = 3;
pub const CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: u32 = 10;
pub const CUPTI_ACTIVITY_KIND_MEMCPY2: u32 = 22;
pub const CUPTI_ACTIVITY_KIND_GRAPH_TRACE: u32 = 51;
pub const CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER: u32 = 25;
pub const CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE: u8 = 1;
pub const CUPTI_ACTIVITY_MEMORY_KIND_PINNED: u8 = 2;
pub const CUPTI_ACTIVITY_MEMORY_KIND_DEVICE: u8 = 3;
pub const CUPTI_ACTIVITY_MEMORY_KIND_ARRAY: u8 = 4;
pub const CUPTI_ACTIVITY_MEMORY_KIND_MANAGED: u8 = 5;
pub const CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC: u8 = 6;
pub const CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC: u8 = 7;

/// `CUpti_Activity`.
pub mod activity {
    use super::Field;
    pub const kind: Field<u32> = Field::at(0);
}

/// `CUpti_ActivityKernel9`.
pub mod kernel {
    use super::Field;
    pub const start: Field<u64> = Field::at(16);
    pub const end: Field<u64> = Field::at(24);
    pub const deviceId: Field<u32> = Field::at(40);
    pub const streamId: Field<u32> = Field::at(48);
    pub const correlationId: Field<u32> = Field::at(92);
    pub const name: Field<*const u8> = Field::at(104);
    pub const graphNodeId: Field<u64> = Field::at(144);
}

/// `CUpti_ActivityMemcpy5`.
pub mod copy {
    use super::Field;
    pub const srcKind: Field<u8> = Field::at(5);
    pub const dstKind: Field<u8> = Field::at(6);
    pub const bytes: Field<u64> = Field::at(8);
    pub const start: Field<u64> = Field::at(16);
    pub const end: Field<u64> = Field::at(24);
    pub const deviceId: Field<u32> = Field::at(32);
    pub const streamId: Field<u32> = Field::at(40);
    pub const correlationId: Field<u32> = Field::at(44);
    pub const graphNodeId: Field<u64> = Field::at(64);
}

/// `CUpti_ActivityMemcpyPtoP4`.
pub mod peer_copy {
    use super::Field;
    pub const srcKind: Field<u8> = Field::at(5);
    pub const dstKind: Field<u8> = Field::at(6);
    pub const bytes: Field<u64> = Field::at(8);
    pub const start: Field<u64> = Field::at(16);
    pub const end: Field<u64> = Field::at(24);
    pub const deviceId: Field<u32> = Field::at(32);
    pub const streamId: Field<u32> = Field::at(40);
    pub const correlationId: Field<u32> = Field::at(60);
    pub const graphNodeId: Field<u64> = Field::at(72);
}

/// `CUpti_ActivityMemset4`.
pub mod fill {
    use super::Field;
    pub const bytes: Field<u64> = Field::at(8);
    pub const start: Field<u64> = Field::at(16);
    pub const end: Field<u64> = Field::at(24);
    pub const deviceId: Field<u32> = Field::at(32);
    pub const streamId: Field<u32> = Field::at(40);
    pub const correlationId: Field<u32> = Field::at(44);
    pub const graphNodeId: Field<u64> = Field::at(64);
}

/// `CUpti_ActivityGraphTrace`.
pub mod graph {
    use super::Field;
    pub const correlationId: Field<u32> = Field::at(4);
    pub const start: Field<u64> = Field::at(8);
    pub const end: Field<u64> = Field::at(16);
    pub const deviceId: Field<u32> = Field::at(24);
    pub const streamId: Field<u32> = Field::at(36);
}

/// `CUpti_CallbackData`.
pub mod callback {
    use super::Field;
    pub const callbackSite: Field<u32> = Field::at(0);
    pub const functionName: Field<*const u8> = Field::at(8);
    pub const functionParams: Field<*const u8> = Field::at(16);
    pub const functionReturnValue: Field<*const u8> = Field::at(24);
    pub const context: Field<*const u8> = Field::at(40);
    pub const correlationData: Field<*const u8> = Field::at(56);
    pub const correlationId: Field<u32> = Field::at(64);
}

/// `CUpti_ResourceData`.
pub mod resource {
    use super::Field;
    pub const resourceDescriptor: Field<*const u8> = Field::at(16);
}

/// `CUpti_GraphData`.
pub mod graph_data {
    use super::Field;
    pub const node: Field<*const u8> = Field::at(16);
    pub const originalNode: Field<*const u8> = Field::at(24);
}

/// `cuLaunchKernel_params_st`.
pub mod launch {
    use super::Field;
    pub const f: Field<*const u8> = Field::at(0);
    pub const gridDimX: Field<u32> = Field::at(8);
    pub const gridDimY: Field<u32> = Field::at(12);
    pub const gridDimZ: Field<u32> = Field::at(16);
    pub const blockDimX: Field<u32> = Field::at(20);
    pub const blockDimY: Field<u32> = Field::at(24);
    pub const blockDimZ: Field<u32> = Field::at(28);
    pub const sharedMemBytes: Field<u32> = Field::at(32);
    pub const hStream: Field<*const u8> = Field::at(40);
}

/// `cuLaunchKernelEx_params_st`.
pub mod launch_ex {
    use super::Field;
    pub const config: Field<*const u8> = Field::at(0);
    pub const f: Field<*const u8> = Field::at(8);
}

/// `CUlaunchConfig_st`.
pub mod launch_config {
    use super::Field;
    pub const gridDimX: Field<u32> = Field::at(0);
    pub const gridDimY: Field<u32> = Field::at(4);
    pub const gridDimZ: Field<u32> = Field::at(8);
    pub const blockDimX: Field<u32> = Field::at(12);
    pub const blockDimY: Field<u32> = Field::at(16);
    pub const blockDimZ: Field<u32> = Field::at(20);
    pub const sharedMemBytes: Field<u32> = Field::at(24);
    pub const hStream: Field<*const u8> = Field::at(32);
}

/// `cuGraphLaunch_params_st`.
pub mod graph_launch {
    use super::Field;
    pub const hGraph: Field<*const u8> = Field::at(0);
    pub const hStream: Field<*const u8> = Field::at(8);
}

/// `cuMemcpy_params_st`.
pub mod memcpy {
    use super::Field;
    pub const dst: Field<u64> = Field::at(0);
    pub const src: Field<u64> = Field::at(8);
    pub const ByteCount: Field<u64> = Field::at(16);
}

/// `cuMemcpy2D_v2_params_st`.
pub mod memcpy_2d {
    use super::Field;
    pub const pCopy: Field<*const u8> = Field::at(0);
}

/// `CUDA_MEMCPY2D_st`.
pub mod copy_2d {
    use super::Field;
    pub const srcHost: Field<*const u8> = Field::at(24);
    pub const srcDevice: Field<u64> = Field::at(32);
    pub const dstHost: Field<*const u8> = Field::at(80);
    pub const dstDevice: Field<u64> = Field::at(88);
    pub const WidthInBytes: Field<u64> = Field::at(112);
    pub const Height: Field<u64> = Field::at(120);
}

/// `cuMemcpy3D_v2_params_st`.
pub mod memcpy_3d {
    use super::Field;
    pub const pCopy: Field<*const u8> = Field::at(0);
}

/// `CUDA_MEMCPY3D_st`.
pub mod copy_3d {
    use super::Field;
    pub const srcHost: Field<*const u8> = Field::at(40);
    pub const srcDevice: Field<u64> = Field::at(48);
    pub const dstHost: Field<*const u8> = Field::at(128);
    pub const dstDevice: Field<u64> = Field::at(136);
    pub const WidthInBytes: Field<u64> = Field::at(176);
    pub const Height: Field<u64> = Field::at(184);
    pub const Depth: Field<u64> = Field::at(192);
}

/// `cuMemsetD8_v2_params_st`.
pub mod memset {
    use super::Field;
    pub const dstDevice: Field<u64> = Field::at(0);
    pub const N: Field<u64> = Field::at(16);
}

/// `cuMemAlloc_v2_params_st`.
pub mod alloc {
    use super::Field;
    pub const dptr: Field<*const u8> = Field::at(0);
    pub const bytesize: Field<u64> = Field::at(8);
}

/// `cuMemAllocPitch_v2_params_st`.
pub mod alloc_pitch {
    use super::Field;
    pub const dptr: Field<*const u8> = Field::at(0);
    pub const WidthInBytes: Field<u64> = Field::at(16);
    pub const Height: Field<u64> = Field::at(24);
}

/// `cuMemFree_v2_params_st`.
pub mod free {
    use super::Field;
    pub const dptr: Field<u64> = Field::at(0);
}

/// `CUpti_ActivityUnifiedMemoryCounter2`.
pub mod paging {
    use super::Field;
    pub const counterKind: Field<u32> = Field::at(4);
    pub const value: Field<u64> = Field::at(8);
    pub const start: Field<u64> = Field::at(16);
    pub const end: Field<u64> = Field::at(24);
    pub const address: Field<u64> = Field::at(32);
    pub const srcId: Field<u32> = Field::at(40);
    pub const dstId: Field<u32> = Field::at(44);
    pub const flags: Field<u32> = Field::at(56);
}

/// `CUpti_ActivityUnifiedMemoryCounterConfig`.
pub mod paging_config {
    use super::Field;
    pub const scope: Field<u32> = Field::at(0);
    pub const kind: Field<u32> = Field::at(4);
    pub const enable: Field<u32> = Field::at(12);
}

/// `CUpti_Profiler_Initialize_Params`.
pub mod profiler {
    use super::Field;
    pub const structSize: Field<u64> = Field::at(0);
    pub const pPriv: Field<*const u8> = Field::at(8);
}

/// `CUpti_Device_GetChipName_Params`.
pub mod chip {
    use super::Field;
    pub const deviceIndex: Field<u64> = Field::at(16);
    pub const pChipName: Field<*const u8> = Field::at(24);
}

/// `CUpti_Profiler_GetCounterAvailability_Params`.
pub mod available {
    use super::Field;
    pub const ctx: Field<*const u8> = Field::at(16);
    pub const counterAvailabilityImageSize: Field<u64> = Field::at(24);
    pub const pCounterAvailabilityImage: Field<*const u8> = Field::at(32);
}

/// `CUpti_Profiler_Host_Initialize_Params`.
pub mod host {
    use super::Field;
    pub const pChipName: Field<*const u8> = Field::at(24);
    pub const pCounterAvailabilityImage: Field<*const u8> = Field::at(32);
    pub const pHostObject: Field<*const u8> = Field::at(40);
}

/// `CUpti_Profiler_Host_ConfigAddMetrics_Params`.
pub mod metrics {
    use super::Field;
    pub const pHostObject: Field<*const u8> = Field::at(16);
    pub const ppMetricNames: Field<*const u8> = Field::at(24);
    pub const numMetrics: Field<u64> = Field::at(32);
}

/// `CUpti_Profiler_Host_GetConfigImageSize_Params`.
pub mod config_size {
    use super::Field;
    pub const pHostObject: Field<*const u8> = Field::at(16);
    pub const configImageSize: Field<u64> = Field::at(24);
}

/// `CUpti_Profiler_Host_GetConfigImage_Params`.
pub mod config {
    use super::Field;
    pub const pHostObject: Field<*const u8> = Field::at(16);
    pub const configImageSize: Field<u64> = Field::at(24);
    pub const pConfigImage: Field<*const u8> = Field::at(32);
}

/// `CUpti_Profiler_Host_GetNumOfPasses_Params`.
pub mod passes {
    use super::Field;
    pub const configImageSize: Field<u64> = Field::at(16);
    pub const pConfigImage: Field<*const u8> = Field::at(24);
    pub const numOfPasses: Field<u64> = Field::at(32);
}

/// `CUpti_Profiler_Host_EvaluateToGpuValues_Params`.
pub mod evaluate {
    use super::Field;
    pub const pHostObject: Field<*const u8> = Field::at(16);
    pub const pCounterDataImage: Field<*const u8> = Field::at(24);
    pub const counterDataImageSize: Field<u64> = Field::at(32);
    pub const ppMetricNames: Field<*const u8> = Field::at(48);
    pub const numMetrics: Field<u64> = Field::at(56);
    pub const pMetricValues: Field<*const u8> = Field::at(64);
}

/// `CUpti_RangeProfiler_Enable_Params`.
pub mod enable {
    use super::Field;
    pub const ctx: Field<*const u8> = Field::at(16);
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(24);
}

/// `CUpti_RangeProfiler_GetCounterDataSize_Params`.
pub mod data_size {
    use super::Field;
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(16);
    pub const pMetricNames: Field<*const u8> = Field::at(24);
    pub const numMetrics: Field<u64> = Field::at(32);
    pub const maxNumOfRanges: Field<u64> = Field::at(40);
    pub const maxNumRangeTreeNodes: Field<u32> = Field::at(48);
    pub const counterDataSize: Field<u64> = Field::at(56);
}

/// `CUpti_RangeProfiler_CounterDataImage_Initialize_Params`.
pub mod data {
    use super::Field;
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(16);
    pub const counterDataSize: Field<u64> = Field::at(24);
    pub const pCounterData: Field<*const u8> = Field::at(32);
}

/// `CUpti_RangeProfiler_SetConfig_Params`.
pub mod set_config {
    use super::Field;
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(16);
    pub const configSize: Field<u64> = Field::at(24);
    pub const pConfig: Field<*const u8> = Field::at(32);
    pub const counterDataImageSize: Field<u64> = Field::at(40);
    pub const pCounterDataImage: Field<*const u8> = Field::at(48);
    pub const range: Field<u32> = Field::at(56);
    pub const replayMode: Field<u32> = Field::at(60);
    pub const maxRangesPerPass: Field<u64> = Field::at(64);
    pub const numNestingLevels: Field<u16> = Field::at(72);
    pub const minNestingLevel: Field<u16> = Field::at(74);
    pub const targetNestingLevel: Field<u16> = Field::at(88);
}

/// `CUpti_RangeProfiler_Start_Params`.
pub mod range_start {
    use super::Field;
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(16);
}

/// `CUpti_RangeProfiler_Stop_Params`.
pub mod range_stop {
    use super::Field;
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(16);
    pub const isAllPassSubmitted: Field<u8> = Field::at(40);
}

/// `CUpti_RangeProfiler_DecodeData_Params`.
pub mod decode {
    use super::Field;
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(16);
    pub const numOfRangeDropped: Field<u64> = Field::at(24);
}

/// `CUpti_RangeProfiler_GetCounterDataInfo_Params`.
pub mod data_info {
    use super::Field;
    pub const pCounterDataImage: Field<*const u8> = Field::at(16);
    pub const counterDataImageSize: Field<u64> = Field::at(24);
    pub const numTotalRanges: Field<u64> = Field::at(32);
}

/// `CUpti_RangeProfiler_Disable_Params`.
pub mod disable {
    use super::Field;
    pub const pRangeProfilerObject: Field<*const u8> = Field::at(16);
}
