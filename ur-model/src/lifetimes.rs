//! How calls make, retain, release and free things.

use crate::adapters::FreeWaits;
use crate::facts::Facts;
use crate::mark::{Context, Mark};
use crate::memory::Allocation;
use crate::objects::{Buffer, Constants, Graph, Object, Queue, State};
use crate::state::Known;
use std::rc::Rc;
use ur_abi::{Action, Function, Meaning, Ref, Space, Type};
use ur_trace::args::{Args, Leaf};
use ur_trace::timeline::{CallView, ObjectName};

/// The kinds of object whose every reference is taken and given back by a call.
const COUNTED: [&str; 10] =
    ["context", "queue", "event", "mem", "sampler", "program", "kernel", "usm_pool", "physical_mem", "command_buffer"];

impl<'a> Known<'a> {
    /// Finds the objects among a call's inputs.
    pub(crate) fn read_inputs(&self, args: &Args, facts: &mut Facts) {
        args.input_handles(|kind, handle| {
            if let Some(object) = self.objects.get(handle).filter(|object| object.kind_index == kind.index) {
                facts.inputs.push(handle);
                facts.context = facts.context.or(object.context.filter(|_| object.references > 0));
            }
        });
    }

    /// Those of the programs that a call takes.
    fn constants(&self, args: &Args) -> Constants {
        let mut all = Constants::default();
        args.input_handles(|_, handle| {
            if let Some(State::Code(more)) = self.objects.last_seen(handle).map(|object| &object.state) {
                Rc::make_mut(&mut all).extend(more.iter().map(|(id, value)| (*id, value.clone())));
            }
        });
        all
    }

    fn first_state(&self, args: &Args, kind: &str, facts: &Facts) -> State<'a> {
        match kind {
            "event" => facts.captured_by.map_or_else(|| State::Event(facts.signal.clone()), State::Captured),
            "program" | "kernel" => State::Code(self.constants(args)),
            "command_buffer" => {
                State::Graph(Graph { in_order: args.meant(Meaning::InOrder) > Some(0), ..Graph::default() }.into())
            }
            "queue" => {
                let flag = args.schema.value("UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE").unwrap_or(0);
                let in_order = args.meant(Meaning::QueueFlags).unwrap_or(0) & u64::from(flag) == 0;
                State::Queue(Queue { in_order, ..Queue::default() }.into())
            }
            _ => State::Plain,
        }
    }

    fn buffer(&self, args: &Args, number: u32, made: Mark) -> Option<Buffer> {
        if args.function.effects.action == Some(Action::Partition) {
            let State::Buffer(whole) = &self.objects.get(args.word(0))?.state else { return None };
            return Some(Buffer { address: whole.address.checked_add(args.meant(Meaning::RegionOrigin)?)?, ..**whole });
        }
        let size = args.allocated_bytes().filter(|_| args.function.effects.space == Some(Space::Buffer))?;
        let filling = ["UR_MEM_FLAG_USE_HOST_POINTER", "UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER"];
        let lacks = |flags: u64| {
            filling.iter().filter_map(|name| args.schema.value(name)).all(|flag| flags & u64::from(flag) == 0)
        };
        // No device's addresses start with the bits 10, and no buffer has 2⁴⁰ bytes.
        let start = 1 << 63 | (u64::from(number) % (1 << 22)) << 40;
        Some(Buffer {
            address: start,
            start,
            size,
            number,
            made,
            is_blank: args.meant(Meaning::BufferFlags).is_some_and(lacks),
        })
    }

    /// Finds what a call that succeeded has made or looked up.
    pub(crate) fn read_outputs(&mut self, call: &CallView, function: &'a Function, facts: &mut Facts<'a>) {
        let (args, effects) = (call.args(), &function.effects);
        for param in [&effects.creates, &effects.signals].into_iter().flatten() {
            let kind = function.params[param.index].ty.handle().filter(|kind| COUNTED.contains(&&*kind.name));
            let Some(kind) = kind else { continue };
            args.values(param, |handle| {
                let object = self.made(call, kind, handle, facts);
                facts.objects.push((handle, object));
                let queue = args.value(&effects.queue).filter(|_| kind.name == "event");
                if let Some(queue) = queue.and_then(|queue| self.objects.live(queue)) {
                    self.queue_ends.add_event(call, handle, queue.made.id);
                }
            });
        }
        let is_plain =
            |ty: &Type| matches!(ty, Type::Bool | Type::U32 | Type::U64 | Type::Enum(_) | Type::Flags(_) | Type::Text);
        let has_no_handle = |ty: &Type| if let Type::Array { of, .. } = ty { is_plain(of) } else { is_plain(ty) };
        if function.is_query() && !args.asked().and_then(|query| query.ty.as_ref()).is_some_and(has_no_handle) {
            args.visit_outputs(&mut |leaf: Leaf| {
                if let Leaf::Handle(_, handle) = leaf {
                    facts.found.push(handle);
                }
            });
        }
        let space = effects.space.filter(|&space| space.is_usm() || space == Space::Borrowed);
        if let Some((space, start)) = space.zip(args.value(&effects.allocates)) {
            facts.allocation = Some(Allocation {
                start,
                size: args.allocated_bytes().unwrap_or(0),
                space,
                // A query may be made any number of times.
                ordinal: if function.is_query() { 0 } else { self.next_ordinal(call.tid, "alloc") },
                context: facts.context.filter(|_| space.is_usm()),
                made: facts.mark,
                freed: None,
                users: Vec::new(),
            });
        }
    }

    fn made(&mut self, call: &CallView, kind: &'a Ref, handle: u64, facts: &Facts) -> Object<'a> {
        let (args, name) = (call.args(), call.object(kind, handle, true));
        let effects = &args.function.effects;
        let is_shared = effects.action == Some(Action::Wrap);
        let noted = name.noted.and_then(|_| self.process.noted(handle, call.end.unwrap_or(call.start)));
        // Two contexts that wrap native ones may be the same.
        let own = (!is_shared).then_some(Context { made_by: call.id, number: name.number.unwrap_or(0) });
        let size = match effects.action {
            Some(Action::Partition) => args.meant(Meaning::RegionSize),
            _ if effects.allocates.is_some() && effects.submits.is_none() => args.allocated_bytes(),
            _ => None,
        };
        let buffer =
            name.number.filter(|_| kind.name == "mem").and_then(|number| self.buffer(&args, number, facts.mark));
        Object {
            kind: &kind.name,
            kind_index: kind.index,
            name: ObjectName { kind: &kind.name, handle, number: name.number, noted },
            ordinal: self.next_ordinal(call.tid, &kind.name),
            made: facts.mark,
            last_retain: None,
            last_release: None,
            references: 1,
            context: if kind.name == "context" { own } else { facts.context },
            size,
            is_shared,
            state: buffer.map_or_else(|| self.first_state(&args, &kind.name, facts), |area| State::Buffer(area.into())),
        }
    }

    /// For a call that has not failed, once every analysis has seen what was known before it.
    pub(crate) fn apply_lifetimes(&mut self, call: &CallView, facts: &Facts) {
        let (args, function) = (call.args(), call.declaration());
        let effects = &function.effects;
        if let Some(object) = args.value(&effects.retains).and_then(|handle| self.objects.live_mut(handle)) {
            (object.references, object.last_retain) = (object.references + 1, Some(facts.mark));
        }
        if let Some(handle) = args.value(&effects.releases)
            && let Some(object) = self.objects.live_mut(handle)
        {
            (object.references, object.last_release) = (object.references - 1, Some(facts.mark));
            let waited = match (object.references == 0).then(|| std::mem::take(&mut object.state)) {
                Some(State::Queue(queue)) => self.queue_ends.release_queue(call, object.made.id, queue.all),
                Some(_) => self.queue_ends.release_event(handle),
                None => None,
            };
            waited.inspect(|work| self.order.take_as_ended(work));
        }
        if let Some(param) = &effects.exposes {
            // From now on the program can wait without our seeing it.
            self.order.take_as_awaited(&self.behind(&args, param));
            self.objects.live_mut(args.word(param.offset)).into_iter().for_each(|object| object.is_shared = true);
        }
        if let Some(start) = args.value(&effects.frees).filter(|_| effects.space != Some(Space::Image)) {
            let waits = FreeWaits::of(call) != FreeWaits::No;
            let users = self.memory.live(start).into_iter().filter(|_| waits).flat_map(|allocation| &allocation.users);
            users.for_each(|&(task, _)| self.order.take_as_ended(&task.into()));
            self.memory.free(start, function.frees(), facts.mark);
        }
        if effects.action == Some(Action::Specialize) {
            self.specialize(&args);
        }
    }

    fn specialize(&mut self, args: &Args) {
        let Some(State::Code(constants)) = self.objects.last_seen_mut(args.word(0)).map(|object| &mut object.state)
        else {
            return;
        };
        // Each constant is its id, its size and its bytes.
        let mut numbers = [0; 2];
        args.visit(&mut |leaf: Leaf| match leaf {
            Leaf::Unsigned(number) => numbers = [numbers[1], number],
            Leaf::Bytes(bytes) => _ = Rc::make_mut(constants).insert(numbers[0], bytes.to_vec()),
            _ => {}
        });
    }
}
