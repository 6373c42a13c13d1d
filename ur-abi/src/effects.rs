//! What a function does. It comes from the header's tags and from `effects.toml`, and is part of the schema.

use crate::{Ref, Space, Work};
use serde::{Deserialize, Serialize};

/// Each [`Ref`] names a parameter.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Effects {
    /// The table has an entry for the function. Without one, only the tags are known.
    pub classified: bool,
    /// `--data` would call it, and its parameters are not those of any release.
    pub prevents_capture: bool,
    /// It only asks, and changes nothing.
    pub query: bool,
    pub action: Option<Action>,
    /// The function that this one is a variant of, or that another release has in its place.
    pub like: Option<String>,

    /// The output that gets new objects, each with one reference. It is never the event of a submission.
    pub creates: Option<Ref>,
    /// The output that gets objects which existed before.
    pub finds: Option<Ref>,
    /// What it creates or signals may be an object that the program already has.
    pub reuses: bool,
    pub retains: Option<Ref>,
    pub releases: Option<Ref>,
    /// From now on the program can use this object, or learn of its work, with no call to UR.
    pub exposes: Option<Ref>,

    /// The address or handle of new memory.
    pub allocates: Option<Ref>,
    pub frees: Option<Ref>,
    /// Of what it allocates or frees. A free with none takes any kind of USM.
    pub space: Option<Space>,
    /// The bytes that it allocates or moves: a number, the bytes of one row, or a `ur_rect_region_t`.
    pub size: Option<Ref>,
    pub rows: Option<Ref>,
    pub reads: Option<Region>,
    pub writes: Option<Region>,
    /// Memory that it moves or maps, and whose contents stay as they are.
    pub touches: Option<Region>,

    /// The work that it gives to `queue`, or appends to `graph`. With neither, the call itself does the work.
    pub submits: Option<Work>,
    pub queue: Option<Ref>,
    pub graph: Option<Ref>,
    /// The kernel or graph.
    pub runs: Option<Ref>,
    /// The events that the work waits for.
    pub after: Option<Ref>,
    /// The sync points that a node of a graph waits for, and the output that gets its own.
    pub after_nodes: Option<Ref>,
    pub node: Option<Ref>,
    /// The output that gets the work's event.
    pub signals: Option<Ref>,
    /// If this is true, the call returns only when its work has ended.
    pub blocking: Option<Ref>,
    /// It returns only when the work of this queue, device or list of events has ended, or the work that uses this
    /// memory.
    pub waits: Option<Ref>,
    pub polls: Option<Poll>,
}

/// What a function is for, where its parameters do not say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// It makes an object from a native one, or from another process's.
    Wrap,
    /// A query for which most errors are an answer.
    Probe,
    /// It ends every adapter.
    TearDown,
    /// It makes a program from its code.
    Load,
    /// It compiles, builds or links.
    Build,
    /// It sets specialization constants.
    Specialize,
    SetArgument,
    /// It makes a buffer of a part of another.
    Partition,
    /// It lets another process, or an image, write to USM.
    Share,
    /// With an empty list of events, it waits for all that its queue was given before.
    Marker,
    /// A marker that also holds up all that its queue is given later.
    Barrier,
    Finalize,
    /// It changes a node of a finalized graph.
    Update,
    /// From now on, a queue records its work into a graph and does not run it.
    BeginCapture,
    EndCapture,
    /// It makes an executable graph from a captured one.
    Instantiate,
}

/// Bytes at an address, or in a buffer. [`Effects::size`] says how many.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    pub at: Ref,
    /// A number, or a `ur_rect_offset_t`.
    pub offset: Option<Ref>,
    pub pitch: Option<Ref>,
    pub slice_pitch: Option<Ref>,
}

/// A query whose answer can say that the work of an event or a queue has ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Poll {
    pub at: Ref,
    /// The name of a constant, as is `answer`.
    pub query: String,
    /// With none, any answer but zero says so.
    pub answer: Option<String>,
}

/// What a parameter or a field holds, whichever function or struct it is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meaning {
    /// It starts the description of one of a kernel's arguments.
    ArgumentIndex,
    ArgumentKind,
    ArgumentSize,
    Argument,
    /// The `ur_mem_flags_t` of a buffer that is an argument.
    ArgumentAccess,
    /// The node of a graph that is updated.
    Command,
    KernelName,
    /// A program's intermediate code, such as SPIR-V, and its length in bytes.
    Code,
    CodeSize,
    /// A program's compiled code and its length in bytes, or a list of each.
    Binary,
    BinarySize,
    /// The `ur_mem_flags_t` that a buffer is made with.
    BufferFlags,
    /// The device global that is copied.
    GlobalName,
    MapFlags,
    QueueFlags,
    /// Whether each node of a command buffer waits for the one before.
    InOrder,
    RegionOrigin,
    RegionSize,
    ImageType,
    Width,
    Height,
    Depth,
    Layers,
    Channels,
    ChannelType,
    /// A launch's offset or group size, for which null and all zeros mean the same.
    OptionalRange,
    BuildOptions,
    /// It starts the description of a specialization constant.
    ConstantId,
    Constant,
    /// It starts the description of one of the facts that come with a program's code.
    MetadataName,
    MetadataKind,
    MetadataSize,
    Metadata,
    /// Of USM.
    Alignment,
    /// Unless it is zero, it changes how a kernel is launched.
    LaunchProperty,
}

impl Effects {
    /// What it reads, writes and touches, in that order.
    pub fn regions(&self) -> [Option<&Region>; 3] {
        [&self.reads, &self.writes, &self.touches].map(Option::as_ref)
    }

    /// Every parameter that it names.
    pub(crate) fn parameters(&mut self) -> Vec<&mut Ref> {
        let objects = [&mut self.creates, &mut self.finds, &mut self.retains, &mut self.releases, &mut self.exposes];
        let memory = [&mut self.allocates, &mut self.frees, &mut self.size, &mut self.rows];
        let work = [&mut self.queue, &mut self.graph, &mut self.runs, &mut self.signals, &mut self.blocking];
        let order = [&mut self.after, &mut self.after_nodes, &mut self.node, &mut self.waits];
        let mut all: Vec<_> = objects.into_iter().chain(memory).chain(work).chain(order).flatten().collect();
        for region in [&mut self.reads, &mut self.writes, &mut self.touches].into_iter().flatten() {
            all.push(&mut region.at);
            all.extend([&mut region.offset, &mut region.pitch, &mut region.slice_pitch].into_iter().flatten());
        }
        all.extend(self.polls.as_mut().map(|poll| &mut poll.at));
        all
    }
}
