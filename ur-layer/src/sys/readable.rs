//! Asks the kernel whether the program's memory can be read.

use super::shield::guarded;
use libc::iovec;

pub const PAGE: u64 = 4096;
/// The most pages that one system call takes.
const BATCH: usize = 1024;

fn first_byte(page: u64) -> iovec {
    iovec { iov_base: page as _, iov_len: 1 }
}

/// `bytes` has one for each page.
fn can_read(pages: &[iovec], bytes: &mut [u8]) -> bool {
    let local = iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel checks the remote addresses.
    match unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, pages.as_ptr(), pages.len() as _, 0) } {
        // Where the call is forbidden, the program is trusted.
        -1 => std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT),
        read => read as usize == pages.len(),
    }
}

#[cold]
pub fn is_readable(address: u64, len: u64) -> bool {
    let Some(end) = address.checked_add(len) else { return false };
    let (first, last) = (address / PAGE, end.div_ceil(PAGE));
    let probe = |from: u64| {
        let pages: Vec<_> = (from..last).take(BATCH).map(|page| first_byte(page * PAGE)).collect();
        can_read(&pages, &mut [0; BATCH])
    };
    guarded(|| (first..last).step_by(BATCH).all(probe)).unwrap_or(false)
}

/// Fills the bytes from an address. Returns whether the kernel could read them all for us.
pub fn read_bytes(address: u64, bytes: &mut [u8]) -> bool {
    let [local, remote] =
        [bytes.as_mut_ptr().cast(), address as _].map(|start| iovec { iov_base: start, iov_len: bytes.len() });
    // SAFETY: the bytes have that length, and the kernel checks the remote address.
    unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) == bytes.len() as isize }
}

pub fn read_word(address: u64) -> Option<u64> {
    let mut word = [0; 8];
    read_bytes(address, &mut word).then(|| u64::from_le_bytes(word))
}

/// It takes no lock and allocates nothing.
pub fn is_page_readable(page: u64) -> bool {
    ur_host::foreign::guarded(|| can_read(&[first_byte(page)], &mut [0])).unwrap_or(false)
}

/// It asks the kernel to add zero to the page's first word, atomically.
pub fn is_page_writable(page: u64) -> bool {
    let (nobody, add_zero) = (0_u32, libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_LT, 0));
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: it changes no value, and at worst wakes a thread that must expect that.
    unsafe { libc::syscall(libc::SYS_futex, &nobody, operation, 0, 0, page, add_zero) >= 0 }
}
