//! Where the host samples last saw each thread of a process that is stuck, or was stopped.

use super::tally::Tally;
use crate::breakdown::HostState;
use crate::ending;
use serde::Serialize;
use ur_trace::{Timeline, format::notes::Source};

#[derive(Debug, Serialize)]
pub struct LastSeen {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    pub state: HostState,
    pub at_ns: u64,
    /// Its innermost function of the program's own, or else in brackets a library.
    pub function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The library function that was called from there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<String>,
    /// Innermost first.
    pub stack: Vec<String>,
    /// It has code of the program's own on its stack, or is the first thread.
    pub is_the_programs: bool,
}

impl LastSeen {
    /// There are none after a crash, since the last sample is not where that happened.
    pub(super) fn of(timeline: &Timeline, tally: &Tally) -> Vec<Self> {
        let (process, signal) = (tally.process, ending::signal_of(timeline.recording(), tally.process));
        let is_stuck = (process.is_live || signal.is_some_and(|signal| !ending::is_crash(signal)))
            && timeline.filter().to_ns.is_none();
        let Some(host) = tally.sweep.host.as_ref().filter(|_| is_stuck) else { return Vec::new() };
        let threads = host.last_threads().filter_map(|(tid, thread)| {
            let seen = thread.last_seen()?;
            let view = host.stacks().view(seen.stack);
            Some(Self {
                rank: process.start.rank,
                pid: process.start.pid,
                tid,
                name: thread.name.clone(),
                state: seen.state,
                at_ns: seen.ns,
                function: view.function(),
                source: view.source().filter(|source| source.file.is_some()).cloned(),
                calls: view.callee().map(Into::into),
                stack: view.names().into_iter().rev().map(Into::into).collect(),
                is_the_programs: view.source().is_some() || tid == process.start.pid,
            })
        });
        let mut threads: Vec<_> = threads.collect();
        threads.sort_by_key(|thread| thread.tid);
        threads
    }
}
