//! XPTI's constants and layouts. `cargo xtask layouts` writes this file.
#![allow(non_upper_case_globals)]

use ur_host::foreign::Field;

pub const node_create: u16 = 4;
pub const edge_create: u16 = 6;
pub const task_begin: u16 = 10;
pub const task_end: u16 = 11;
pub const wait_begin: u16 = 22;
pub const wait_end: u16 = 23;
pub const function_with_args_begin: u16 = 28;
pub const function_with_args_end: u16 = 29;
pub const string: u8 = 1;
pub const signed_integer: u8 = 2;
pub const unsigned_integer: u8 = 3;
pub const boolean: u8 = 5;

/// `payload_t`.
pub mod payload {
    use super::Field;
    pub const name: Field<*const u8> = Field::at(0);
    pub const source_file: Field<*const u8> = Field::at(16);
    pub const line_no: Field<u32> = Field::at(24);
    pub const column_no: Field<u32> = Field::at(28);
}

/// `trace_event_data_t`.
pub mod event {
    use super::Field;
    pub const unique_id: Field<u64> = Field::at(0);
    pub const source_id: Field<u64> = Field::at(32);
    pub const target_id: Field<u64> = Field::at(40);
}

/// `object_data_t`.
pub mod object_data {
    use super::Field;
    pub const size: Field<u64> = Field::at(0);
    pub const data: Field<*const u8> = Field::at(8);
    pub const type_: Field<u8> = Field::at(16);
}

/// `function_with_args_t`.
pub mod function_with_args {
    use super::Field;
    pub const function_id: Field<u32> = Field::at(0);
    pub const function_name: Field<*const u8> = Field::at(8);
    pub const args_data: Field<*const u8> = Field::at(16);
    pub const ret_data: Field<*const u8> = Field::at(24);
    pub const user_data: Field<*const u8> = Field::at(32);
}
