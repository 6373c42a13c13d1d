//! Random programs, on which the model must agree with a naive one that keeps every edge.

use super::built::*;
use crate::check::{Rule, Severity};
use fastrand::Rng;
use serde_json::json;
use std::collections::BTreeSet;
use ur_model::{MAX_LANES, Model};
use ur_trace::Filter;

const QUEUES: usize = 3;
const ALLOCATIONS: usize = 4;

/// A number in `after` or a wait is that of an earlier submission.
#[derive(Debug, Clone)]
enum Op {
    Launch {
        queue: usize,
        memory: usize,
        after: Vec<usize>,
    },
    BlockingCopy {
        queue: usize,
        memory: usize,
        after: Vec<usize>,
    },
    Marker {
        queue: usize,
        is_barrier: bool,
        after: Vec<usize>,
    },
    Wait(usize),
    Poll(usize, bool),
    Finish(usize),
    /// Frees it, and gets the same address again.
    Reallocate(usize),
}

#[derive(Debug, Clone)]
struct Program {
    in_order: [bool; QUEUES],
    ops: Vec<Op>,
}

impl Program {
    fn random(random: &mut Rng) -> Self {
        let (mut ops, mut submitted) = (Vec::new(), 0);
        for _ in 0..random.usize(5..60) {
            let (queue, memory) = (random.usize(..QUEUES), random.usize(..ALLOCATIONS));
            let after: Vec<_> = (0..random.usize(..3).min(submitted)).map(|_| random.usize(..submitted)).collect();
            let op = match (random.u8(..16), after.first()) {
                (0, _) => Op::BlockingCopy { queue, memory, after },
                (1 | 2, _) => Op::Marker { queue, is_barrier: random.bool(), after },
                (3, Some(&event)) => Op::Wait(event),
                (4, Some(&event)) => Op::Poll(event, random.bool()),
                (5, _) => Op::Finish(queue),
                (6 | 7, _) => Op::Reallocate(memory),
                _ => Op::Launch { queue, memory, after },
            };
            submitted += usize::from(matches!(op, Op::Launch { .. } | Op::BlockingCopy { .. } | Op::Marker { .. }));
            ops.push(op);
        }
        Self { in_order: [(); QUEUES].map(|()| random.bool()), ops }
    }

    /// As SYCL does, it leaves out of wait lists what `drops` says for that submission and event.
    fn build(&self, mut drops: impl FnMut(usize, usize) -> bool) -> Built {
        let mut run = Built::new();
        let (queues, memories) =
            (self.in_order.map(|is_in_order| run.queue(is_in_order)), [(); ALLOCATIONS].map(|()| run.allocate(64)));
        let mut events = Vec::new();
        for op in &self.ops {
            let mut list = |after: &[usize]| -> Vec<_> {
                after.iter().filter(|&&earlier| !drops(events.len(), earlier)).map(|&earlier| events[earlier]).collect()
            };
            let event = match *op {
                Op::Launch { queue, memory, ref after } => run.launch(queues[queue], memories[memory], &list(after)),
                Op::BlockingCopy { queue, memory, ref after } => {
                    let args = json!({"blocking": true, "pDst": PLAIN, "pSrc": memories[memory], "size": 64});
                    run.enqueue("urEnqueueUSMMemcpy", queues[queue], &list(after), args)
                }
                Op::Marker { queue, is_barrier, ref after } => {
                    let name = if is_barrier { "urEnqueueEventsWaitWithBarrier" } else { "urEnqueueEventsWait" };
                    run.enqueue(
                        name,
                        queues[queue],
                        &after.iter().map(|&earlier| events[earlier]).collect::<Vec<_>>(),
                        json!({}),
                    )
                }
                _ => 0,
            };
            match *op {
                Op::Wait(event) => run.wait(&[events[event]]),
                Op::Poll(event, has_ended) => run.poll(events[event], has_ended),
                Op::Finish(queue) => run.finish(queues[queue]),
                Op::Reallocate(memory) => {
                    run.free(memories[memory]);
                    run.allocate_at(memories[memory], 64);
                }
                _ => events.push(event),
            }
        }
        run
    }
}

/// A submission in the naive model.
#[derive(Default)]
struct Node {
    queue: usize,
    is_barrier: bool,
    /// A marker has none, and its memory may since have been freed.
    memory: Option<usize>,
    is_task: bool,
    before: BTreeSet<usize>,
    /// When it was submitted.
    ended: BTreeSet<usize>,
}

#[derive(Default)]
struct Naive {
    nodes: Vec<Node>,
    ended: BTreeSet<usize>,
    early_frees: usize,
}

impl Naive {
    fn end(&mut self, node: usize) {
        self.ended.extend(self.nodes[node].before.iter().copied().chain([node]));
    }

    fn submit(&mut self, mut node: Node, in_order: bool, after: &[usize]) {
        let waits_for_all = in_order || (!node.is_task && after.is_empty());
        for (at, earlier) in self.nodes.iter().enumerate() {
            if after.contains(&at) || (earlier.queue == node.queue && (waits_for_all || earlier.is_barrier)) {
                node.before.extend(earlier.before.iter().copied().chain([at]));
            }
        }
        self.nodes.push(Node { ended: self.ended.clone(), ..node });
    }

    fn of(program: &Program) -> Self {
        let mut naive = Self::default();
        for op in &program.ops {
            match *op {
                Op::Launch { queue, memory, ref after } | Op::BlockingCopy { queue, memory, ref after } => {
                    let node = Node { queue, memory: Some(memory), is_task: true, ..Node::default() };
                    naive.submit(node, program.in_order[queue], after);
                    matches!(op, Op::BlockingCopy { .. }).then(|| naive.end(naive.nodes.len() - 1));
                }
                Op::Marker { queue, is_barrier, ref after } => {
                    naive.submit(Node { queue, is_barrier, ..Node::default() }, program.in_order[queue], after)
                }
                Op::Wait(node) | Op::Poll(node, true) => naive.end(node),
                Op::Poll(_, false) => {}
                Op::Finish(queue) => {
                    for node in 0..naive.nodes.len() {
                        (naive.nodes[node].queue == queue).then(|| naive.end(node));
                    }
                }
                Op::Reallocate(memory) => {
                    let users = naive.nodes.iter_mut().enumerate().filter(|(_, node)| node.memory == Some(memory));
                    let pending = users.map(|(at, node)| node.memory.take().is_some() && !naive.ended.contains(&at));
                    naive.early_frees += usize::from(pending.filter(|&is_pending| is_pending).count() > 0);
                }
            }
        }
        naive
    }

    /// For each task, and each task before it: whether that is sure to have ended when this one starts.
    fn order(&self) -> Vec<Vec<bool>> {
        let tasks = || self.nodes.iter().enumerate().filter(|(_, node)| node.is_task);
        let row = |(at, node): (usize, &Node)| {
            let earlier = tasks().take_while(|task| task.0 < at);
            earlier.map(|(earlier, _)| node.before.contains(&earlier) || node.ended.contains(&earlier)).collect()
        };
        tasks().map(row).collect()
    }
}

fn programs() -> impl Iterator<Item = (Program, Rng)> {
    (0..400).map(Rng::with_seed).map(|mut random| (Program::random(&mut random), random))
}

#[test]
fn the_order_is_that_of_the_naive_model() {
    for (program, _) in programs() {
        let (run, filter, mut tasks, mut order) = (program.build(|_, _| false), Filter::default(), vec![], vec![]);
        let mut model = Model::new(&run.process, &filter);
        run.for_each(|call| {
            model.see(call, |known, facts| {
                let Some(task) = facts.task else { return };
                order.push(
                    tasks
                        .iter()
                        .map(|&task| facts.after.holds(task) || !known.order.is_pending(task))
                        .collect::<Vec<_>>(),
                );
                tasks.push(task);
            })
        });
        assert_eq!(order, Naive::of(&program).order(), "{program:#?}");
    }
}

#[test]
fn the_early_frees_are_those_of_the_naive_model() {
    let mut all = 0;
    for (program, _) in programs() {
        let expected = vec![(Rule::FreeWhilePending, Severity::Error); Naive::of(&program).early_frees];
        assert_eq!(
            program
                .build(|_, _| false)
                .findings()
                .into_iter()
                .filter(|finding| !matches!(finding.0, Rule::Race | Rule::UninitializedRead))
                .collect::<Vec<_>>(),
            expected,
            "{program:#?}"
        );
        all += expected.len();
    }
    assert!(all > 100);
}

#[test]
fn runs_are_equal_whichever_ended_events_are_dropped() {
    for (program, mut random) in programs() {
        let naive = Naive::of(&program);
        let [a, b] =
            [(); 2].map(|()| program.build(|at, event| naive.nodes[at].ended.contains(&event) && random.bool()));
        let comparison = a.compare(&b);
        assert!(!comparison.differs(), "{comparison:#?} for {program:#?}");
    }
}

#[test]
fn a_lost_dependency_differs_exactly_when_the_naive_order_does() {
    let mut verdicts = [0; 2];
    for (program, mut random) in programs() {
        let mut changed = program.clone();
        let lists = changed.ops.iter_mut().filter_map(|op| match op {
            Op::Launch { after, .. } | Op::BlockingCopy { after, .. } if !after.is_empty() => Some(after),
            _ => None,
        });
        random.choice(lists.collect::<Vec<_>>()).and_then(Vec::pop);
        let expected = Naive::of(&program).order() != Naive::of(&changed).order();
        let comparison = program.build(|_, _| false).compare(&changed.build(|_, _| false));
        assert_eq!(comparison.differs(), expected, "{comparison:#?} for {program:#?}");
        verdicts[usize::from(expected)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 50), "{verdicts:?}");
}

#[test]
fn memory_grows_with_the_work_that_runs_side_by_side_up_to_a_limit() {
    for (in_order, lanes, notes) in [(true, 1, 0), (false, MAX_LANES, 1)] {
        let (mut run, filter) = (Built::new(), Filter::default());
        let (queue, memory) = (run.queue(in_order), run.allocate(64));
        (0..2 * MAX_LANES).for_each(|_| _ = run.launch(queue, memory, &[]));
        run.finish(queue);
        run.free(memory);
        let mut model = Model::new(&run.process, &filter);
        run.for_each(|call| model.see(call, |_, _| ()));
        let known = model.finish();
        assert_eq!((known.order.seen().tasks().len(), known.notes().len()), (lanes, notes));
        assert_eq!(run.findings(), []);
    }
}
