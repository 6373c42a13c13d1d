//! Asks the kernel whether the program's memory can be read.

use super::shield::guarded;

pub const PAGE: u64 = 4096;
/// The most pages that one system call takes.
const BATCH: usize = 1024;

#[cold]
pub fn is_readable(address: u64, len: u64) -> bool {
    let Some(end) = address.checked_add(len) else { return false };
    let (first, last) = (address / PAGE, end.div_ceil(PAGE));
    let probe = |from: u64| {
        let pages = (from..last).take(BATCH).map(|page| libc::iovec { iov_base: (page * PAGE) as _, iov_len: 1 });
        let (pages, mut bytes) = (pages.collect::<Vec<_>>(), [0_u8; BATCH]);
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: pages.len() };
        // SAFETY: the kernel checks the remote addresses, and the local buffer has a byte for each.
        match unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, pages.as_ptr(), pages.len() as _, 0) } {
            // Where the call is forbidden, the program is trusted.
            -1 => std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT),
            read => read as usize == pages.len(),
        }
    };
    guarded(|| (first..last).step_by(BATCH).all(probe)).unwrap_or(false)
}
