//! All that `diff` says of two recordings. Its fields are those of `--format json`.

use super::waits::{self, Unwaited};
use super::{comparison::Comparison, run::Run};
use crate::data::DataComparison;
use anyhow::{Result, ensure};
use ur_trace::{Filter, Recording};

#[derive(serde::Serialize)]
pub struct Differences {
    #[serde(flatten)]
    pub steps: Comparison,
    pub equal: bool,
    /// Between two captures.
    pub data: Option<DataComparison>,
    /// Between two watched runs.
    pub unwaited: Vec<Unwaited>,
}

/// Refuses a recording with no events, which would equal any other such.
pub fn ensure_has_events(recording: &Recording) -> Result<()> {
    ensure!(
        recording.size() > 0,
        "{} has nothing to compare. {}",
        recording.folder.display(),
        recording.gaps().join(". ")
    );
    Ok(())
}

impl Differences {
    /// If `is_strict`, what looks like padding counts too.
    pub fn of(both: [&Recording; 2], filter: &Filter, is_strict: bool) -> Result<Self> {
        for recording in both {
            ensure_has_events(recording)?;
            ensure!(
                !recording.processes.iter().any(|process| process.release.schema.has_only_names()),
                "{} has no arguments to compare. Record it again with --ur-header, or use --timing",
                recording.folder.display()
            );
        }
        let runs = rayon::join(|| Run::read(both[0], filter), || Run::read(both[1], filter));
        let mut steps = Comparison::of([&runs.0?, &runs.1?], is_strict)?;
        let data = DataComparison::of(both, filter)?;
        let (unwaited, limits) = waits::compare(both, filter);
        steps.limits.extend(limits);
        let differs = steps.differs() || data.as_ref().is_some_and(DataComparison::differs) || !unwaited.is_empty();
        Ok(Self { equal: !differs, steps, data, unwaited })
    }
}
