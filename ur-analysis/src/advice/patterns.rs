//! Patterns of calls that are right but slow. `check` warns of them, and `report` says what mending them would gain.

use crate::breakdown::Own;
use crate::rules::Rule;
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};
use ur_abi::{Action, Work};
use ur_model::Mark;
use ur_trace::args::Leaf;
use ur_trace::export::text::duration;
use ur_trace::recording::MemoryRole;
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
    pub first: Mark,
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

#[derive(Clone, Copy)]
struct Cost {
    first: Mark,
    count: u64,
    ns: u64,
}

/// Its times are those that the run would have had with no tracing.
#[derive(Default)]
pub struct Patterns {
    /// By rule and case: a program's code and options, the size of an allocation, or nothing.
    costs: FxHashMap<(Rule, u64), Cost>,
    /// By program: a hash of what it was made from.
    programs: FxHashMap<u64, u64>,
    /// By size: the allocations that came after a free.
    reuses: FxHashMap<u64, u64>,
    /// By thread: the launches since its last wait, and the last of them with its start.
    unawaited: FxHashMap<u32, (u64, Mark, u64)>,
    launches: u64,
    /// By size: the allocations that came after a free of any size, and the first of them.
    late: FxHashMap<u64, (u64, Mark)>,
    has_freed: bool,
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

/// Of the inputs, without the handles that differ from one build of a program to the next.
fn identity(call: &CallView, seed: u64) -> u64 {
    let mut hash = FxHasher::with_seed(seed as usize);
    call.args().leaves(|param, leaf| match leaf {
        _ if param.out => {}
        Leaf::Address(word) | Leaf::Unsigned(word) => word.hash(&mut hash),
        Leaf::Handle(kind, device) if kind.name == "device" => device.hash(&mut hash),
        Leaf::Text { bytes, .. } | Leaf::Bytes(bytes) => bytes.hash(&mut hash),
        _ => {}
    });
    hash.finish()
}

impl Patterns {
    fn add(&mut self, rule: Rule, case: u64, first: Mark, ns: u64) {
        if self.costs.len() < MAX_FOLLOWED || self.costs.contains_key(&(rule, case)) {
            let cost = self.costs.entry((rule, case)).or_insert(Cost { first, count: 0, ns: 0 });
            // A program has to be built once.
            let ns = if rule == Rule::RepeatedBuild && cost.count == 0 { 0 } else { ns };
            (cost.count, cost.ns) = (cost.count + 1, cost.ns.saturating_add(ns));
        }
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
            }
            (Some(Work::Copy), ..) if (1..=TINY_BYTES).contains(&call.bytes(call.process)) => {
                self.add(Rule::TinyCopies, 0, mark, ns)
            }
            (_, Some(Action::Load), _) => _ = self.programs.insert(args.value(&effects.creates)?, identity(call, 0)),
            (_, Some(Action::Wrap), _) => _ = self.programs.remove(&args.value(&effects.creates)?),
            (_, Some(Action::Specialize), _) => {
                self.programs.entry(args.word(0)).and_modify(|it| *it = identity(call, *it));
            }
            (_, Some(Action::Build), _) => {
                let code = self.programs.get(&args.word(function.handle("program")?.offset))?;
                self.add(Rule::RepeatedBuild, identity(call, *code), mark, ns);
            }
            (.., Some(MemoryRole::Releases(word))) => {
                let held = call.allocations.get(args.word(word), call.start).filter(|held| held.references == 1)?;
                let first =
                    Mark { id: held.call, start: held.start, function: held.function, origin: held.origin, ..mark };
                let before = held.since.saturating_sub(held.start).saturating_sub(held.own_ns);
                self.has_freed = true;
                self.add(Rule::HotAllocation, held.size, first, ns.saturating_add(before));
            }
            (.., Some(MemoryRole::Allocates(_))) => {
                let size = args.allocated_bytes()?;
                // Only one that comes after a free of its size could have reused that memory.
                if self.costs.contains_key(&(Rule::HotAllocation, size)) {
                    *self.reuses.entry(size).or_default() += 1;
                }
                if self.has_freed && self.late.len() < MAX_FOLLOWED {
                    self.late.entry(size).or_insert((0, mark)).0 += 1;
                }
            }
            _ if effects.waits.is_some() => {
                let (launches, launch, launched) = self.unawaited.remove(&call.tid)?;
                let before = std::mem::replace(&mut self.turn_end, (launches == 1).then_some(start + ns));
                self.turn_end?;
                let between = start.saturating_sub(before.unwrap_or(launched));
                self.between_turns_ns = self.between_turns_ns.saturating_add(between);
                self.turns_ns = self.turns_ns.saturating_add(between).saturating_add(ns);
                self.add(Rule::WaitPerLaunch, 0, launch, ns);
            }
            _ => {}
        }
        Some(())
    }

    /// In the order of their first calls.
    pub fn found(&self) -> Vec<Pattern> {
        let mut costs: Vec<_> = self.costs.iter().collect();
        costs.sort_by_key(|(_, cost)| cost.first.id);
        let (mut found, mut varied) = (Vec::new(), None::<Cost>);
        for (&(rule, case), cost @ &Cost { first, count, ns }) in costs {
            let (what, remedy, spared_ns) = match rule {
                Rule::RepeatedBuild if count >= MANY_BUILDS => {
                    (format!("one program is built {count} times"), "Build it once and keep it", ns)
                }
                Rule::HotAllocation if self.reuses.get(&case).is_some_and(|&reuses| reuses >= MANY - 1) => (
                    format!("{case} bytes are allocated and freed {count} times"),
                    "Keep the memory and use it again",
                    ns,
                ),
                Rule::HotAllocation => {
                    varied = Some(varied.map_or(*cost, |all| Cost {
                        count: all.count + count,
                        ns: all.ns.saturating_add(ns),
                        ..all
                    }));
                    continue;
                }
                Rule::WaitPerLaunch if count >= MANY && count >= self.launches / 10 * 9 => {
                    let what = format!(
                        "{count} of {} launches are followed by a wait, so host and device take turns",
                        self.launches
                    );
                    (what, "Queue more work before you wait", self.turns_ns)
                }
                Rule::TinyCopies if count >= MANY => (
                    format!("{count} copies are of {TINY_BYTES} bytes or less"),
                    "Join them into fewer copies",
                    self.joinable_ns,
                ),
                _ => continue,
            };
            found.push(Pattern { rule, first, count, cost_ns: ns, spared_ns, message: format!("{what}. {remedy}") });
        }
        let in_loop = self.late.iter().filter(|(size, _)| self.reuses.get(size).is_none_or(|&it| it < MANY - 1));
        let (late, first) =
            (in_loop.clone().map(|(_, it)| it.0).sum::<u64>(), in_loop.map(|(_, it)| it.1).min_by_key(|it| it.id));
        if let Some((Cost { count, ns, .. }, first)) =
            varied.filter(|it| it.count >= MANY && late >= MANY - 1).zip(first)
        {
            let message = format!(
                "memory of varying size is allocated and freed {count} times. Keep the largest and use it again"
            );
            found.push(Pattern { rule: Rule::HotAllocation, first, count, cost_ns: ns, spared_ns: ns, message });
        }
        found
    }
}
