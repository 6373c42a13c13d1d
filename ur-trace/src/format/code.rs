//! The device code that a process leaves in its folder, and the file that takes its place.

/// How NVIDIA's container for device code starts.
pub const FATBIN: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
/// A larger module is not kept.
pub const LARGEST: u64 = 256 << 20;
/// In the folder of a process: for each kernel, its module, its name and its [`super::touches::Touches`], as a list in
/// JSON, in an LZ4 frame.
pub const TOUCHES: &str = "touches";
/// The same while it is being written.
pub const PARTIAL_TOUCHES: &str = "touching";

/// In the folder of a process: a module as the program gave it. They count from 1.
pub fn file(module: u32) -> String {
    format!("code-{module}")
}

/// The module that a file of this name holds.
pub fn module_in(name: &str) -> Option<u32> {
    name.strip_prefix("code-")?.parse().ok().filter(|&module| file(module) == name)
}
