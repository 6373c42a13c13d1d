//! One block of a program's own pool.

use crate::words::count;
use std::fmt;

#[derive(Debug, Clone)]
pub struct Block {
    pub start: u64,
    pub size: u64,
    /// As the program gave it, made safe to print.
    pub name: Option<String>,
    pub is_freed: bool,
    /// The [key](crate::Area::key) of the allocation that it lies in.
    pub(crate) pool: u64,
}

impl Block {
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size
    }
}

/// Such as `the block "weights", of 64 bytes at 0x1000`.
impl fmt::Display for Block {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let freed = if self.is_freed { "freed " } else { "" };
        let name = self.name.as_ref().map(|name| format!(" \"{name}\",")).unwrap_or_default();
        write!(out, "the {freed}block{name} of {} at {:#x}", count(self.size, "byte"), self.start)
    }
}
