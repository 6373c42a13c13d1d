//! The rule on work that uses the same memory with no order.

use super::checked::Checked;
use super::clash::Verdict;
use super::findings::Findings;
use super::users::{Clash, Turn, User, Users};
use crate::count;
use crate::rules::{Rule, Severity};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{hash::BuildHasher, rc::Rc};
use ur_abi::{Action, Work};
use ur_kernel::Way;
use ur_model::{Doubt, Facts, Frontier, Job, Kind, Known, Order};
use ur_trace::{format::notes::Source, timeline::CallView};

/// The nodes of one graph.
#[derive(Default)]
struct Nodes<'a> {
    order: Order,
    /// By node: it, and all that is before it.
    frontiers: Vec<Frontier>,
    users: Users<'a>,
}

#[derive(Default)]
pub struct Races<'a> {
    users: Users<'a>,
    /// By handle, until they are finalized.
    graphs: FxHashMap<u64, Nodes<'a>>,
    /// Work that waits for something that UR does not see, and all that comes after it.
    gated: Frontier,
    /// Work whose end a kernel may have told the host of.
    told: Frontier,
    /// Some work waits for an event that native code made.
    is_blind: bool,
}

fn verb(way: Way) -> (&'static str, &'static str) {
    if way.writes() { ("writes", "written") } else { ("reads", "read") }
}

/// Such as `axpy writes`, with ` through argument 0`.
fn deed(user: &User, way: Way) -> (String, String) {
    let graph = if user.turn.graph == 0 { "" } else { ", in a graph," };
    (format!("{}{graph} {}", user.job.name(), verb(way).0), user.part().through_text())
}

fn report(known: &Known, Clash(verdict, [old, new]): Clash, findings: &mut Findings) {
    let area = new.part().area;
    let (ways, byte, is_sure) = match verdict {
        Verdict::Sure(ways, byte) => (ways, Some(byte), area.kind != Kind::Global),
        Verdict::Likely(ways, byte) => (ways, Some(byte), false),
        Verdict::Somewhere(ways) => (ways, None, false),
        Verdict::Apart | Verdict::Unjudged => return,
    };
    let side = |user: &User| {
        FxBuildHasher.hash_one((user.job.family(), known.process.source(user.job.mark.origin).map(Source::line_key)))
    };
    let mut sides = [&old, &new].map(side);
    sides.sort_unstable();
    findings.case(Rule::Race, Severity::of(is_sure), new.turn.mark, FxBuildHasher.hash_one(sides), || {
        let ((first, first_through), (second, second_through)) = (deed(&old, ways[0]), deed(&new, ways[1]));
        let (earlier, later) = (old.turn.mark.id, new.turn.mark.id);
        let queue = |user: &User| {
            known.objects.last_seen(user.turn.queue).map_or("a queue".into(), |object| object.name.to_string())
        };
        let mend = match (old.turn.queue, new.turn.queue) {
            (0, _) => format!("Make the node of #{later} depend on that of #{earlier}"),
            (a, b) if a == b => {
                format!("Make #{later} depend on the event of #{earlier}, or make {} in-order", queue(&old))
            }
            _ => format!(
                "They are on {} and {}: make #{later} depend on the event of #{earlier}",
                queue(&new),
                queue(&old)
            ),
        };
        let place = byte.map_or(area.to_string(), |byte| area.name_byte(byte));
        let doubt = match verdict {
            Verdict::Likely(..) => " Whether they both do depends on their data.",
            Verdict::Somewhere(_) => " The addresses of one are not known.",
            _ => "",
        };
        let message = format!(
            "{second} {place}{second_through}, {first} it{first_through}, and nothing orders them.{doubt} {mend}"
        );
        let nodes =
            [&old, &new].into_iter().filter(|user| user.turn.graph != 0).map(|user| ("appended", user.job.mark));
        (message, [(verb(ways[0]).1, old.turn.mark)].into_iter().chain(nodes).chain(area.history()).collect())
    });
}

impl<'a> Races<'a> {
    /// For every call. `jobs` are those that it submits or appends. Each launch that runs is counted.
    pub fn see(
        &mut self,
        known: &Known,
        facts: &Facts,
        call: &CallView,
        jobs: &[Rc<Job<'a>>],
        findings: &mut Findings,
        checked: &mut Checked,
    ) {
        let is_counted = |job: &Job| job.work == Work::Kernel && facts.mark.is_kept;
        let mut judged = |job: &Job, doubt: Option<Doubt>| {
            job.counted.set(is_counted(job).then_some(doubt.max(job.doubt.get())));
            job.counted.get().inspect(|&doubt| checked.count(doubt, 1));
        };
        let (args, effects) = (call.args(), &call.declaration().effects);
        if let Some(list) = &effects.after {
            let is_foreign = |event| match known.objects.last_seen(event) {
                Some(recorded) => {
                    known.process.release.schema.functions[usize::from(recorded.made.function)].effects.action
                        == Some(Action::Wrap)
                }
                None => known.sight.blind.is_empty(),
            };
            args.values(list, |event| self.is_blind |= known.sight.order && !call.failed() && is_foreign(event));
        }
        if let Some(((node, after), graph)) = facts.node.as_ref().zip(args.value(&effects.graph)) {
            self.append(graph, *node, after, jobs).into_iter().for_each(|clash| report(known, clash, findings));
        } else if effects.action == Some(Action::Finalize) {
            self.users.unjudged += self.graphs.remove(&args.word(0)).map_or(0, |graph| graph.users.unjudged);
        }
        let Some(task) = facts.task.filter(|_| facts.is_followed && !self.is_blind) else {
            let runs = effects.queue.is_some() && facts.captured_by.is_none();
            return jobs.iter().filter(|_| runs).for_each(|job| judged(job, Some(Doubt::UnknownOrder)));
        };
        let is_idle = effects.submits == Some(Work::Other) && facts.accesses.is_empty();
        let is_gate = (is_idle && effects.allocates.is_none() && effects.frees.is_none())
            || jobs.iter().any(|job| job.talks(Way::AtomicRead) && !job.talks(Way::AtomicUpdate));
        let is_gated = self.gated.tasks().iter().any(|&gate| known.order.is_pending(gate) && facts.after.holds(gate));
        if is_gate || is_gated {
            // The first of a lane stays, for as long as it holds the rest up.
            if !self.gated.tasks().iter().any(|&gate| gate.lane == task.lane && known.order.is_pending(gate)) {
                self.gated.add(task);
            }
            self.users.unjudged += jobs.iter().filter(|job| !job.parts.is_empty()).count() as u64;
            return jobs.iter().for_each(|job| judged(job, Some(Doubt::UnknownOrder)));
        }
        let turn = Turn::of(task, facts, call);
        let mut doubted = 0;
        for job in jobs {
            let is_pending = |task| known.order.is_pending(task) && !self.told.holds(task);
            let is_whole = is_counted(job) && job.doubt.get().is_none();
            let added = self.users.add(job, turn, is_whole, is_pending, |task| facts.after.holds(task));
            added.clash.into_iter().for_each(|clash| report(known, clash, findings));
            judged(job, added.is_in_doubt.then_some(Doubt::Overlap));
            doubted += added.doubted;
        }
        checked.doubt(Doubt::Overlap, doubted);
        if jobs.iter().any(|job| job.talks(Way::AtomicWrite)) {
            self.told.join(&facts.after);
            self.told.add(task);
        }
    }

    fn append(&mut self, graph: u64, node: u64, after: &[u64], jobs: &[Rc<Job<'a>>]) -> Option<Clash<'a>> {
        if node == 1 {
            self.graphs.insert(graph, Nodes::default());
        }
        let Nodes { order, frontiers, users } = self.graphs.get_mut(&graph)?;
        let mut before = Frontier::default();
        after.iter().filter_map(|&node| frontiers.get(node as usize - 1)).for_each(|frontier| before.join(frontier));
        let (task, frontier) = order.submit(&before);
        frontiers.push(frontier);
        let job = jobs.first()?;
        let turn = Turn { task, mark: job.mark, queue: 0, graph: 0 };
        let added = users.add(job, turn, false, |_| true, |task| before.holds(task));
        job.add_doubt(added.is_in_doubt.then_some(Doubt::Overlap));
        added.clash
    }

    pub fn limits(&self) -> impl Iterator<Item = String> {
        let unjudged = self.users.unjudged;
        let limits = [
            (
                unjudged > 0,
                format!(
                    "races are not ruled out for {}, whose addresses or order are not known",
                    count(unjudged, "submission")
                ),
            ),
            (self.is_blind, "races are not checked once work has waited for a native event".into()),
        ];
        limits.into_iter().filter(|limit| limit.0).map(|limit| limit.1)
    }
}
