//! What happens around a call that gives a queue work.

use super::budget::{CLOSING, TO_CLOSE, TO_SPARE_KEYS, TO_STEP_AGAIN, TO_STEP_FIRST};
use super::calls::IS_NEEDED;
use super::events::Held;
use super::obstacles::{self, HAS_HOOKS};
use super::pending::Step;
use super::record::Moment;
use super::state::{self, Site, Watch};
use super::{area::Key, areas::Means, budget, traps, waiter};
use crate::{sys::fork, ur::inputs};
use std::sync::atomic::Ordering::Relaxed;
use std::{collections::BTreeMap, ops::Range, sync::Arc};
use ur_abi::{Action, Function};
use ur_host::monotonic_ns;
use ur_trace::format::watch::Unwatched;

/// So many submissions from each place are watched, whatever has been spent.
const FIRST_SUBMISSIONS: u64 = 2;
/// How long the layer first waits for work from a place. That work may be waiting for the host.
const PATIENCE_NS: u64 = 400_000_000;
/// Of a wait, so much is taken for latency that the program would not have had.
const LATENCY_NS: u64 = 30_000;
/// See [`Task::overlap`](super::pending::Task::overlap).
const LEAST_OVERLAP_NS: u64 = 500_000;
/// Past this, the oldest events are asked whether they have ended.
const MOST_RUNNING: usize = 1024;

pub struct Submission {
    step: Step,
    wanted: BTreeMap<Key, Range<u64>>,
}

impl Submission {
    /// Before the real call. A marker uses no memory, so all stays closed for it.
    ///
    /// # Safety
    /// `head` is that of a call in progress.
    pub unsafe fn begin(watch: &mut Watch, function: &Function, head: &[u64], is_followed: bool) -> Self {
        let step = match function.effects.action {
            Some(Action::Marker) => Step::Marker,
            Some(Action::Barrier) => Step::Barrier,
            _ => Step::Work,
        };
        let mut wanted = BTreeMap::new();
        if step == Step::Work {
            watch.submitters += 1;
            CLOSING.timing(|| {
                watch.areas.compare();
                watch.areas.open_all();
            });
            // SAFETY: as for the caller.
            let given = unsafe { watch.arguments.given(function, head) };
            if is_followed {
                wanted = watch.arguments.areas(given, &mut watch.allocations);
            }
        }
        Self { step, wanted }
    }

    /// Returns the id of its task, unless it has ended.
    unsafe fn enter(&mut self, function: &Function, head: &[u64], queue: u64) -> Option<u64> {
        let effects = &function.effects;
        // SAFETY: the call has succeeded.
        let handles = |param: &Option<ur_abi::Ref>| {
            param
                .as_ref()
                .map_or(Vec::new(), |param| unsafe { inputs::handles(function, &function.params[param.index], head) })
        };
        let (list, event) = (handles(&effects.after), handles(&effects.signals).pop().filter(|&event| event != 0));
        let is_blocking = effects.blocking.as_ref().is_some_and(|blocking| head[blocking.offset] as u8 != 0);
        let runs = self.step == Step::Work && !is_blocking;
        // SAFETY: the program is still in a call that has used both.
        let held = runs.then(|| unsafe { Held::of(queue, event) }).flatten().map(Arc::new);
        IS_NEEDED.fetch_or(runs && !self.wanted.is_empty(), Relaxed);
        state::in_call(Moment::now(), |watch| {
            let mut areas = Vec::new();
            for (key, pages) in std::mem::take(&mut self.wanted).into_iter().filter(|_| runs) {
                areas.extend(watch.areas.take(key, pages).then_some(key));
                if watch.allocations.holding(key.start).is_some_and(|own| own.is_with_mpi) {
                    watch.areas.explain(key, Unwatched::Mpi);
                }
            }
            let (id, after) = watch.pending.submit(queue, self.step, &list, event, areas);
            if runs {
                // Its end will show theirs.
                let earlier = after.iter().filter(|_| held.is_some()).filter_map(|task| watch.running.remove(task));
                watch.spent.extend(earlier.filter_map(|(_, event)| event));
                watch.running.insert(id, (queue, held));
            }
            if is_blocking {
                watch.end(vec![id], None);
            }
            watch.pending.excess().inspect(|&oldest| watch.end(vec![oldest], Some(Unwatched::TooMuch)));
            runs.then_some(id)
        })
    }

    /// After the real call, whether or not it has given `queue` work.
    ///
    /// # Safety
    /// `head` is that of the call. If there is a queue, it has succeeded.
    pub unsafe fn end(mut self, function: &Function, head: &[u64], queue: Option<u64>, site: u32) {
        // SAFETY: as for the caller.
        let task = queue.and_then(|queue| unsafe { self.enter(function, head, queue) });
        if self.step == Step::Work {
            guard(task, site);
        }
    }
}

/// Waits for all work that may be running, until the patience is used up.
fn settle(patience_ns: u64) {
    let (start, mut running) = (monotonic_ns(), state::quietly(|watch| std::mem::take(&mut watch.running)));
    while let Some(oldest) = running.first_entry()
        && oldest.get().1.as_ref().is_some_and(|event| waiter::ends_by(event, start + patience_ns))
    {
        oldest.remove();
    }
    CLOSING.charge((monotonic_ns() - start).min(LATENCY_NS));
    state::quietly(|watch| watch.running.extend(running));
}

/// Closes what can be closed, and has the rest stepped or excused.
fn guard(task: Option<u64>, site: u32) {
    let obstacle = state::quietly(|watch| !watch.areas.is_empty()).then(obstacles::first).flatten();
    let (is_first, means, is_worth_waiting, patience_ns, is_crowded) = state::quietly(|watch| {
        let own = watch.sites.entry(site).or_insert(Site { submissions: 0, patience_ns: PATIENCE_NS });
        own.submissions += 1;
        let is_first = own.submissions <= FIRST_SUBMISSIONS;
        let means = Means { obstacle, prefers_keys: !is_first && !TO_SPARE_KEYS.is_left() };
        let is_worth_waiting = watch.areas.has_use_for_rest(means) && (is_first || TO_CLOSE.is_left());
        (is_first, means, is_worth_waiting, own.patience_ns, watch.running.len() > MOST_RUNNING)
    });
    let start = monotonic_ns();
    if is_worth_waiting || is_crowded {
        settle(if is_worth_waiting { patience_ns } else { 0 });
    }
    let moment = Moment::now();
    let allowance = state::in_call(moment, |watch| {
        watch.submitters -= 1;
        let waited = moment.ns - start;
        if is_worth_waiting && waited >= patience_ns {
            watch.sites.entry(site).and_modify(|site| site.patience_ns /= 8);
        }
        let unrest = if is_worth_waiting {
            (!watch.is_idle()).then_some(Unwatched::StillRunning)
        } else {
            Some(Unwatched::Cost)
        };
        CLOSING.timing(|| watch.areas.close_all(means, unrest));
        let allowance = if is_first && watch.areas.needs_steps() { TO_STEP_FIRST } else { TO_STEP_AGAIN };
        let allowance = (HAS_HOOKS.load(Relaxed) && allowance.is_left()).then_some(allowance);
        watch.areas.cover(allowance.map(|_| fork::tid()));
        if let Some(task) = task.and_then(|task| watch.pending.get_mut(task)).filter(|task| !task.areas.is_empty()) {
            task.overlap = Some((budget::unstepped_ns(), waited.clamp(LEAST_OVERLAP_NS, 40 * LEAST_OVERLAP_NS)));
        }
        allowance
    });
    traps::begin_window(allowance);
}
