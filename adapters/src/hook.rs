//! Why the sources want to see the calls to a function, and where its arguments are. It follows from the function's
//! effects, and is worked out once.

use ur_abi::{Action, Function, Meaning, Member, Ref, Region, Schema, Space, Type, Work};
use ur_trace::format::spans::{Operation, Origin, Stratum};

/// The place of an argument in a call's *head*, which holds its arguments as 64-bit words.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Word(u8);

impl Word {
    fn at(offset: usize) -> Self {
        Self(offset as u8)
    }

    fn named(param: &Option<Ref>) -> Option<Self> {
        param.as_ref().map(|param| Self::at(param.offset))
    }

    fn holding(param: Option<&Member>) -> Option<Self> {
        param.map(|param| Self::at(param.offset))
    }

    #[inline]
    pub(crate) fn of(self, head: &[u64]) -> u64 {
        head[usize::from(self.0)]
    }

    /// Runs `then` with this argument changed, and puts back what the program passed.
    pub(crate) fn with(self, head: &mut [u64], value: u64, then: impl FnOnce(&mut [u64]) -> u32) -> u32 {
        let original = std::mem::replace(&mut head[usize::from(self.0)], value);
        let result = then(head);
        head[usize::from(self.0)] = original;
        result
    }
}

/// A list of handles.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Handles {
    pub count: Word,
    pub first: Word,
}

impl Handles {
    fn of(param: &Member) -> Option<Self> {
        let Type::List { count, .. } = &param.ty else { return None };
        Some(Self { count: Word::named(&count.member)?, first: Word::at(param.offset) })
    }
}

/// One side of a copy.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Unknown,
    /// A buffer, an image or a device global.
    Device,
    Address(Word),
}

/// The bytes that a piece of work moves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Transfer {
    /// Their product is the size.
    factors: [Option<Word>; 3],
    pub from: Side,
    pub to: Side,
}

impl Transfer {
    fn of(function: &Function, work: Work) -> Self {
        let effects = &function.effects;
        let side = |this: &Option<Region>, other: &Option<Region>| match this {
            _ if work != Work::Copy => Side::Unknown,
            Some(region) if function.kind_of(Some(&region.at)).is_none() => Side::Address(Word::at(region.at.offset)),
            None if other.is_none() => Side::Unknown,
            _ => Side::Device,
        };
        let words = if work.is_transfer() { function.size_words() } else { Vec::new() };
        Self {
            factors: std::array::from_fn(|at| words.get(at).copied().map(Word::at)),
            from: side(&effects.reads, &effects.writes),
            to: side(&effects.writes, &effects.reads),
        }
    }

    /// 0 where the arguments do not say.
    #[inline]
    pub(crate) fn bytes(&self, head: &[u64]) -> u64 {
        self.factors.iter().flatten().map(|word| word.of(head)).reduce(u64::saturating_mul).unwrap_or(0)
    }
}

/// Work that is given to a queue.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Submit {
    pub work: Work,
    pub queue: Word,
    /// The kernel or graph.
    pub subject: Option<Word>,
    /// Where the work's event goes.
    pub event: Option<Word>,
    pub waits_for: Option<Handles>,
    /// Whether the call waits for the work.
    pub blocking: Option<Word>,
    pub transfer: Transfer,
}

impl Submit {
    #[inline]
    pub(crate) fn stratum(&self, head: &[u64]) -> Stratum {
        let bytes = if self.work.is_transfer() { self.transfer.bytes(head) } else { 0 };
        Stratum::new(self.work, self.subject.map_or(0, |word| word.of(head)), bytes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NewQueue {
    pub context: Word,
    pub device: Word,
    /// The struct with its flags. A queue that is made from a native one has none.
    pub properties: Option<Word>,
    pub output: Word,
}

impl NewQueue {
    fn of(schema: &Schema, function: &Function) -> Option<Self> {
        let has_flags = |param: &&Member| {
            let Type::Pointer(of) = &param.ty else { return false };
            let Type::Struct(item) = &**of else { return false };
            schema.structs[item.index].fields.iter().any(|field| field.meaning == Some(Meaning::QueueFlags))
        };
        Some(Self {
            context: Word::holding(function.handle("context"))?,
            device: Word::holding(function.handle("device"))?,
            properties: Word::holding(function.params.iter().find(has_flags)),
            output: Word::named(&function.effects.creates)?,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Topic {
    Context,
    Queue,
    Event,
    EventTimes,
}

/// A query whose answer could give event profiling away.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Query {
    pub topic: Topic,
    pub subject: Word,
    pub asked: Word,
    pub capacity: Word,
    pub answer: Word,
}

impl Query {
    fn of(function: &Function) -> Option<Self> {
        let question = function.question()?;
        let Type::Enum(queries) = &question.query.ty else { return None };
        let topic = match queries.name.as_str() {
            "ur_context_info_t" => Topic::Context,
            "ur_queue_info_t" => Topic::Queue,
            "ur_event_info_t" => Topic::Event,
            "ur_profiling_info_t" => Topic::EventTimes,
            _ => return None,
        };
        Some(Self {
            topic,
            subject: Word::holding(function.subject())?,
            asked: Word::at(question.query.offset),
            capacity: Word::holding(question.capacity)?,
            answer: Word::at(question.answer.offset),
        })
    }
}

/// Why the sources want to see the calls to a function.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hook {
    Submit(Submit),
    /// Work that becomes a node of a command buffer.
    Append {
        work: Work,
        graph: Word,
        kernel: Option<Word>,
    },
    /// Work that the call itself does, with no queue and no event.
    Perform {
        work: Work,
        context: Word,
        transfer: Transfer,
    },
    Finalize {
        graph: Word,
    },
    NewContext {
        devices: Handles,
    },
    NewQueue(NewQueue),
    /// The word is where its handle goes.
    NewKernel(Word),
    /// An allocation of shared USM, whose pages a driver may move. `owner` is its context.
    NewShared {
        owner: Word,
        size: Word,
        output: Word,
    },
    /// For adapters or platforms. A driver starts in the first of these.
    Search,
    /// A queue begins, or ends, recording its work into a graph in place of running it.
    Capture {
        queue: Word,
        begins: bool,
    },
    /// For a queue, or else for events or a device.
    Wait {
        queue: Option<Word>,
        events: Option<Handles>,
    },
    RetainQueue(Word),
    RetainContext(Word),
    /// After the last release, the adapter may be unable to say what its device did.
    ReleaseQueue(Word),
    ReleaseContext(Word),
    /// Of one adapter, or of them all.
    ReleaseAdapter(Option<Word>),
    Query(Query),
    /// For any other function, only so that driver calls know which call they are in.
    Other,
}

impl Hook {
    /// `None` if the function has nothing to do with the devices' work.
    pub fn of(schema: &Schema, function: &Function) -> Option<Self> {
        if function.allocates() == Some(Space::Shared) && function.work().is_none() {
            let [size, output] = [&function.effects.size, &function.effects.allocates].map(Word::named);
            return Some(Self::NewShared { owner: Word::holding(function.subject())?, size: size?, output: output? });
        }
        if let Some(work) = function.work() {
            return Self::of_work(function, work);
        }
        let (effects, subject) = (&function.effects, Word::holding(function.subject()));
        match effects.action {
            Some(Action::Finalize) => return Some(Self::Finalize { graph: subject? }),
            Some(Action::BeginCapture) => return Some(Self::Capture { queue: subject?, begins: true }),
            Some(Action::EndCapture) => return Some(Self::Capture { queue: subject?, begins: false }),
            Some(Action::TearDown) => return Some(Self::ReleaseAdapter(None)),
            _ => {}
        }
        if function.returned_handles().any(|(_, kind)| matches!(kind.name.as_str(), "adapter" | "platform")) {
            return Some(Self::Search);
        }
        match function.kind_of(effects.retains.as_ref()) {
            Some("queue") => return Word::named(&effects.retains).map(Self::RetainQueue),
            Some("context") => return Word::named(&effects.retains).map(Self::RetainContext),
            _ => {}
        }
        match [&effects.creates, &effects.waits, &effects.releases].map(|param| function.kind_of(param.as_ref())) {
            [Some("context"), ..] => {
                let is_devices = |param: &&Member| param.ty.handle().is_some_and(|kind| kind.name == "device");
                Some(Self::NewContext { devices: Handles::of(function.params.iter().find(is_devices)?)? })
            }
            [Some("kernel"), ..] => Word::named(&effects.creates).map(Self::NewKernel),
            [Some("queue"), ..] => NewQueue::of(schema, function).map(Self::NewQueue),
            [_, Some("queue"), _] => Some(Self::Wait { queue: Word::named(&effects.waits), events: None }),
            [_, Some(_), _] => {
                let events = effects.waits.as_ref().and_then(|list| Handles::of(&function.params[list.index]));
                Some(Self::Wait { queue: None, events })
            }
            [.., Some("queue")] => Word::named(&effects.releases).map(Self::ReleaseQueue),
            [.., Some("context")] => Word::named(&effects.releases).map(Self::ReleaseContext),
            [.., Some("adapter")] => Some(Self::ReleaseAdapter(Word::named(&effects.releases))),
            _ => Query::of(function).map(Self::Query),
        }
    }

    fn of_work(function: &Function, work: Work) -> Option<Self> {
        let effects = &function.effects;
        let (subject, transfer) = (Word::named(&effects.runs), Transfer::of(function, work));
        Some(match (Word::named(&effects.queue), Word::named(&effects.graph)) {
            (Some(queue), _) => {
                let waits_for = effects.after.as_ref().and_then(|list| Handles::of(&function.params[list.index]));
                let [event, blocking] = [&effects.signals, &effects.blocking].map(Word::named);
                Self::Submit(Submit { work, queue, subject, event, waits_for, blocking, transfer })
            }
            (None, Some(graph)) => Self::Append { work, graph, kernel: subject },
            (None, None) => Self::Perform { work, context: Word::holding(function.handle("context"))?, transfer },
        })
    }

    /// Whether its calls are for [`Devices::prepare`](crate::Devices::prepare) too.
    #[inline]
    pub fn needs_preparing(&self) -> bool {
        matches!(self, Self::NewQueue(_) | Self::ReleaseAdapter(_) | Self::Search | Self::NewKernel(_))
    }

    /// Whether the sources must see the call even while recording is paused, to keep track of queues and graphs.
    pub fn is_kept_in_pause(&self) -> bool {
        match self {
            // Without it, PTI's records of the graph's nodes would be tied to the replay before.
            Self::Submit(submit) => submit.work == Work::Graph,
            Self::Perform { .. } | Self::Other => false,
            _ => true,
        }
    }

    #[inline(always)]
    pub(crate) fn operation(&self, origin: Origin, head: &[u64]) -> Operation {
        let (work, queue, subject) = match *self {
            Self::Submit(submit) => (submit.work, submit.queue.of(head), submit.subject),
            Self::Append { work, kernel, .. } => (work, 0, kernel),
            Self::Perform { work, .. } => (work, 0, None),
            _ => (Work::Other, 0, None),
        };
        Operation { origin, work, queue, subject: subject.map_or(0, |word| word.of(head)) }
    }
}

#[test]
fn effects_give_the_right_functions_their_hooks_in_every_release() {
    for schema in ur_abi::RELEASES.iter().map(ur_abi::Release::schema) {
        for function in &schema.functions {
            let (name, hook) = (function.name.as_str(), Hook::of(&schema, function));
            let word = |name| Word::holding(function.param(name));
            let is_right = match (name, hook) {
                ("urUSMContextMemcpyExp", hook) => matches!(hook, Some(Hook::Perform { work: Work::Copy, .. })),
                ("urUSMSharedAlloc", hook) => {
                    matches!(hook, Some(Hook::NewShared { output, .. }) if Some(output) == word("ppMem"))
                }
                (_, Some(Hook::Submit(it))) => (Some(it.queue), it.event) == (word("hQueue"), word("phEvent")),
                (_, Some(Hook::Append { graph, .. })) => Some(graph) == word("hCommandBuffer"),
                ("urCommandBufferFinalizeExp", hook) => matches!(hook, Some(Hook::Finalize { .. })),
                ("urContextCreate" | "urContextCreateWithNativeHandle", Some(Hook::NewContext { devices })) => {
                    Some(devices.first) == word("phDevices")
                }
                ("urQueueCreate", Some(Hook::NewQueue(it))) => it.properties == word("pProperties"),
                ("urQueueCreateWithNativeHandle", Some(Hook::NewQueue(it))) => it.properties.is_none(),
                ("urQueueBeginGraphCaptureExp" | "urQueueBeginCaptureIntoGraphExp", hook) => {
                    matches!(hook, Some(Hook::Capture { begins: true, .. }))
                }
                ("urQueueEndGraphCaptureExp", hook) => matches!(hook, Some(Hook::Capture { begins: false, .. })),
                ("urQueueFinish" | "urEventWait" | "urDeviceWaitExp", hook) => {
                    let words = (word("hQueue"), word("phEventWaitList"));
                    matches!(hook, Some(Hook::Wait { queue, events }) if (queue, events.map(|list| list.first)) == words)
                }
                ("urKernelCreate" | "urKernelCreateWithNativeHandle", hook) => {
                    hook == word("phKernel").map(Hook::NewKernel)
                }
                (
                    "urAdapterGet"
                    | "urPlatformGet"
                    | "urAdapterCreateWithNativeHandle"
                    | "urPlatformCreateWithNativeHandle",
                    hook,
                ) => hook == Some(Hook::Search),
                ("urQueueRetain", hook) => matches!(hook, Some(Hook::RetainQueue(_))),
                ("urContextRetain", hook) => matches!(hook, Some(Hook::RetainContext(_))),
                ("urAdapterRelease" | "urLoaderTearDown", hook) => hook == Some(Hook::ReleaseAdapter(word("hAdapter"))),
                ("urQueueRelease", hook) => matches!(hook, Some(Hook::ReleaseQueue(_))),
                ("urContextRelease", hook) => matches!(hook, Some(Hook::ReleaseContext(_))),
                ("urEventGetInfo" | "urEventGetProfilingInfo" | "urQueueGetInfo" | "urContextGetInfo", hook) => {
                    matches!(hook, Some(Hook::Query(_)))
                }
                _ => {
                    let creates = function.kind_of(function.effects.creates.as_ref());
                    hook.is_none() && function.work().is_none() && !matches!(creates, Some("queue" | "context"))
                }
            };
            assert!(is_right, "{name} of {} has {hook:?}", schema.release);
        }
    }
}
