//! Patterns of calls that are right but slow.

use super::findings::Findings;
use super::rules::Rule;
use crate::model::Mark;
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};
use ur_abi::{Action, Work};
use ur_trace::args::Leaf;
use ur_trace::recording::MemoryRole;
use ur_trace::timeline::CallView;

const MANY_BUILDS: u64 = 3;
const MANY: u64 = 100;
const TINY_BYTES: u64 = 256;
/// Past this many programs, sizes or allocations, no new ones are followed.
const MAX_FOLLOWED: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Cost {
    first: Mark,
    count: u64,
    ns: u64,
}

#[derive(Default)]
pub struct Advice {
    /// By rule and case: a program's code and options, the size of an allocation, or nothing.
    costs: FxHashMap<(Rule, u64), Cost>,
    /// By program: a hash of what it was made from.
    programs: FxHashMap<u64, u64>,
    /// By address or buffer: its size, its call, and how long that took.
    allocations: FxHashMap<u64, (u64, Mark, u64)>,
    /// By size: the allocations that came after a free.
    reuses: FxHashMap<u64, u64>,
    /// By thread: the launches since its last wait, and the last of them.
    unawaited: FxHashMap<u32, (u64, Mark)>,
    launches: u64,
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

impl Advice {
    fn add(&mut self, rule: Rule, case: u64, first: Mark, ns: u64) {
        if self.costs.len() < MAX_FOLLOWED || self.costs.contains_key(&(rule, case)) {
            let cost = self.costs.entry((rule, case)).or_insert(Cost { first, count: 0, ns: 0 });
            // A program has to be built once.
            let ns = if rule == Rule::RepeatedBuild && cost.count == 0 { 0 } else { ns };
            (cost.count, cost.ns) = (cost.count + 1, cost.ns.saturating_add(ns));
        }
    }

    pub fn see(&mut self, call: &CallView, mark: Mark) -> Option<()> {
        let (ns, function, args) = (call.duration().filter(|_| !call.failed())?, call.declaration(), call.args());
        let (effects, role) = (&function.effects, &call.process.release.roles[call.function]);
        match (effects.submits.filter(|_| role.launches), effects.action, role.memory) {
            (Some(Work::Kernel), ..) => {
                let unawaited = self.unawaited.entry(call.tid).or_insert((0, mark));
                (*unawaited, self.launches) = ((unawaited.0 + 1, mark), self.launches + 1);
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
                let (size, first, before) = self.allocations.remove(&args.word(word))?;
                self.add(Rule::HotAllocation, size, first, ns.saturating_add(before));
            }
            (.., Some(MemoryRole::Allocates(_))) if self.allocations.len() < MAX_FOLLOWED => {
                let (address, size) = (args.value(&effects.allocates)?, args.allocated_bytes()?);
                // Only one that comes after a free of its size could have reused that memory.
                if self.costs.contains_key(&(Rule::HotAllocation, size)) {
                    *self.reuses.entry(size).or_default() += 1;
                }
                self.allocations.insert(address, (size, mark, ns));
            }
            _ if effects.waits.is_some() => {
                let (_, launch) = self.unawaited.remove(&call.tid).filter(|(launches, _)| *launches == 1)?;
                self.add(Rule::WaitPerLaunch, 0, launch, ns);
            }
            _ => {}
        }
        Some(())
    }

    pub fn finish(self, findings: &mut Findings) {
        let mut costs: Vec<_> = self.costs.iter().collect();
        costs.sort_by_key(|(_, cost)| cost.first.id);
        for (&(rule, case), &Cost { first, count, ns }) in costs {
            let message = match rule {
                Rule::RepeatedBuild if count >= MANY_BUILDS => {
                    format!("one program is built {count} times. Keep it and spare {} builds", count - 1)
                }
                Rule::HotAllocation if self.reuses.get(&case).is_some_and(|&reuses| reuses >= MANY - 1) => {
                    format!("{case} bytes are allocated and freed {count} times. Keep the memory and spare those calls")
                }
                Rule::WaitPerLaunch if count >= MANY && count >= self.launches / 10 * 9 => {
                    format!(
                        "{count} of {} launches are followed by a wait, so host and device take turns. Queue more work and spare those waits",
                        self.launches
                    )
                }
                Rule::TinyCopies if count >= MANY => {
                    format!("{count} copies are of {TINY_BYTES} bytes or less. Join them and spare those calls")
                }
                _ => continue,
            };
            findings.advice(rule, first, count, ns, message);
        }
    }
}
