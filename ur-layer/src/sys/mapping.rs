//! Files mapped shared, so that what is stored in them outlives the process.

use memmap2::{Advice, MmapOptions, MmapRaw};
use std::{fs, io, io::Write, path::Path};

/// Its user must let go of every pointer into it before it is dropped.
pub struct Mapping(MmapRaw);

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
        let mapping = MmapOptions::new().len(len).map_raw(&file)?;
        _ = mapping.advise(Advice::DontFork);
        Ok(Self(mapping))
    }

    /// A second mapping of a file, which children inherit. It holds no lock, so they do not keep the file in use.
    pub fn heritable(path: &Path) -> io::Result<Self> {
        MmapRaw::map_raw(&fs::File::options().read(true).write(true).open(path)?).map(Self)
    }

    /// Makes every page writable in one call. Before Linux 5.14 this fails, and they are faulted in one by one.
    pub fn populate(&self) {
        _ = self.0.advise(Advice::PopulateWrite);
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}
