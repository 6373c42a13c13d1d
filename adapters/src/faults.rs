//! Counts the times that the host takes pages of shared USM back from a CUDA device. The driver tells Linux that each
//! is a major fault, so the count costs the program nothing.

use crate::host::Host;
use std::sync::Mutex;
use ur_trace::format::notes::Note;

/// Of 512 bytes. A fault that a file causes reads at least a page.
const BLOCKS_A_PAGE: u64 = 8;

#[derive(Default)]
struct Counts {
    /// As the kernel told them last: major faults, and blocks read.
    seen: Option<(u64, u64)>,
    total: u64,
    noted: u64,
}

#[derive(Default)]
pub struct Faults(Mutex<Counts>);

impl Counts {
    /// Returns the total if it has grown by enough for a note. So a long run has few.
    fn see(&mut self, faults: u64, blocks: u64) -> Option<u64> {
        let before = self.seen.replace((faults, blocks))?;
        let from_files = blocks.saturating_sub(before.1) / BLOCKS_A_PAGE;
        self.total += faults.saturating_sub(before.0).saturating_sub(from_files);
        (self.total > self.noted + self.noted / 8).then(|| self.noted = self.total).map(|()| self.total)
    }
}

impl Faults {
    /// The first call starts the count.
    pub fn review(&self, host: &dyn Host) {
        // SAFETY: zero is a valid `rusage`, which the kernel fills.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let total = self.0.lock().unwrap().see(usage.ru_majflt as u64, usage.ru_inblock as u64);
        total.inspect(|&total| host.note(&Note::PageFaults { ns: ur_host::monotonic_ns(), total }));
    }
}

#[test]
fn faults_from_files_do_not_count_and_notes_grow_rare() {
    let mut counts = Counts::default();
    let noted = [(500, 0), (510, 800), (610, 800), (611, 800)].map(|(faults, blocks)| counts.see(faults, blocks));
    assert_eq!(noted, [None, None, Some(100), None]);
    assert!((1000..1_000_000).filter_map(|round| counts.see(1000 * round, 800)).count() < 100);
}
