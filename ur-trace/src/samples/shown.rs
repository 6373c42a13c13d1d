//! The samples that an export shows, each with the time that it stands for.

use super::{reader::Moment, reader::SampleReader, view::StackView};
use crate::format::samples::Change;
use crate::{Timeline, recording::Process};
use rustc_hash::FxHashMap;

pub struct Sample<'a> {
    pub tid: u32,
    pub thread: &'a str,
    /// A running sample stands for the period before it, and a blocked one for the time until the thread woke.
    pub start: u64,
    pub end: u64,
    pub is_running: bool,
    pub stack: StackView<'a>,
}

#[derive(Default)]
struct Thread {
    name: String,
    /// When its last sample ended, and when it last blocked.
    shown_until: u64,
    blocked_at: Option<u64>,
    /// Since when it has been blocked, and with what stack.
    asleep: Option<(u64, u32)>,
}

/// Visits those of each thread in order. A filter on names, or on failures, leaves all out.
pub fn for_each<E>(
    timeline: &Timeline,
    process: &Process,
    mut visit: impl FnMut(Sample) -> Result<(), E>,
) -> Result<(), E> {
    let filter = timeline.filter();
    let reader =
        SampleReader::new(timeline.recording(), process).filter(|_| filter.names.keeps_all() && !filter.failed);
    let (Some(mut reader), Some(files)) = (reader, &process.samples) else { return Ok(()) };
    let (mut threads, mut last_ns) = (FxHashMap::<u32, Thread>::default(), 0);
    let mut show =
        |reader: &SampleReader, tid, thread: &mut Thread, (start, stack): (u64, u32), end: u64, is_running| {
            let start = start.max(std::mem::replace(&mut thread.shown_until, end)).min(end);
            if end < filter.from_ns || filter.to_ns.is_some_and(|to| start > to) || process.is_paused_at(start) {
                return Ok(());
            }
            visit(Sample { tid, thread: &thread.name, start, end, is_running, stack: reader.stacks.view(stack) })
        };
    while let Some(Moment { ns, tid, change }) = reader.next() {
        let thread = threads.entry(tid).or_default();
        last_ns = ns;
        if let Some(asleep) = thread.asleep.take_if(|_| change.may_wake()) {
            show(&reader, tid, thread, asleep, ns, false)?;
        }
        match change {
            Change::Sample(stack) => {
                show(&reader, tid, thread, (ns.saturating_sub(files.sampling.period_ns), stack), ns, true)?
            }
            Change::Asleep(stack) => thread.asleep = Some((thread.blocked_at.take().unwrap_or(ns), stack)),
            Change::Blocks => thread.blocked_at = Some(ns),
            Change::Named(name) => thread.name = name,
            Change::Ends => _ = threads.remove(&tid),
            _ => {}
        }
    }
    let end = if process.is_live { timeline.recording().now_ns() } else { last_ns };
    let mut threads = Vec::from_iter(threads);
    threads.sort_by_key(|&(tid, _)| tid);
    threads.into_iter().try_for_each(|(tid, mut thread)| match thread.asleep {
        Some(asleep) => show(&reader, tid, &mut thread, asleep, end, false),
        None => Ok(()),
    })
}
