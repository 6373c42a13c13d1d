//! The work that each graph holds, whether it was appended to a command buffer or captured from queues.

use rustc_hash::FxHashMap;
use std::rc::Rc;
use ur_abi::Action;
use ur_model::{Doubt, Facts, Job, Known, State};
use ur_trace::timeline::CallView;

type Nodes<'a> = Vec<Rc<Job<'a>>>;

#[derive(Default)]
struct Capture<'a> {
    nodes: Nodes<'a>,
    /// Its nodes are not one chain, and their order among themselves is not followed.
    has_branches: bool,
    /// Something may be in it that is not among the nodes.
    is_partial: bool,
}

#[derive(Default)]
pub struct Graphs<'a> {
    /// By handle: the call that made a command buffer, and its nodes.
    appended: FxHashMap<u64, (u64, Nodes<'a>)>,
    /// By the queue on which each began.
    captures: FxHashMap<u64, Capture<'a>>,
    /// By the handle of a native graph, executable or not.
    captured: FxHashMap<u64, Nodes<'a>>,
}

impl<'a> Graphs<'a> {
    /// For every call, with its own job. Returns whether that has become a node, and so does not run now.
    pub fn see(&mut self, known: &Known, facts: &Facts, call: &CallView, job: Option<&Rc<Job<'a>>>) -> bool {
        let (args, effects) = (call.args(), &call.declaration().effects);
        if let Some(graph) = args.value(&effects.graph).filter(|_| facts.node.is_some()) {
            let made = known.objects.get(graph).map_or(0, |object| object.made.id);
            let nodes = self.appended.entry(graph).or_default();
            if nodes.0 != made {
                *nodes = (made, Vec::new());
            }
            nodes.1.extend(job.cloned());
            return true;
        }
        if let Some((origin, capture)) =
            facts.captured_by.and_then(|queue| Some((queue, self.captures.get_mut(&queue)?)))
        {
            let is_in_order = matches!(known.objects.get(origin).map(|object| &object.state), Some(State::Queue(queue)) if queue.in_order);
            capture.has_branches |= !is_in_order || args.value(&effects.queue) != Some(origin);
            capture.is_partial |= job.is_none_or(|job| matches!(job.work, ur_abi::Work::Graph | ur_abi::Work::Native));
            capture.nodes.extend(job.cloned());
        } else if call.result == Some(0) && effects.submits.is_none() {
            self.follow_native(known, call);
        }
        facts.captured_by.is_some()
    }

    fn follow_native(&mut self, known: &Known, call: &CallView) -> Option<()> {
        let (args, function) = (call.args(), call.declaration());
        let (effects, subject) = (&function.effects, args.word(0));
        match effects.action {
            Some(Action::BeginCapture) => {
                // A graph that the program brings may have nodes of any kind.
                let is_partial = function.handle("graph").is_some();
                self.captures.insert(subject, Capture { is_partial, ..Capture::default() });
            }
            Some(Action::EndCapture) => {
                let (graph, capture) = (args.value(&effects.creates)?, self.captures.remove(&subject));
                self.captured.remove(&graph);
                let is_followed = known.sight.order && known.objects.get(subject).is_some_and(|queue| !queue.is_shared);
                let capture = capture.filter(|capture| is_followed && !capture.is_partial)?;
                for job in capture.nodes.iter().filter(|_| capture.has_branches) {
                    job.add_doubt(Some(Doubt::UnknownOrder));
                }
                self.captured.insert(graph, capture.nodes);
            }
            Some(Action::Instantiate) => {
                let executable = args.value(&effects.creates)?;
                self.captured.remove(&executable);
                self.captured.insert(executable, self.captured.get(&subject)?.clone());
            }
            _ if self.captured.is_empty() => {}
            _ => _ = self.captured.remove(&args.value(&effects.releases).or(args.value(&effects.exposes))?),
        }
        Some(())
    }

    /// `None` for a graph whose nodes are not known.
    pub fn nodes(&self, known: &Known, handle: u64) -> Option<&[Rc<Job<'a>>]> {
        let Some(object) = known.objects.live(handle) else { return self.captured.get(&handle).map(Vec::as_slice) };
        let (made, nodes) = self.appended.get(&handle)?;
        matches!(&object.state, State::Graph(graph) if !graph.is_updated && object.made.id == *made).then_some(nodes)
    }
}
