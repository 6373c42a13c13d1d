//! For each area, the work that uses it and may still be running.

use super::clash::{Verdict, judge};
use rustc_hash::FxHashMap;
use std::{cell::Cell, cell::OnceCell, ops::RangeInclusive, rc::Rc};
use ur_abi::Work;
use ur_kernel::Way;
use ur_model::Budget;
use ur_model::{Doubt, Facts, Job, Mark, Part, Task};
use ur_trace::timeline::CallView;

/// Of one area, for readers and for writers. Older ones are forgotten.
const MOST_IN_A_LANE: usize = 16;
const MOST_USERS: usize = 1 << 14;
const MOST_VERDICTS: usize = 1 << 16;

type Hull = RangeInclusive<u64>;

fn join(left: Hull, right: Hull) -> Hull {
    *left.start().min(right.start())..=*left.end().max(right.end())
}

fn overlap(left: &Hull, right: &Hull) -> bool {
    left.start() <= right.end() && right.start() <= left.end()
}

/// Where a job runs.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    pub task: Task,
    /// The call that submitted it. For a node, that ran its graph.
    pub mark: Mark,
    /// The handle of its queue, or 0 for a node among those of its graph.
    pub queue: u64,
    /// The handle of the graph that is run, or 0.
    pub graph: u64,
}

impl Turn {
    pub fn of(task: Task, facts: &Facts, call: &CallView) -> Self {
        let (args, effects) = (call.args(), &call.declaration().effects);
        let graph = args.value(&effects.runs).filter(|_| effects.submits == Some(Work::Graph)).unwrap_or(0);
        Self { task, mark: facts.mark, queue: args.value(&effects.queue).unwrap_or(0), graph }
    }
}

#[derive(Clone)]
pub struct User<'a> {
    pub turn: Turn,
    pub job: Rc<Job<'a>>,
    position: usize,
    /// For a launch that was counted as wholly checked. Its parts share this.
    is_whole: Option<Rc<Cell<bool>>>,
    hull: OnceCell<Option<Hull>>,
}

impl<'a> User<'a> {
    /// Returns whether it was counted as wholly checked until now.
    fn doubt(&self) -> bool {
        let was_whole = self.is_whole.as_ref().is_some_and(|is_whole| is_whole.replace(false));
        let was_whole = was_whole && self.job.doubt.get().is_none();
        if was_whole {
            self.job.counted.set(Some(Some(Doubt::Overlap)));
        }
        was_whole
    }

    pub fn part(&self) -> &Part<'a> {
        &self.job.parts[self.position]
    }

    fn hull(&self) -> Option<&Hull> {
        let all =
            || self.part().spans_inside().map(|span| span.bytes.first as u64..=span.bytes.last as u64).reduce(join);
        self.hull.get_or_init(all).as_ref()
    }
}

/// The users of one area in one lane, oldest first.
struct Lane<'a> {
    last: Task,
    users: Vec<User<'a>>,
    hull: OnceCell<Option<Hull>>,
    /// The latest of those that there was no room for.
    forgotten: Option<Task>,
}

impl<'a> Lane<'a> {
    fn hull(&self) -> Option<&Hull> {
        self.hull.get_or_init(|| self.users.iter().filter_map(User::hull).cloned().reduce(join)).as_ref()
    }

    fn add(&mut self, new: User<'a>, is_pending: impl Fn(Task) -> bool) {
        self.users.retain(|user| user.part().id != new.part().id && is_pending(user.turn.task));
        let excess = self.users.drain(..self.users.len().saturating_sub(MOST_IN_A_LANE - 1)).next_back();
        self.forgotten = excess.map(|user| user.turn.task).or(self.forgotten);
        (self.last, self.hull) = (new.turn.task, OnceCell::new());
        self.users.push(new);
    }
}

/// The earlier work comes first.
pub struct Clash<'a>(pub Verdict, pub [User<'a>; 2]);

/// Two kernels that use atomics on one area may have an order of their own, such as a lock.
fn share_atomics(jobs: [&Job; 2]) -> bool {
    let [a, b] = jobs.map(|job| job.parts.iter().filter(|part| part.has(Way::is_atomic)).map(|part| part.area.key()));
    a.into_iter().any(|key| b.clone().any(|other| other == key))
}

/// What a new job has to do with the work beside it.
pub struct Added<'a> {
    /// Its surest clash, with the latest work that has one as sure.
    pub clash: Option<Clash<'a>>,
    /// Some clash is neither shown nor ruled out.
    pub is_in_doubt: bool,
    /// How many earlier launches were counted as wholly checked, and are in doubt with it.
    pub doubted: u64,
}

#[derive(Default)]
pub struct Users<'a> {
    /// By the key of an area: those that only read it, and those that write.
    areas: FxHashMap<u64, [Vec<Lane<'a>>; 2]>,
    /// Since the last time that those which have ended were dropped.
    added: usize,
    verdicts: FxHashMap<[u64; 3], Verdict>,
    budget: Budget,
    /// How many pieces of work may clash with earlier ones, for all that is known.
    pub unjudged: u64,
}

impl<'a> Users<'a> {
    /// `is_counted` says that the job is a launch which is counted as wholly checked, unless it is in doubt here.
    pub fn add(
        &mut self,
        job: &Rc<Job<'a>>,
        turn: Turn,
        is_counted: bool,
        is_pending: impl Fn(Task) -> bool,
        comes_after: impl Fn(Task) -> bool,
    ) -> Added<'a> {
        let mut worst: Option<Clash> = None;
        let (mut is_in_doubt, mut doubted, is_whole) = (false, 0, is_counted.then(|| Rc::new(Cell::new(true))));
        self.budget.grow();
        for (position, part) in job.parts.iter().enumerate() {
            let new = User { turn, job: job.clone(), position, is_whole: is_whole.clone(), hull: OnceCell::new() };
            let (key, writes) = (part.area.key(), part.has(Way::writes));
            let lists = self.areas.entry(key).or_default();
            for list in &mut lists[usize::from(!writes)..] {
                list.retain(|lane| is_pending(lane.last));
                let is_near = |hull: Option<&Hull>| hull.zip(new.hull()).is_some_and(|(a, b)| overlap(a, b));
                let is_beside = |task: Task| task.lane != turn.task.lane && is_pending(task) && !comes_after(task);
                is_in_doubt |= list.iter().any(|lane| lane.forgotten.is_some_and(is_beside));
                let lanes = list.iter().filter(|lane| is_beside(lane.last) && is_near(lane.hull()));
                let near =
                    lanes.flat_map(|lane| &lane.users).filter(|user| is_near(user.hull()) && is_beside(user.turn.task));
                // Runs of one graph take turns.
                for old in near.filter(|user| turn.graph == 0 || user.turn.graph != turn.graph) {
                    let judge = || judge([old.part(), part], &mut self.budget.0);
                    let verdict = *self.verdicts.entry([key, old.part().id, new.part().id]).or_insert_with(judge);
                    let rank = |verdict: Verdict, user: &User| (verdict.rank(), user.turn.task.id);
                    if verdict == Verdict::Apart {
                        continue;
                    }
                    let is_worst = worst.as_ref().is_none_or(|worst| rank(verdict, old) > rank(worst.0, &worst.1[0]));
                    if verdict == Verdict::Unjudged || share_atomics([&old.job, job]) {
                        is_in_doubt = true;
                        doubted += u64::from(old.doubt());
                    } else if is_worst {
                        worst = Some(Clash(verdict, [old.clone(), new.clone()]));
                    }
                }
            }
            let list = &mut lists[usize::from(writes)];
            let at = list.iter().position(|lane| lane.last.lane == turn.task.lane).unwrap_or(list.len());
            list.extend((at == list.len()).then(|| Lane {
                last: turn.task,
                users: Vec::new(),
                hull: OnceCell::new(),
                forgotten: None,
            }));
            list[at].add(new, &is_pending);
        }
        self.tidy(job.parts.len(), is_pending);
        is_whole.inspect(|is_whole| is_whole.set(!is_in_doubt));
        self.unjudged += u64::from(is_in_doubt && worst.is_none());
        Added { clash: worst, is_in_doubt, doubted }
    }

    fn tidy(&mut self, added: usize, is_pending: impl Fn(Task) -> bool) {
        if self.verdicts.len() > MOST_VERDICTS {
            self.verdicts.clear();
        }
        self.added += added;
        if self.added > MOST_USERS {
            self.added = 0;
            self.areas.values_mut().flatten().for_each(|list| list.retain(|lane| is_pending(lane.last)));
            self.areas.retain(|_, lists| lists.iter().any(|lane| !lane.is_empty()));
            let kept = self.areas.values().flatten().flatten().map(|lane| lane.users.len()).sum::<usize>();
            if kept > MOST_USERS {
                self.areas.clear();
                self.unjudged += kept as u64;
            }
        }
    }
}
