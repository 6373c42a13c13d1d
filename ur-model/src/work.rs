//! How submissions, appends and waits change the order of work.

use crate::access::{Access, Mode, Place, Through};
use crate::facts::Facts;
use crate::objects::{Graph, Object, Queue, State};
use crate::order::Frontier;
use crate::state::Known;
use ur_abi::{Action, Function, Poll, Ref};
use ur_trace::args::{Args, KernelArg, Leaf};
use ur_trace::timeline::CallView;

/// Whether a query's answer says that the work has ended.
fn says_ended(args: &Args, poll: &Poll) -> bool {
    let is_asked = args.asked().is_some_and(|query| query.name == poll.query);
    let Some(question) = args.function.question().filter(|_| is_asked) else { return false };
    let mut is_ended = false;
    args.leaves(|param, leaf| {
        let name =
            if let Leaf::Enum(item, value) = leaf { item.constant(value).map(|constant| &constant.name) } else { None };
        if std::ptr::eq(param, question.answer) {
            is_ended = if poll.answer.is_some() { name == poll.answer.as_ref() } else { leaf.word() > Some(0) };
        }
    });
    is_ended
}

impl<'a> Known<'a> {
    fn queue(&mut self, handle: u64) -> &mut Queue {
        match self.objects.live_mut(handle).map(|object| &mut object.state) {
            Some(State::Queue(queue)) => queue,
            _ => self.other_queues.entry(handle).or_default(),
        }
    }

    fn graph(&mut self, handle: Option<u64>) -> Option<&mut Graph<'a>> {
        match &mut self.objects.last_seen_mut(handle?)?.state {
            State::Graph(graph) => Some(graph),
            _ => None,
        }
    }

    /// The work behind the events, or the queue, in this parameter.
    pub(crate) fn behind(&self, args: &Args, param: &Ref) -> Frontier {
        let mut all = Frontier::default();
        args.values(param, |handle| match self.objects.get(handle).map(|object| &object.state) {
            Some(State::Event(work)) => all.join(work),
            Some(State::Queue(queue)) => all.join(&queue.all),
            _ => self.other_queues.get(&handle).into_iter().for_each(|queue| all.join(&queue.all)),
        });
        all
    }

    /// Finds what a call submits, appends and waits for. Its work gets its place in the order.
    pub(crate) fn read_work(&mut self, call: &CallView, function: &'a Function, facts: &mut Facts<'a>) {
        let (args, effects) = (call.args(), &function.effects);
        if effects.submits.is_some() {
            facts.code = self.code.and_then(|kernels| kernels.code(&call.noted_kernel()?.object));
            facts.accesses = Access::all_of(call, function, &self.kernels, facts.code.map(|code| &code.kernel));
            if let Some(graph) = self.graph(args.value(&effects.runs)) {
                facts.accesses.extend(graph.accesses.iter().map(|(_, access)| *access));
            }
        }
        match (&effects.queue, &effects.waits) {
            _ if call.failed() => {}
            (Some(queue), _) => self.submit(&args, args.word(queue.offset), facts),
            (_, Some(waits)) if effects.frees.is_none() => facts.waited = self.behind(&args, waits),
            _ if effects.graph.is_some() => facts.node = self.next_node(&args),
            _ => {}
        }
    }

    /// A queue that waits for an event of a capture becomes part of it, until that ends.
    fn join_capture(&mut self, queue: u64, event: u64) {
        if !self.captures.is_empty()
            && let Some(&State::Captured(origin)) = self.objects.get(event).map(|event| &event.state)
            && self.captures.contains_key(&origin)
        {
            self.captures.entry(queue).or_insert(origin);
        }
    }

    fn submit(&mut self, args: &Args, handle: u64, facts: &mut Facts) {
        let effects = &args.function.effects;
        let is_barrier = effects.action == Some(Action::Barrier);
        let is_marker = is_barrier || effects.action == Some(Action::Marker);
        let mut listed = 0;
        if let Some(list) = &effects.after {
            args.values(list, |event| {
                listed += 1;
                self.join_capture(handle, event);
            });
            facts.after = self.behind(args, list);
        }
        facts.captured_by = self.captures.get(&handle).copied();
        if facts.captured_by.is_some() {
            return;
        }
        let is_own = |queue: &Object| !queue.is_shared && matches!(queue.state, State::Queue(_));
        facts.is_followed = self.sight.order && self.objects.live(handle).is_some_and(is_own);
        let mut queue = std::mem::take(self.queue(handle));
        facts.after.join(if is_marker && listed == 0 { &queue.all } else { &queue.gate });
        (facts.task, facts.signal) = match is_marker {
            true => (None, facts.after.clone()),
            false => {
                let (task, frontier) = self.order.submit(&facts.after);
                (Some(task), frontier)
            }
        };
        queue.all.join(&facts.signal);
        if queue.in_order || is_barrier {
            queue.gate = facts.signal.clone();
        }
        if args.value(&effects.blocking) > Some(0) {
            facts.waited = facts.signal.clone();
        }
        *self.queue(handle) = queue;
        if !facts.is_followed {
            self.unknowns.unfollowed += u64::from(self.sight.order);
            // The program may learn at any time that this work, and so all before it, has ended.
            self.order.take_as_awaited(&facts.after);
            self.order.take_as_awaited(&facts.signal);
        }
    }

    fn next_node(&mut self, args: &Args) -> Option<(u64, Vec<u64>)> {
        let effects = &args.function.effects;
        let (graph, mut after) = (self.graph(args.value(&effects.graph))?, Vec::new());
        match &effects.after_nodes {
            Some(list) if !graph.in_order => args.values(list, |point| after.extend(graph.sync_points.get(&point))),
            _ => after.extend(Some(graph.nodes).filter(|&last| last > 0)),
        }
        after.sort_unstable();
        after.dedup();
        Some((graph.nodes + 1, after))
    }

    /// For a call that has not failed, once every analysis has seen what was known before it.
    pub(crate) fn apply_work(&mut self, call: &CallView, facts: &Facts<'a>) {
        let (args, function) = (call.args(), call.declaration());
        let effects = &function.effects;
        // A struct may hold a pointer that this launch has no use for.
        for access in facts.accesses.iter().filter(|access| !matches!(access.through, Through::Member(..))) {
            let Place::Address(address) = access.place else { continue };
            if self.memory.last_seen(address).is_none_or(|allocation| address - allocation.start > allocation.size) {
                let unknowns = &mut self.unknowns;
                *(if access.mode == Mode::Any {
                    &mut unknowns.foreign_pointers
                } else {
                    &mut unknowns.foreign_copies
                }) += 1;
            }
            facts.task.inspect(|&task| self.memory.give(address, task, facts.mark, &self.order));
        }
        if call.end.is_none() {
            // A wait that has not returned proves nothing, but the program has asked for it.
            return self.order.take_as_awaited(&facts.waited);
        }
        if let Some(poll) = effects.polls.as_ref().filter(|poll| says_ended(&args, poll)) {
            self.order.end(&self.behind(&args, &poll.at));
        }
        match (function.kind_of(effects.waits.as_ref()), effects.action) {
            // The model does not tell devices apart, so it errs towards work that has ended.
            (Some("device"), _) => self.order.end_all(),
            (_, Some(Action::BeginCapture)) => _ = self.captures.insert(args.word(0), args.word(0)),
            (_, Some(Action::EndCapture)) => self.captures.retain(|_, origin| *origin != args.word(0)),
            // The program's own function may tell any of its threads that the work before it has ended.
            _ if function.calls_back() => self.order.take_as_ended(&facts.after),
            (_, Some(Action::Update)) => self.update(&args),
            _ => _ = facts.node.as_ref().map(|(node, _)| self.append(&args, *node, facts)),
        }
    }

    fn append(&mut self, args: &Args, node: u64, facts: &Facts<'a>) -> Option<()> {
        // What is wrong with its memory now was there to be seen at this call.
        let is_sound = |access: &&Access| !matches!(access.place, Place::Address(at) if self.memory.live(at).is_none());
        let of_node = |access: &Access<'a>| (node, Access { node: Some(facts.mark.id), len: Some(0), ..*access });
        let accesses: Vec<_> = facts.accesses.iter().filter(is_sound).map(of_node).collect();
        let handle = args.value(&args.function.effects.graph)?;
        args.visit_outputs(&mut |leaf: Leaf| match leaf {
            Leaf::Handle(kind, command) if kind.name == "command_buffer_command" => {
                self.commands.insert(command, (handle, node));
            }
            _ => {}
        });
        let graph = self.graph(Some(handle))?;
        graph.nodes = node;
        graph.accesses.extend(accesses);
        graph.sync_points.extend(args.value(&args.function.effects.node).map(|point| (point, node)));
        Some(())
    }

    /// The graph and the number of the node that a command's handle stands for.
    pub fn node_of(&self, command: u64) -> Option<(u64, u64)> {
        self.commands.get(&command).copied()
    }

    fn update(&mut self, args: &Args) {
        for setting in args.settings() {
            let Some((handle, node)) = self.node_of(setting.command) else { continue };
            let Some(graph) = self.graph(Some(handle)) else { continue };
            graph.is_updated = true;
            graph.accesses.retain(|(of, access)| {
                *of != node || !matches!(access.through, Through::Member(index, _) if index == setting.index)
            });
            let through = Through::Argument(setting.index);
            let Some(at) = graph.accesses.iter().position(|(of, access)| *of == node && access.through == through)
            else {
                continue;
            };
            match setting.value {
                KernelArg::Pointer(address) if address != 0 => graph.accesses[at].1.place = Place::Address(address),
                KernelArg::Buffer(handle) => graph.accesses[at].1.place = Place::Buffer { handle, offset: 0 },
                _ => _ = graph.accesses.remove(at),
            }
        }
    }
}
