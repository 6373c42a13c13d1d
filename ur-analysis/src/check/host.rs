//! The rule on the host's own code, which uses memory before it has waited for the work that has it.

use super::findings::Findings;
use super::host_race::{self, Race};
use super::users::Turn;
use crate::count;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::BTreeMap, rc::Rc};
use ur_abi::Space;
use ur_kernel::{Answer, Bytes, Way, Witness};
use ur_model::{Budget, Facts, Frontier, Job, Kind, Known, Part, Span, Task};
use ur_trace::format::watch::{Deed, LARGEST_FOLLOWED, Touch, Unwatched};

/// Of one area. Older ones are forgotten, and counted.
const MOST_USES: usize = 1024;

/// One part of one piece of work.
struct Use<'a> {
    turn: Turn,
    job: Rc<Job<'a>>,
    position: usize,
    /// For a part with atomics: all that has ended once its work has.
    done: Option<Frontier>,
}

/// Counts pieces of work, each once.
#[derive(Default)]
struct Tally {
    count: u64,
    /// Those that were counted, and may come again.
    recent: FxHashSet<(u32, u64)>,
}

impl Tally {
    fn add(&mut self, known: &Known, task: Task) {
        if self.recent.len() == self.recent.capacity() {
            self.recent.retain(|&(lane, id)| known.order.is_pending(Task { lane, id }));
            self.recent.reserve(self.recent.len());
        }
        self.count += u64::from(self.recent.insert((task.lane, task.id)));
    }
}

#[derive(Default)]
pub struct HostRaces<'a> {
    /// By the key of an area, oldest first.
    uses: FxHashMap<u64, Vec<Use<'a>>>,
    added: usize,
    /// Work whose end a kernel may have told the host of, by a flag.
    told: Frontier,
    /// The latest kernels that read the host's memory atomically, and so may wait for the host.
    listeners: Frontier,
    budget: Budget,
    /// By the stack of the host's statement, the last task that it was reported with.
    reported: FxHashMap<u32, Task>,
    unseen: BTreeMap<Unwatched, Tally>,
    unjudged: Tally,
    /// Some work had memory that the host can use, and went on after its call.
    pub has_exposed_work: bool,
}

fn is_visible(part: &Part) -> bool {
    matches!(part.area.kind, Kind::Plain | Kind::Usm(Space::Host | Space::Shared))
}

/// Whether the layer knows of no such memory, since it finds it only in a kernel's arguments and in small tables.
fn is_hidden(job: &Job, part: &Part) -> bool {
    let is_table = |other: &Part| {
        other.through.is_some() && is_visible(other) && (1..=LARGEST_FOLLOWED).contains(&other.area.size)
    };
    job.kernel.is_some()
        && is_visible(part)
        && (part.area.kind == Kind::Plain || (part.through.is_none() && !job.parts.iter().any(is_table)))
}

/// Whether the work takes one of the host's bytes. Where data decides its addresses, any that it may take will do.
fn common(part: &Part, span: &Span, bytes: Bytes, deed: Deed, budget: &mut u64) -> Answer<Witness> {
    let Some(first) = span.bytes.first_common(&bytes, bytes.first) else { return Answer::No };
    if span.is_open && span.used.is_some() {
        let any = part.find(span, None, budget).witness().unwrap_or_default();
        return Answer::Yes(Witness { byte: first, is_sure: false, ..any });
    }
    if deed != Deed::WideRead {
        return part.find(span, Some(bytes), budget);
    }
    // A compiler may load a whole vector for some of its elements.
    let takes = |byte| part.spans().filter(|other| other.way.writes()).any(|other| other.bytes.holds(byte));
    match part.find(span, Some(bytes), budget) {
        Answer::Yes(_) if !(takes(bytes.first) && takes(bytes.last)) => Answer::Unknown(ur_kernel::Undecided::Data),
        answer => answer,
    }
}

impl<'a> HostRaces<'a> {
    /// For each call that gives a queue work.
    pub fn see(&mut self, known: &Known, facts: &Facts, turn: Turn, jobs: &[Rc<Job<'a>>]) {
        if !facts.is_followed || facts.waited.holds(turn.task) {
            return;
        }
        self.has_exposed_work = self.has_exposed_work || jobs.iter().any(|job| job.parts.iter().any(is_visible));
        for job in jobs.iter().filter(|_| known.process.runtime.watch) {
            self.budget.grow();
            if job.talks(Way::AtomicRead) || job.talks(Way::AtomicUpdate) {
                self.listeners.add(turn.task);
            }
            let is_wanted = |(_, part): &(_, &Part)| is_visible(part) || matches!(part.area.kind, Kind::Buffer(_));
            for (position, part) in job.parts.iter().enumerate().filter(is_wanted) {
                if is_hidden(job, part) {
                    self.unseen.entry(Unwatched::Indirect).or_default().add(known, turn.task);
                }
                let mut done = part.has(Way::is_atomic).then(|| facts.after.clone());
                done.iter_mut().for_each(|done| done.add(turn.task));
                let uses = self.uses.entry(part.area.key()).or_default();
                let is_replaced =
                    |old: &Use| old.turn.task.lane == turn.task.lane && old.job.parts[old.position].id == part.id;
                uses.retain(|old| known.order.is_pending(old.turn.task) && !is_replaced(old));
                if uses.len() == MOST_USES {
                    self.unseen.entry(Unwatched::TooMuch).or_default().add(known, uses.remove(0).turn.task);
                }
                uses.push(Use { turn, job: job.clone(), position, done });
                self.added += 1;
            }
        }
        if self.added > MOST_USES.max(2 * self.uses.len()) {
            self.added = 0;
            self.uses.retain(|_, uses| uses.iter().any(|old| known.order.is_pending(old.turn.task)));
        }
    }

    pub fn see_touch(&mut self, known: &Known, touch: &Touch, findings: &mut Findings) -> Option<()> {
        let writes = !matches!(touch.deed, Deed::Read | Deed::WideRead | Deed::Unseen { writes: false, .. });
        let deed = if touch.deed == Deed::WideRead {
            host_race::wide_read(known.process.stack(touch.source))?
        } else {
            touch.deed
        };
        (!crate::ending::is_on_device(known.process, touch.source)).then_some(())?;
        let host = known.touched(touch, if writes { Way::Write } else { Way::Read })?;
        let (bytes, mut worst) = (host.spans().next()?.bytes, None::<Race>);
        let is_atomic = || touch.deed == Deed::Atomic || host_race::is_in_atomic(known.process.stack(touch.source));
        let may_be_heard =
            writes && !touch.is_device_idle && self.listeners.tasks().iter().any(|&task| known.order.is_pending(task));
        let ends_memory = matches!(touch.deed, Deed::Free | Deed::Return);
        self.budget.grow();
        for used in self.uses.get(&host.area.key())?.iter().rev() {
            let (task, part) = (used.turn.task, &used.job.parts[used.position]);
            if !known.order.is_pending(task) || self.told.holds(task) {
                continue;
            }
            let is_new = touch.source == 0 || self.reported.get(&touch.source) != Some(&task);
            // A kernel whose code is not known may write what it is given.
            let may_clash = |span: &Span| writes || span.way.writes() || (span.is_open && span.used.is_none());
            for span in part
                .spans_inside()
                .filter(may_clash)
                .filter(|span| span.bytes.first_common(&bytes, bytes.first).is_some())
            {
                if let Deed::Unseen { why, .. } = touch.deed {
                    self.unseen.entry(why).or_default().add(known, task);
                    used.done
                        .iter()
                        .filter(|_| span.way.is_atomic() && span.way.writes())
                        .for_each(|done| self.told.join(done));
                    continue;
                }
                let is_flag = span.way.is_atomic() && !ends_memory;
                if is_flag && span.way.writes() {
                    used.done.iter().for_each(|done| self.told.join(done));
                }
                if !is_new || (is_flag && (span.way != Way::AtomicUpdate || is_atomic())) {
                    continue;
                }
                match common(part, &span, bytes, deed, &mut self.budget.0) {
                    Answer::No => {}
                    Answer::Yes(witness) if !may_be_heard || ends_memory => {
                        let is_sure = witness.is_sure && !is_flag;
                        let race = Race { job: &used.job, part, turn: used.turn, way: span.way, witness, is_sure };
                        worst = [Some(race), worst]
                            .into_iter()
                            .flatten()
                            .max_by_key(|race| (race.is_sure, race.way.writes()));
                    }
                    _ => self.unjudged.add(known, task),
                }
            }
            if !is_new || worst.as_ref().is_some_and(|race| race.is_sure) {
                break;
            }
        }
        self.reported.insert(touch.source, worst.as_ref()?.turn.task);
        host_race::report(known, touch, worst?, findings);
        Some(())
    }

    pub fn limits(&self) -> impl Iterator<Item = String> {
        let work = |tally: &Tally| count(tally.count, "submission");
        let unseen = self.unseen.iter().map(move |(why, tally)| {
            format!("the host's own code was not wholly watched after {}, since {}", work(tally), why.reason())
        });
        let unjudged = (self.unjudged.count > 0).then(|| {
            format!(
                "a race with the host's own code is not ruled out for {}, whose addresses or order are not known",
                work(&self.unjudged)
            )
        });
        unseen.chain(unjudged)
    }
}
