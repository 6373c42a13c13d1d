//! The files that hold the host samples of a run.

use super::folders::entries;
use crate::format::notes::{Library, Sampling, Source};
use crate::format::samples::{SYMBOLS, Symbols, file, number_in};
use rustc_hash::FxHashMap;
use std::{fs::File, io::BufReader, path::Path, path::PathBuf, sync::OnceLock};

#[derive(Debug)]
pub struct SampleFiles {
    pub sampling: Sampling,
    pub folder: PathBuf,
    /// Oldest first. A ring has removed those before them.
    pub numbers: Vec<u64>,
    /// The last block may still be being written.
    pub is_live: bool,
    symbols: OnceLock<FxHashMap<Library, FxHashMap<u64, Vec<Source>>>>,
}

impl SampleFiles {
    pub(super) fn in_folder(folder: &Path, sampling: Sampling, is_live: bool) -> Self {
        let paths = entries(folder).unwrap_or_default();
        let mut numbers: Vec<_> = paths.iter().filter_map(|path| number_in(path.file_name()?.to_str()?)).collect();
        numbers.sort_unstable();
        Self { sampling, folder: folder.to_owned(), numbers, is_live, symbols: OnceLock::new() }
    }

    pub fn bytes(&self) -> u64 {
        self.numbers.iter().filter_map(|&number| Some(self.folder.join(file(number)).metadata().ok()?.len())).sum()
    }

    /// Innermost first: what the recording has kept of an address, or else what the program's files say.
    pub(crate) fn sources(&self, library: &Library, address: u64) -> Vec<Source> {
        let kept = self.kept(library, address).map(Vec::from);
        #[cfg(feature = "tools")]
        let kept = kept.or_else(|| Some(super::symbols::look_up_sampled(library, address)));
        kept.unwrap_or_default()
    }

    fn kept(&self, library: &Library, address: u64) -> Option<&[Source]> {
        let read = || {
            let file = lz4_flex::frame::FrameDecoder::new(File::open(self.folder.join(SYMBOLS)).ok()?);
            let symbols: Symbols = serde_json::from_reader(BufReader::new(file)).ok()?;
            Some(symbols.into_iter().map(|(library, sources)| (library, sources.into_iter().collect())).collect())
        };
        Some(self.symbols.get_or_init(|| read().unwrap_or_default()).get(library)?.get(&address)?)
    }
}
