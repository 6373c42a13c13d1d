//! The files that hold a recording's device code.

use super::capture::Hash;

/// How NVIDIA's container for device code starts.
pub const FATBIN: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
/// A larger module is not kept.
pub const LARGEST: u64 = 256 << 20;
/// In the folder of a process that the first release recorded, in place of its modules: for each kernel, its module,
/// its name and its [`super::touches::Touches`], as a list in JSON, in an LZ4 frame.
pub const TOUCHES: &str = "touches";
/// In the folder of a process: a packed module, or [`TOUCHES`], while it is being written.
pub const PARTIAL_CODE: &str = "touching";

/// In the folder of a process: a module as the program gave it. They count from 1.
pub fn file(module: u32) -> String {
    format!("code-{module}")
}

/// The module that a file of this name holds.
pub fn module_in(name: &str) -> Option<u32> {
    name.strip_prefix("code-")?.parse().ok().filter(|&module| file(module) == name)
}

/// In the folder of a recording: the module whose bytes have this hash, in an LZ4 frame.
pub fn packed_file(hash: Hash) -> String {
    format!("module-{hash:016x}.lz4")
}

/// The hash of the module that a packed file of this name holds.
pub fn hash_in(name: &str) -> Option<Hash> {
    let digits = name.strip_prefix("module-")?.strip_suffix(".lz4")?;
    Hash::from_str_radix(digits, 16).ok().filter(|&hash| packed_file(hash) == name)
}
