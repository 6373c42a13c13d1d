//! Reads the memory of the program, which runs on meanwhile.

#[derive(Clone, Copy)]
pub struct Memory {
    pub pid: u32,
}

impl Memory {
    /// As many as there are, up to the first page that is not mapped.
    pub fn up_to(self, address: u64, bytes: usize) -> Vec<u8> {
        let mut read = Vec::<u8>::with_capacity(bytes);
        let ours = libc::iovec { iov_base: read.as_mut_ptr().cast(), iov_len: bytes };
        let theirs = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), iov_len: bytes };
        // SAFETY: the vector has room, and the kernel says how much of it it has filled.
        unsafe { read.set_len(libc::process_vm_readv(self.pid as i32, &ours, 1, &theirs, 1, 0).max(0) as usize) };
        read
    }

    pub fn bytes(self, address: u64, bytes: usize) -> Option<Vec<u8>> {
        Some(self.up_to(address, bytes)).filter(|read| read.len() == bytes)
    }

    /// The word at an offset in an object.
    pub fn word(self, object: u64, offset: usize) -> Option<u64> {
        field(&self.up_to(object.checked_add(offset as u64)?, 8), 0)
    }
}

/// Of an object that has been read.
pub fn field<T: bytemuck::Pod>(object: &[u8], offset: usize) -> Option<T> {
    Some(bytemuck::pod_read_unaligned(object.get(offset..)?.get(..size_of::<T>())?))
}
