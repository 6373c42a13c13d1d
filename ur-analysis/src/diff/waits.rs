//! Compares what the hosts of two watched runs do before they have waited.

use crate::check::{Finding, Outcome, Rule};
use ur_trace::{Filter, Recording};

/// A use of memory that comes before its wait in only one of the runs.
#[derive(Debug, serde::Serialize)]
pub struct Unwaited {
    /// 0 for the first run, and 1 for the second.
    pub run: usize,
    #[serde(flatten)]
    pub finding: Finding,
}

fn is_watched(recording: &Recording) -> bool {
    recording.processes.iter().any(|process| process.runtime.watch)
}

/// Lines move from one version of a program to the next, so they are left out.
fn kind(finding: &Finding) -> impl PartialEq {
    let sides =
        finding.accesses.iter().map(|access| (access.way, access.source.as_ref().map(|source| &source.function)));
    (finding.rank, &finding.at.function, Vec::from_iter(sides))
}

/// Also returns what could not be compared.
pub fn compare(both: [&Recording; 2], filter: &Filter) -> (Vec<Unwaited>, Vec<String>) {
    match both.map(is_watched) {
        [true, true] => {}
        [false, false] => return Default::default(),
        _ => {
            return (
                Vec::new(),
                vec!["the host's own accesses are not compared, since only one run was watched".into()],
            );
        }
    }
    let others = Vec::from_iter(Rule::ALL.iter().copied().filter(|&rule| rule != Rule::HostRace));
    let (first, second) =
        rayon::join(|| Outcome::of(both[0], filter, &others), || Outcome::of(both[1], filter, &others));
    let (mut before, mut after) = (first.findings, second.findings);
    after.retain(|new| before.iter().position(|old| kind(old) == kind(new)).map(|same| before.remove(same)).is_none());
    let of_run = |run| move |finding| Unwaited { run, finding };
    let is_partial = first.limits.iter().chain(&second.limits).any(|limit| limit.contains("the host's own code"));
    let limit = is_partial.then(|| "the host's own accesses are compared only in part. `check` says why".into());
    (after.into_iter().map(of_run(1)).chain(before.into_iter().map(of_run(0))).collect(), limit.into_iter().collect())
}
