//! What each of UR's functions means for the watching.

use super::allocations::Allocation;
use super::areas::Means;
use super::budget::CLOSING;
use super::calls::IS_NEEDED;
use super::record::Moment;
use super::state::{self, Watch};
use super::{arguments, obstacles, overlap, submission::Submission};
use crate::capture::call::LiveCall;
use crate::observe::inquiry::Inquiry;
use crate::sys::shield::guarded;
use crate::ur::{inputs, release::ReleaseInUse};
use std::sync::atomic::Ordering::Relaxed;
use ur_abi::{Action, Function, Meaning, Ref, Schema, Space};
use ur_adapters::Captures;
use ur_host::foreign::load;
use ur_trace::{args::Leaf, format::watch::Unwatched};

static CAPTURES: Captures = Captures::new();

/// The numbers are words of the head.
#[derive(Clone)]
enum Role {
    Submits {
        queue: usize,
    },
    Appends {
        graph: usize,
    },
    SetsArgument,
    Waits(Ref),
    /// A query, with the answer that says that work has ended. With none, any but zero does.
    Polls {
        subject: usize,
        query: usize,
        answer: usize,
        wanted: u32,
        ended: Option<u32>,
        running: Option<u32>,
    },
    Exposes(usize),
    ReleasesQueue(usize),
    Captures {
        queue: usize,
        begins: bool,
    },
    Creates(Ref),
    DescribesMemory(Inquiry),
    None,
}

#[derive(Clone)]
pub struct WatchObserver {
    function: &'static Function,
    role: Role,
    /// `--data` shows its captures the size that the adapter is asked for.
    may_pad: bool,
}

type Next<'a> = &'a mut dyn FnMut(&mut LiveCall) -> u32;

impl Role {
    fn of(schema: &Schema, function: &Function) -> Option<Self> {
        let effects = &function.effects;
        let word = |param: &Option<Ref>| param.as_ref().map(|param| param.offset);
        Some(match effects.action {
            Some(Action::SetArgument) => Self::SetsArgument,
            Some(action @ (Action::BeginCapture | Action::EndCapture)) => {
                Self::Captures { queue: function.handle("queue")?.offset, begins: action == Action::BeginCapture }
            }
            _ if effects.queue.is_some() => Self::Submits { queue: word(&effects.queue)? },
            _ if effects.graph.is_some() => Self::Appends { graph: word(&effects.graph)? },
            _ if effects.waits.is_some() && effects.frees.is_none() => Self::Waits(effects.waits.clone()?),
            _ if effects.exposes.is_some() => Self::Exposes(word(&effects.exposes)?),
            _ if function.kind_of(effects.releases.as_ref()) == Some("queue") => {
                Self::ReleasesQueue(word(&effects.releases)?)
            }
            _ if effects.creates.is_some() => Self::Creates(effects.creates.clone()?),
            _ => match effects.polls.as_ref().zip(function.question()) {
                Some((poll, question)) => Self::Polls {
                    subject: poll.at.offset,
                    query: question.query.offset,
                    answer: question.answer.offset,
                    wanted: schema.value(&poll.query)?,
                    ended: poll.answer.as_ref().and_then(|answer| schema.value(answer)),
                    running: poll.answer.as_ref().and(schema.value("UR_EVENT_STATUS_RUNNING")),
                },
                None => Self::DescribesMemory(Inquiry::of(schema, function)?),
            },
        })
    }
}

impl WatchObserver {
    /// Every function has one, since no thread may be stepped inside UR.
    pub fn of(schema: &Schema, function: &'static Function, may_pad: bool) -> Self {
        Self { function, role: Role::of(schema, function).unwrap_or(Role::None), may_pad }
    }

    /// After the entry is recorded. `next` makes the call.
    pub fn around(&self, call: &mut LiveCall, next: Next) -> u32 {
        let effects = &self.function.effects;
        let next: Next = &mut |call| match (arguments::usm_of(self.function), &effects.frees) {
            (Some(space), _) => self.allocate(call, space, next),
            (_, Some(address)) if self.function.frees() => free(call, address.offset, next),
            _ => next(call),
        };
        // What the host has done lies before the call.
        let before = || Moment { ticks: call.origin.ticks.saturating_sub(1), ..Moment::now() };
        match self.role {
            Role::Submits { queue } => {
                let (queue, before) = (call.head[queue], before());
                return self.submit(call, queue, before, next);
            }
            Role::Waits(_) | Role::Polls { .. } if IS_NEEDED.load(Relaxed) => {
                guarded(|| state::in_call(before(), |watch| watch.areas.compare()));
            }
            Role::ReleasesQueue(queue) => _ = guarded(|| release_queue(call.head[queue])),
            _ => {}
        }
        let result = next(call);
        if result == 0 && !matches!(self.role, Role::None) {
            // SAFETY: the call has succeeded.
            guarded(|| unsafe { self.succeeded(call) });
        }
        result
    }

    fn submit(&self, call: &mut LiveCall, queue: u64, before: Moment, next: Next) -> u32 {
        let begin = || {
            // SAFETY: the call is in progress.
            unsafe {
                let runs = !CAPTURES.includes(queue, ReleaseInUse::entry_point(Captures::QUESTION));
                let is_followed = |watch: &Watch| runs && call.is_recorded && watch.pending.follows(queue);
                (
                    runs,
                    state::in_call(before, |watch| {
                        Submission::begin(watch, self.function, call.head, is_followed(watch))
                    }),
                )
            }
        };
        let (begun, result) = (guarded(begin), next(call));
        if let Some((runs, submission)) = begun {
            let queue = (runs && result == 0).then_some(queue);
            // SAFETY: there is a queue only if the call has succeeded.
            let end = || guarded(|| unsafe { submission.end(self.function, call.head, queue, call.origin.source) });
            crate::capture::own_time::between_calls(end);
        }
        result
    }

    fn allocate(&self, call: &mut LiveCall, space: Space, next: Next) -> u32 {
        let effects = &self.function.effects;
        let Some((word, output)) =
            effects.size.as_ref().zip(effects.allocates.as_ref()).map(|(size, output)| (size.offset, output.offset))
        else {
            return next(call);
        };
        let (size, place) = (call.head[word], call.head[output] as *mut u64);
        let can_pad = self.may_pad && space != Space::Device && effects.rows.is_none() && effects.queue.is_none();
        let padding = || {
            // SAFETY: the call is in progress.
            let alignment = unsafe { inputs::meant(self.function, call.head, Meaning::Alignment) }.unwrap_or(0);
            state::quietly(|watch| watch.allocations.padding(size, alignment, !obstacles::has_gpu()))
        };
        let mut padding = can_pad.then(|| guarded(padding)).flatten().flatten();
        call.head[word] = padding.map_or(size, |padding| padding.size);
        let mut result = next(call);
        call.head[word] = size;
        if result != 0 && padding.take().is_some() {
            result = next(call);
        }
        // SAFETY: the adapter has written the address there.
        if let Some(start) =
            (result == 0 && !place.is_null()).then(|| unsafe { place.read_unaligned() }).filter(|&start| start != 0)
        {
            let bytes = start
                ..start.saturating_add(
                    size.saturating_mul(effects.rows.as_ref().map_or(1, |rows| call.head[rows.offset])),
                );
            guarded(|| {
                let plain = Allocation { bytes, space, padded: None, is_with_mpi: false };
                let made = padding.map_or(plain, |padding| padding.apply(start, size, space));
                // SAFETY: as above.
                unsafe { place.write_unaligned(made.bytes.start) };
                IS_NEEDED.fetch_or(space != Space::Device, Relaxed);
                state::quietly(|watch| watch.allocations.add(made));
            });
        }
        result
    }

    /// # Safety
    /// The call has just succeeded.
    unsafe fn succeeded(&self, call: &mut LiveCall) {
        let (function, head, now) = (self.function, &*call.head, Moment::now());
        // SAFETY: as for the caller. An answer has at least a byte, and a status four.
        unsafe {
            match &self.role {
                Role::SetsArgument => state::quietly(|watch| _ = watch.arguments.set(function, head)),
                &Role::Appends { graph } => state::quietly(|watch| {
                    let given = watch.arguments.given(function, head);
                    watch.arguments.append(head[graph], given);
                }),
                Role::Waits(param) => {
                    let handles = inputs::handles(function, &function.params[param.index], head);
                    let is_device = function.kind_of(Some(param)) == Some("device");
                    let behind = |watch: &mut Watch| match is_device {
                        true => watch.pending.all(),
                        false => handles.iter().flat_map(|&handle| watch.pending.behind(handle)).collect(),
                    };
                    end_wait(call, state::quietly(behind), &handles);
                }
                &Role::Polls { subject, query, answer, wanted, ended, running } => {
                    let says_ended = || {
                        ended.map_or_else(
                            || load::<u8>(head[answer]) != 0,
                            |ended| load::<u32>(head[answer]) == u64::from(ended),
                        )
                    };
                    if head[query] as u32 != wanted || head[answer] == 0 || !says_ended() {
                        return;
                    }
                    match running.filter(|_| overlap::denies_end(head[subject])) {
                        Some(running) => (head[answer] as *mut u32).write_unaligned(running),
                        None => state::in_call(now, |watch| watch.end(watch.pending.behind(head[subject]), None)),
                    }
                }
                &Role::Exposes(object) => {
                    let gives_work = matches!(
                        function.kind_of(function.effects.exposes.as_ref()),
                        Some("context" | "queue" | "mem")
                    );
                    if gives_work {
                        obstacles::see_native_handle();
                    }
                    state::in_call(now, |watch| {
                        // The program can wait unseen from now on, so the reader takes that work to have ended.
                        watch.end(watch.pending.behind(head[object]), Some(Unwatched::NativeCode));
                        watch.pending.forget_queue(head[object]);
                        if gives_work && obstacles::has_gpu() {
                            watch.areas.open_all();
                            watch.areas.release_keys(&(0..u64::MAX));
                            let means = Means { obstacle: Some(Unwatched::NativeCode), prefers_keys: false };
                            watch.areas.close_all(means, means.obstacle);
                            watch.areas.cover(None);
                        }
                    });
                }
                &Role::Captures { queue, begins } => CAPTURES.set(head[queue], begins),
                Role::Creates(output) => {
                    let made = inputs::handles(function, &function.params[output.index], head);
                    made.into_iter().for_each(|handle| self.created(head, output, handle));
                }
                Role::DescribesMemory(inquiry) => inquiry.correct(head, |address| {
                    let padded = |watch: &mut Watch| {
                        watch.allocations.holding(address).filter(|own| own.padded.is_some()).cloned()
                    };
                    state::quietly(padded).map(|own| [own.bytes.start, own.bytes.end - own.bytes.start])
                }),
                Role::Submits { .. } | Role::ReleasesQueue(_) | Role::None => {}
            }
        }
    }

    /// # Safety
    /// The call has just made this object.
    unsafe fn created(&self, head: &[u64], output: &Ref, handle: u64) {
        let (function, action) = (self.function, self.function.effects.action);
        // SAFETY: as for the caller.
        let has_flag = |meaning, name| unsafe {
            let flag = ReleaseInUse::get().and_then(|in_use| in_use.schema.value(name)).unwrap_or(0);
            inputs::meant(function, head, meaning).unwrap_or(0) & u64::from(flag) != 0
        };
        state::quietly(|watch| watch.arguments.forget(handle));
        let kind = function.kind_of(Some(output));
        if action == Some(Action::Wrap) && matches!(kind, Some("context" | "queue" | "mem")) {
            obstacles::see_native_handle();
        }
        match kind {
            Some("queue") => {
                // SAFETY: the call has just used the device.
                function.handle("device").inspect(|device| unsafe { obstacles::see_device(head[device.offset]) });
                let is_in_order = !has_flag(Meaning::QueueFlags, "UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE");
                state::quietly(|watch| match action {
                    Some(Action::Wrap) => watch.pending.forget_queue(handle),
                    _ => watch.pending.add_queue(handle, is_in_order),
                });
            }
            Some("mem") if action == Some(Action::Partition) => state::quietly(|watch| {
                let whole = watch.arguments.buffers.get(&head[0]).cloned();
                watch.arguments.buffers.extend(whole.map(|whole| (handle, whole)));
            }),
            Some("mem") if has_flag(Meaning::BufferFlags, "UR_MEM_FLAG_USE_HOST_POINTER") => {
                let (mut host, size) = (None, function.effects.size.as_ref().map(|size| head[size.offset]));
                // SAFETY: as for the caller. The only address among a buffer's properties is that of its memory.
                unsafe {
                    inputs::each(function, head, |_, _, leaf| {
                        host = host.or(leaf.word().filter(|_| matches!(leaf, Leaf::Address(_))))
                    })
                };
                let bytes = host.zip(size).map(|(start, size)| (handle, (handle, start..start.saturating_add(size))));
                state::quietly(|watch| watch.arguments.buffers.extend(bytes));
            }
            _ => {}
        }
    }
}

fn free(call: &mut LiveCall, word: usize, next: Next) -> u32 {
    let address = call.head[word];
    let forget = |watch: &mut Watch| watch.allocations.remove(address).inspect(|own| watch.areas.forget(&own.bytes));
    let own = guarded(|| state::quietly(forget)).flatten();
    call.head[word] = own.as_ref().and_then(|own| own.padded.as_ref()).map_or(address, |(start, _)| *start);
    let result = next(call);
    call.head[word] = address;
    if let Some(own) = own.filter(|_| result != 0) {
        guarded(|| state::quietly(|watch| watch.allocations.add(own)));
    }
    result
}

/// On CUDA each event holds its queue, and the last release of that is a wait. So ours must go first.
fn release_queue(queue: u64) {
    state::in_call(Moment::now(), |watch| {
        watch.running.retain(|_, (own, event)| {
            watch.spent.extend(event.take_if(|_| *own == queue));
            *own != queue
        });
    });
}

fn end_wait(call: &mut LiveCall, tasks: Vec<u64>, handles: &[u64]) {
    if overlap::linger(&tasks) {
        call.returned();
    }
    state::in_call(Moment::now(), |watch| {
        CLOSING.timing(|| watch.end(tasks, None));
        // Work that had no event, on a queue that is not followed.
        watch.running.retain(|_, (queue, event)| event.is_some() || !handles.contains(queue));
    });
}
