//! Files mapped shared, so that what is stored in them outlives the process.

use std::{fs, io, io::Write, os::fd::AsRawFd, path::Path, ptr::null_mut};

pub struct Mapping {
    start: *mut u8,
    pub len: usize,
}

// SAFETY: it is plain memory, which one thread writes at a time.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// No descriptor stays open, so the program may close them all.
    pub fn create(path: &Path, len: usize) -> io::Result<Self> {
        let file = ur_trace::format::private_file().read(true).create_new(true).open(path)?;
        Self::map(file, len).inspect_err(|_| _ = fs::remove_file(path))
    }

    fn map(mut file: fs::File, len: usize) -> io::Result<Self> {
        // The mapping keeps the lock, which tells readers that the file is in use. Without locks it is never packed.
        _ = file.lock();
        // A hole would raise SIGBUS on a full disk. Writing is also the cheapest way to get the pages.
        static ZEROS: [u8; 1 << 16] = [0; _];
        let mut zeros: Vec<_> =
            (0..len).step_by(ZEROS.len()).map(|at| io::IoSlice::new(&ZEROS[..ZEROS.len().min(len - at)])).collect();
        let mut zeros = &mut zeros[..];
        while !zeros.is_empty() {
            let written = file.write_vectored(zeros)?;
            io::IoSlice::advance_slices(&mut zeros, written);
        }
        // SAFETY: a new mapping of a file of that length.
        unsafe {
            let start =
                libc::mmap(null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, file.as_raw_fd(), 0);
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::madvise(start, len, libc::MADV_DONTFORK);
            Ok(Self { start: start.cast(), len })
        }
    }

    /// Makes every page writable in one call. Before Linux 5.14 this fails, and they are faulted in one by one.
    pub fn populate(&self) {
        // SAFETY: it changes no byte.
        unsafe { libc::madvise(self.start.cast(), self.len, libc::MADV_POPULATE_WRITE) };
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: its user has let go of every pointer into it.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}
