//! Takes the calls to one function through the capture.

use super::allocations::Allocator;
use super::requests::{Reader, Requests};
use super::{roles::Role, state::CaptureState, transfers};
use crate::capture::call::LiveCall;
use crate::config::Data;
use crate::observe::{objects::ObjectTable, sync::Waits};
use crate::sys::{per_process::PerProcess, shield::guarded};
use crate::ur::inputs;
use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use ur_abi::{Function, Meaning, Schema, Work};
use ur_host::foreign::load;
use ur_trace::format::capture::Launch;

/// Makes the call, and waits for its work.
type Next<'a> = &'a mut dyn FnMut(&mut LiveCall) -> u32;

/// What the observers of all functions share.
#[derive(Clone, Copy)]
pub struct Lent {
    pub state: &'static PerProcess<Mutex<CaptureState>>,
    pub objects: &'static PerProcess<ObjectTable>,
    pub waits: &'static Waits,
    pub settings: &'static Data,
}

#[derive(Clone)]
pub struct DataObserver {
    lent: Lent,
    function: &'static Function,
    role: Role,
}

thread_local! {
    /// A signal handler or a callback that calls UR now would wait for ever for the lock.
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

struct Turn(MutexGuard<'static, CaptureState>);

impl Drop for Turn {
    fn drop(&mut self) {
        HAS_TURN.set(false);
    }
}

impl DataObserver {
    pub fn of(schema: &Schema, function: &'static Function, lent: Lent) -> Option<Self> {
        let role = Role::of(schema, function).filter(|_| schema.obstacle_to_capture().is_none())?;
        Some(Self { lent, function, role })
    }

    /// A pause leaves launches out. Memory and programs are still followed, for the launches after it.
    pub fn is_kept_in_pause(&self) -> bool {
        !matches!(self.role, Role::Launches(_) | Role::Transfers(_))
    }

    fn turn(&self) -> Option<Turn> {
        (!HAS_TURN.replace(true)).then_some(())?;
        let mut turn = Turn(self.lent.state.get().lock().unwrap_or_else(PoisonError::into_inner));
        turn.0.sink.start(self.lent.settings);
        Some(turn)
    }

    fn handle(&self, head: &[u64], kind: &str) -> Option<u64> {
        self.function.handle(kind).map(|param| head[param.offset])
    }

    #[inline(never)]
    pub fn around(&self, call: &mut LiveCall, next: Next) -> u32 {
        match &self.role {
            Role::Allocates(allocator) => self.allocate(allocator, call, next),
            Role::Launches(reader) => self.launch(reader, call, next),
            Role::Transfers(reader) => self.transfer(reader, call, next),
            Role::Asks(inquiry) if !inquiry.is_about_extent(call.head) => next(call),
            // The address or handle may be reused as soon as the adapter has it back.
            &Role::Frees(word) => self.free(word, call, next),
            &Role::Counts(word, change) => {
                let (turn, result) = (guarded(|| self.turn()).flatten(), next(call));
                guarded(|| {
                    turn.filter(|_| result == 0)
                        .map(|mut turn| turn.0.memories.count_reference(call.head[word], change))
                });
                result
            }
            _ => {
                let result = next(call);
                if result == 0 {
                    // SAFETY: the call is to this observer's function, and has succeeded.
                    guarded(|| unsafe { self.follow_up(&mut self.turn()?.0, call.head) });
                }
                result
            }
        }
    }

    /// After a call that succeeded.
    unsafe fn follow_up(&self, state: &mut CaptureState, head: &[u64]) -> Option<()> {
        let function = self.function;
        let made = function
            .effects
            .creates
            .as_ref()
            .filter(|param| head[param.offset] != 0)
            // SAFETY: the adapter has just written the handle there.
            .map(|param| unsafe { load::<u64>(head[param.offset]) });
        match &self.role {
            Role::Asks(inquiry) => {
                let guarded = |address| state.memories.around(address).filter(|tracked| tracked.shift > 0);
                // SAFETY: the adapter has just written its answer where these arguments say.
                unsafe {
                    inquiry.correct(head, |address| guarded(address).map(|own| [own.memory.address, own.memory.size]))
                }
            }
            Role::Partitions => {
                let [offset, size] =
                    // SAFETY: the adapter has just read this region.
                    [Meaning::RegionOrigin, Meaning::RegionSize].map(|meaning| unsafe { inputs::meant(function, head, meaning) });
                state.memories.partition(self.handle(head, "mem")?, made?, offset?, size?);
            }
            Role::MakesOtherMemory => _ = state.memories.buffers.remove(&made?),
            Role::MakesContext => state.memories.remove_context(made?),
            Role::MakesQueue => _ = state.contexts.insert(made?, self.handle(head, "context")?),
            Role::MakesGraph if function.kind_of(function.effects.creates.as_ref()) == Some("command_buffer") => {
                state.graphs.insert(made?, Requests::default());
            }
            Role::MakesGraph => _ = state.graphs.remove(&made?),
            // SAFETY: the kernel has just been made from these arguments.
            Role::MakesKernel => unsafe {
                state.programs.add_kernel(
                    state.sink.writer.as_mut()?,
                    function,
                    head,
                    made?,
                    &self.lent.objects.get().programs.cache,
                )
            },
            // SAFETY: as for the caller.
            Role::ChangesProgram => unsafe { state.programs.change(state.sink.writer.as_mut()?, function, head, made) },
            Role::SpecializesKernel => {
                let kernel = state.programs.kernels.get_mut(&self.handle(head, "kernel")?)?;
                kernel.lacks = Some("its constants were set on the kernel, and not on its program");
            }
            // SAFETY: as for the caller.
            Role::SetsArgument(reader) => unsafe { reader.set_arguments(head, &mut state.programs) }?,
            Role::Appends(reader) => {
                let graph = state.graphs.get_mut(&head[function.effects.graph.as_ref()?.offset])?;
                // SAFETY: as for the caller.
                unsafe { reader.add(head, &mut state.programs, &self.padding(head), graph) };
            }
            Role::UpdatesGraph => {
                // Older releases name only the node.
                let updated = self.handle(head, "command_buffer");
                let graphs = state.graphs.iter_mut().filter(|(handle, _)| updated.is_none_or(|own| own == **handle));
                graphs.for_each(|(_, graph)| graph.lacks = Some("the graph was updated after it was made"));
            }
            _ => {}
        }
        state.sink.flush()
    }

    fn padding(&self, head: &[u64]) -> Vec<ur_trace::format::notes::Padding> {
        self.handle(head, "kernel")
            .and_then(|handle| self.lent.objects.get().get(handle))
            .map(|kernel| kernel.padding)
            .unwrap_or_default()
    }

    fn allocate(&self, allocator: &Allocator, call: &mut LiveCall, next: Next) -> u32 {
        if guarded(|| self.turn().is_some_and(|turn| turn.0.sink.is_on())) != Some(true) {
            return next(call);
        }
        // SAFETY: the call is to this observer's function, and is in progress.
        let widened = allocator.guarded_size.zip(guarded(|| unsafe { allocator.widened(call.head) }).flatten());
        let shift = widened.and_then(|(word, (shift, size))| {
            let asked = std::mem::replace(&mut call.head[word], size);
            let result = next(call);
            call.head[word] = asked;
            (result == 0).then_some(shift)
        });
        // The program's own size may still fit, and if not, its own error is the one to give.
        let result = if shift.is_some() { 0 } else { next(call) };
        guarded(|| {
            let (state, head) = (&mut *self.turn().filter(|_| result == 0)?.0, &*call.head);
            let context =
                self.handle(head, "context").or_else(|| state.contexts.get(&self.handle(head, "queue")?).copied())?;
            let device = self
                .handle(head, "device")
                .filter(|&handle| handle != 0)
                .or_else(|| self.lent.objects.get().get(context)?.device);
            // SAFETY: the allocation has just succeeded, so its outputs are set.
            unsafe {
                allocator.add(
                    &mut state.memories,
                    head,
                    call.origin,
                    shift.unwrap_or(0),
                    [context, device.unwrap_or(0)],
                )
            }
        });
        result
    }

    fn free(&self, word: usize, call: &mut LiveCall, next: Next) -> u32 {
        let (address, Some(mut turn)) = (call.head[word], guarded(|| self.turn()).flatten()) else { return next(call) };
        // To end the registration of USM for copies frees nothing.
        let freed = turn
            .0
            .memories
            .around(address)
            .filter(|found| found.memory.address == address && (self.function.frees() || !found.memory.space.is_usm()))
            .map(|found| (found.memory.id, found.shift));
        call.head[word] -= freed.map_or(0, |(_, shift)| shift);
        let result = next(call);
        call.head[word] = address;
        guarded(|| freed.filter(|_| result == 0).map(|(id, _)| turn.0.memories.remove(id)));
        result
    }

    /// Waits for what the call's work must wait for, and only then takes the turn, which that work may need. `None` if
    /// nothing is to be captured, as when the queue only records the work into a graph.
    unsafe fn turn_for_work(&self, head: &[u64]) -> Option<Turn> {
        let effects = &self.function.effects;
        self.turn()?.0.sink.is_on().then_some(())?;
        if let Some(queue) = &effects.queue {
            Some(head[queue.offset])
                .filter(|&queue| queue != 0)
                // SAFETY: the call in progress keeps its queue alive.
                .and_then(|queue| unsafe { self.lent.waits.finish(queue) })?;
        }
        let events = effects
            .after
            .as_ref()
            // SAFETY: as for the caller.
            .map(|param| unsafe { inputs::handles(self.function, &self.function.params[param.index], head) });
        if let Some(events) = events.filter(|events| !events.is_empty() && !events.contains(&0)) {
            let arguments = [events.len() as u64, transfers::at(events.as_ptr())];
            // SAFETY: the call in progress keeps its events alive.
            _ = crate::sys::own_work::outside(|| unsafe { transfers::call("urEventWait", &arguments) });
        }
        self.turn()
    }

    fn transfer(&self, reader: &Reader, call: &mut LiveCall, next: Next) -> u32 {
        // SAFETY: the call is to this observer's function, and is in progress.
        let (turn, result) = (guarded(|| unsafe { self.turn_for_work(call.head) }).flatten(), next(call));
        guarded(|| {
            let (sides, size) = reader.sides(call.head).filter(|_| result == 0)?;
            match self.function.work() {
                // SAFETY: the adapter has just read this pattern.
                Some(Work::Fill) => turn?.0.filled(call.origin, sides[1], size, &unsafe { reader.pattern(call.head) }),
                _ => turn?.0.copied(call.origin, sides, size, !self.lent.settings.is_selective()),
            }
        });
        result
    }

    fn launch(&self, reader: &Reader, call: &mut LiveCall, next: Next) -> u32 {
        let (Lent { objects, waits, settings, .. }, effects) = (self.lent, &self.function.effects);
        let queue = effects.queue.as_ref().map_or(0, |param| call.head[param.offset]);
        // SAFETY: the call is to this observer's function, and is in progress.
        let begun = guarded(|| unsafe {
            let (mut turn, head) = (self.turn_for_work(call.head)?, &*call.head);
            let (state, is_graph, mut requests) =
                (&mut *turn.0, self.function.work() == Some(Work::Graph), Requests::default());
            match state.graphs.get(&head[effects.runs.as_ref()?.offset]) {
                _ if !is_graph => reader.add(head, &mut state.programs, &self.padding(head), &mut requests),
                Some(graph) => requests = graph.clone(),
                None => requests.lacks = Some("it is a native graph, whose nodes the driver has recorded"),
            }
            let launch = Launch { origin: call.origin, is_graph, ..Launch::default() };
            let is_chosen = state.choose(&requests, settings);
            let begun = is_chosen.then(|| state.begin(launch, &requests, queue, objects.get(), settings)).flatten();
            Some((turn, begun))
        });
        let result = next(call);
        if let Some((mut turn, Some(begun))) = begun.flatten() {
            // SAFETY: the launch's queue and memory stay alive while the turn is held.
            guarded(|| unsafe { turn.0.end(begun, if result == 0 { waits.error(queue) } else { result }) });
        }
        result
    }
}
