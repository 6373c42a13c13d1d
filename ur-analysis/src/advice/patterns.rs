//! Patterns of calls that are right but slow. `check` warns of them, and `report` says what mending them would gain.

use super::{reductions::Reductions, remedies};
use crate::breakdown::Own;
use crate::makers::{Maker, Makers};
use crate::{rules::Rule, shares::Shares};
use rustc_hash::{FxHashMap, FxHasher};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use ur_abi::{Action, Work};
use ur_model::Mark;
use ur_trace::args::Leaf;
use ur_trace::export::text::duration;
use ur_trace::format::notes::Source;
use ur_trace::recording::{MemoryRole, Process};
use ur_trace::timeline::CallView;

const MANY_BUILDS: u64 = 3;
const MANY: u64 = 100;
const TINY_BYTES: u64 = 256;
/// Past this many programs or sizes, no new ones are followed.
const MAX_FOLLOWED: usize = 1 << 16;

/// More than this between two calls is the program's own work, which no mending would spare.
const RUNTIME_NS: u64 = 20_000;

pub struct Pattern {
    pub rule: Rule,
    pub maker: Maker,
    /// The first call of the line that has most of them.
    pub first: Mark,
    /// How many of them each line has.
    pub shares: Shares,
    pub count: u64,
    /// In the calls in question.
    pub cost_ns: u64,
    /// What mending it would spare, were the device infinitely fast.
    pub spared_ns: u64,
    /// What is slow, and then what to do.
    pub message: String,
}

impl Pattern {
    /// Its message, with its cost. That of waits is the device's own time for the most part, and is left to [`IdleWaits`](super::IdleWaits).
    pub fn with_cost(&self) -> String {
        match self.rule {
            Rule::WaitPerLaunch => self.message.clone(),
            _ => format!("{}. Those calls took {}", self.message, duration(self.cost_ns)),
        }
    }
}

#[derive(Clone, Default)]
struct Cost {
    shares: Shares,
    count: u64,
    ns: u64,
}

impl Cost {
    fn add(&mut self, call: Mark, ns: u64) {
        self.shares.add(call, 1);
        (self.count, self.ns) = (self.count + 1, self.ns.saturating_add(ns));
    }

    fn merge(&mut self, other: &Self) {
        self.shares.merge(&other.shares);
        (self.count, self.ns) = (self.count + other.count, self.ns.saturating_add(other.ns));
    }

    fn pattern(&self, process: &Process, rule: Rule, maker: Maker, message: String) -> Option<Pattern> {
        let (first, shares) = (self.shares.largest(process)?, self.shares.clone());
        Some(Pattern { rule, maker, first, shares, count: self.count, cost_ns: self.ns, spared_ns: self.ns, message })
    }
}

/// Allocations that have been freed.
#[derive(Default)]
struct Freed {
    all: Cost,
    /// When the first of them was.
    first_ns: Option<u64>,
    /// How many were made after that, and so could have used its memory again.
    reuses: u64,
    /// Those that were made after a free of any size.
    late: Shares,
}

/// Its times are those that the run would have had with no tracing.
#[derive(Default)]
pub struct Patterns {
    makers: Makers,
    reductions: Reductions,
    /// By a hash of a program's code and options.
    builds: FxHashMap<u64, Cost>,
    /// By program: a hash of what it was made from.
    programs: FxHashMap<u64, u64>,
    /// By maker, and for the program's own by size.
    freed: FxHashMap<(Maker, u64), Freed>,
    first_free_ns: Option<u64>,
    tiny_copies: BTreeMap<Maker, Cost>,
    /// The launches that a wait follows, with the time of that wait.
    turns: Cost,
    /// By maker, how many of those waits it made.
    waiters: BTreeMap<Maker, u64>,
    /// By thread: the launches since its last wait, and the last of them with its start.
    unawaited: FxHashMap<u32, (u64, Mark, u64)>,
    launches: u64,
    /// Where the last wait was for one launch: when it ended.
    turn_end: Option<u64>,
    /// In such waits, and on the host between them.
    turns_ns: u64,
    pub between_turns_ns: u64,
    /// Where the last work was a tiny copy: when its last call ended, and whether it followed another.
    tiny: Option<(u64, bool)>,
    /// In and around the tiny copies that follow another.
    joinable_ns: u64,
}

/// Of the inputs, without the handles that differ from one build of a program to the next. Code that the recording
/// keeps counts by its content, since SYCL may copy it to another address for each build.
fn identity(call: &CallView, seed: u64) -> u64 {
    let mut hash = FxHasher::with_seed(seed as usize);
    let made = call.args().value(&call.declaration().effects.creates).zip(call.end);
    let module = made.and_then(|(program, end)| call.process.noted(program, end)?.object.module);
    module.hash(&mut hash);
    call.args().leaves(|param, leaf| match leaf {
        _ if param.out => {}
        Leaf::Address(_) if module.is_some() => {}
        Leaf::Address(word) | Leaf::Unsigned(word) => word.hash(&mut hash),
        Leaf::Handle(kind, device) if kind.name == "device" => device.hash(&mut hash),
        Leaf::Text { bytes, .. } | Leaf::Bytes(bytes) => bytes.hash(&mut hash),
        _ => {}
    });
    hash.finish()
}

impl Patterns {
    fn see_build(&mut self, identity: u64, mark: Mark, ns: u64) {
        if self.builds.len() < MAX_FOLLOWED || self.builds.contains_key(&identity) {
            let cost = self.builds.entry(identity).or_default();
            // A program has to be built once.
            cost.add(mark, if cost.count == 0 { 0 } else { ns });
        }
    }

    fn see_free(&mut self, call: &CallView, address: u64, mark: Mark, ns: u64) -> Option<()> {
        let held = call.allocations.get(address, call.start).filter(|held| held.references == 1)?;
        let made = Mark { id: held.call, start: held.start, function: held.function, origin: held.origin, ..mark };
        let maker = match (self.makers.of(call.process, held.origin), self.reductions.see_free(call, address)) {
            (Maker::Program, true) => Maker::SyclReduction,
            (maker, _) => maker,
        };
        let key = (maker, if maker == Maker::Program { held.size } else { 0 });
        (self.freed.len() < MAX_FOLLOWED || self.freed.contains_key(&key)).then_some(())?;
        let freed = self.freed.entry(key).or_default();
        freed.all.add(made, ns.saturating_add(held.since.saturating_sub(held.start).saturating_sub(held.own_ns)));
        freed.reuses += u64::from(*freed.first_ns.get_or_insert(call.start) < held.start);
        if *self.first_free_ns.get_or_insert(call.start) < held.start {
            freed.late.add(made, 1);
        }
        Some(())
    }

    fn see_tiny_copy(&mut self, process: &Process, mark: Mark, ns: u64, is_of_reduction: bool) {
        let maker = match self.makers.of(process, mark.origin) {
            Maker::Program if is_of_reduction => Maker::SyclReduction,
            maker => maker,
        };
        self.tiny_copies.entry(maker).or_default().add(mark, ns);
    }

    /// For a launch or a wait. A copy that follows a kernel cannot be joined to the one before.
    fn follow_tiny_copies(&mut self, call: &CallView, start: u64, ns: u64) {
        let is_joinable = match call.declaration().work() {
            Some(Work::Copy) if (1..=TINY_BYTES).contains(&call.bytes(call.process)) => Some(self.tiny.is_some()),
            Some(_) => None,
            None => self.tiny.map(|(_, is_joinable)| is_joinable),
        };
        if let (Some((before, _)), Some(true)) = (self.tiny, is_joinable) {
            self.joinable_ns =
                self.joinable_ns.saturating_add(ns).saturating_add(start.saturating_sub(before).min(RUNTIME_NS));
        }
        self.tiny = Some(start + ns).zip(is_joinable);
    }

    pub fn see(&mut self, call: &CallView, mark: Mark, own: Own) -> Option<()> {
        let (start, ns) = own.left_out_of(call).filter(|_| !call.failed())?;
        let (function, args) = (call.declaration(), call.args());
        let (effects, role) = (&function.effects, &call.process.release.roles[call.function]);
        if role.launches || effects.waits.is_some() {
            self.follow_tiny_copies(call, start, ns);
        }
        match (effects.submits.filter(|_| role.launches), effects.action, role.memory) {
            (Some(Work::Kernel), ..) => {
                let unawaited = self.unawaited.entry(call.tid).or_insert((0, mark, start));
                (*unawaited, self.launches) = ((unawaited.0 + 1, mark, start), self.launches + 1);
                for (copy, ns, is_of_reduction) in self.reductions.see_launch(call) {
                    self.see_tiny_copy(call.process, copy, ns, is_of_reduction);
                }
            }
            (Some(work @ (Work::Copy | Work::Map)), ..) => {
                self.reductions.see_transfer(call);
                let is_tiny = work == Work::Copy && (1..=TINY_BYTES).contains(&call.bytes(call.process));
                if is_tiny && !self.reductions.keeps_copy(call, mark, ns) {
                    self.see_tiny_copy(call.process, mark, ns, false);
                }
            }
            (_, Some(Action::Load), _) => _ = self.programs.insert(args.value(&effects.creates)?, identity(call, 0)),
            (_, Some(Action::Wrap), _) => _ = self.programs.remove(&args.value(&effects.creates)?),
            (_, Some(Action::Specialize), _) => {
                self.programs.entry(args.word(0)).and_modify(|hash| *hash = identity(call, *hash));
            }
            (_, Some(Action::Build), _) => {
                let code = self.programs.get(&args.word(function.handle("program")?.offset))?;
                self.see_build(identity(call, *code), mark, ns);
            }
            (.., Some(MemoryRole::Releases(word))) => self.see_free(call, args.word(word), mark, ns)?,
            (.., Some(MemoryRole::Allocates(space))) => self.reductions.see_allocation(call, space)?,
            _ if effects.waits.is_some() => {
                let (launches, launch, launched) = self.unawaited.remove(&call.tid)?;
                let before = std::mem::replace(&mut self.turn_end, (launches == 1).then_some(start + ns));
                self.turn_end?;
                let between = start.saturating_sub(before.unwrap_or(launched));
                self.between_turns_ns = self.between_turns_ns.saturating_add(between);
                self.turns_ns = self.turns_ns.saturating_add(between).saturating_add(ns);
                self.turns.add(launch, ns);
                *self.waiters.entry(self.makers.of(call.process, call.origin)).or_default() += 1;
            }
            _ => {}
        }
        Some(())
    }

    /// One for each line that allocates the same sizes again and again, one for all other sizes, and one for each library.
    fn hot_allocations(&self, process: &Process) -> Vec<Option<Pattern>> {
        let (mut found, mut varied, mut late) = (Vec::new(), Cost::default(), Shares::default());
        // By line, or without one by size: the sizes, and their cost.
        let mut repeated = BTreeMap::<_, (Vec<u64>, Cost)>::new();
        for (&(maker, size), freed) in &self.freed {
            match (maker.name(), freed.reuses >= MANY - 1) {
                (Some(name), true) => {
                    let message = remedies::allocations(maker, name, freed.all.count);
                    found.push(freed.all.pattern(process, Rule::HotAllocation, maker, message));
                }
                (Some(_), false) => {}
                (None, true) => {
                    let source = freed.all.shares.largest(process).and_then(|first| process.source(first.origin));
                    let (sizes, cost) = repeated.entry(source.map(Source::line_key).ok_or(size)).or_default();
                    sizes.push(size);
                    cost.merge(&freed.all);
                }
                (None, false) => {
                    varied.merge(&freed.all);
                    late.merge(&freed.late);
                }
            }
        }
        for (sizes, cost) in repeated.into_values() {
            let what = match sizes[..] {
                [size] => format!("{size} bytes are"),
                _ => format!("memory of {} sizes is", sizes.len()),
            };
            let message = format!("{what} allocated and freed {} times. Keep the memory and use it again", cost.count);
            found.push(cost.pattern(process, Rule::HotAllocation, Maker::Program, message));
        }
        if varied.count >= MANY && late.total() >= MANY - 1 {
            let message = format!(
                "memory of varying size is allocated and freed {} times. Keep the largest and use it again",
                varied.count
            );
            found.push(Cost { shares: late, ..varied }.pattern(process, Rule::HotAllocation, Maker::Program, message));
        }
        found
    }

    fn many_copies(&self, process: &Process, maker: Maker, cost: &Cost) -> Option<Pattern> {
        let count = Some(cost.count).filter(|&count| count >= MANY)?;
        if let Some(name) = maker.name() {
            return cost.pattern(process, Rule::TinyCopies, maker, remedies::copies(maker, name, count));
        }
        let message = format!("{count} copies are of {TINY_BYTES} bytes or less. Join them into fewer copies");
        Some(Pattern { spared_ns: self.joinable_ns, ..cost.pattern(process, Rule::TinyCopies, maker, message)? })
    }

    fn wait_per_launch(&self, process: &Process) -> Option<Pattern> {
        let count = Some(self.turns.count).filter(|&count| count >= MANY && count >= self.launches / 10 * 9)?;
        let maker =
            self.waiters.iter().find(|&(_, &waits)| waits > count / 2).map_or(Maker::Program, |(&maker, _)| maker);
        let message = format!(
            "{count} of {} launches are followed by a wait{}, so host and device take turns. {}",
            self.launches,
            maker.name().map(|name| format!(", mostly in {name}")).unwrap_or_default(),
            remedies::for_waits(maker)
        );
        Some(Pattern { spared_ns: self.turns_ns, ..self.turns.pattern(process, Rule::WaitPerLaunch, maker, message)? })
    }

    /// In the order of their first calls.
    pub fn found(&self, process: &Process) -> Vec<Pattern> {
        let builds = self.builds.values().filter(|cost| cost.count >= MANY_BUILDS).map(|cost| {
            let message = format!("one program is built {} times. Build it once and keep it", cost.count);
            cost.pattern(process, Rule::RepeatedBuild, Maker::Program, message)
        });
        let copies = self.tiny_copies.iter().map(|(&maker, cost)| self.many_copies(process, maker, cost));
        let all = builds.chain(copies).chain(self.hot_allocations(process)).chain([self.wait_per_launch(process)]);
        let mut found = Vec::from_iter(all.flatten());
        found.sort_by_key(|pattern| (pattern.first.id, pattern.rule));
        found
    }
}
