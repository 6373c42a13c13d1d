//! All that a capture keeps, and how it captures a launch or a copy.

use super::memories::{Memories, Side};
use super::requests::{Request, Requests};
use super::snapshot::{Look, Snapshots};
use super::{programs::Programs, resolve::Resolver, scan::Scan, sink::Sink};
use crate::config::Data;
use crate::observe::{objects::ObjectTable, ranges};
use crate::store::Recorder;
use crate::sys::readable::is_readable;
use rustc_hash::FxHashMap;
use ur_abi::Space;
use ur_trace::format::capture::{BLOCK, Dispatch, Launch, Node, Results, Step, hash};
use ur_trace::format::spans::Origin;
use ur_trace::names::KernelName;

#[derive(Default)]
pub struct CaptureState {
    pub sink: Sink,
    pub memories: Memories,
    pub programs: Programs,
    /// By the handle of a command buffer.
    pub graphs: FxHashMap<u64, Requests>,
    /// By the handle of a queue.
    pub contexts: FxHashMap<u64, u64>,
    snapshots: Snapshots,
    /// By the id of a kernel, for `--only` and `--skip`.
    names: FxHashMap<u32, KernelName>,
    /// Launches so far, and how many of them were chosen.
    launches: u32,
    chosen: u32,
}

/// A launch whose inputs are in the capture.
pub struct Begun {
    queue: u64,
    memories: Vec<u32>,
    keeps_results: bool,
    start_ns: u64,
}

impl CaptureState {
    /// Counts a launch. Returns whether the user wants it.
    pub fn choose(&mut self, requests: &Requests, settings: &Data) -> bool {
        self.launches = self.launches.saturating_add(1);
        let mut names = Vec::new();
        if !settings.names.keeps_all() {
            names = ranges::names();
            for request in &requests.all {
                if let Request::Kernel(dispatch) = request {
                    let name = self.names.entry(dispatch.kernel).or_insert_with(|| {
                        let kernel = self.programs.kernels.values().find(|kernel| kernel.id == dispatch.kernel);
                        let mut name = KernelName::new(&dispatch.symbol);
                        name.source = kernel.and_then(|kernel| kernel.body.clone());
                        name
                    });
                    names.extend(name.by_line());
                    names.extend(KernelName::forms(Some(name)).map(String::from));
                }
            }
        }
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let is_chosen =
            settings.launches.as_ref().is_none_or(|chosen| chosen.holds(self.launches)) && settings.names.keeps(&names);
        self.chosen += u32::from(is_chosen);
        is_chosen
    }

    fn look(&mut self, queue: u64) -> (Look<'_>, &mut Memories) {
        let context = self.contexts.get(&queue).copied().unwrap_or(0);
        (Look { queue, context, sink: &mut self.sink, snapshots: &mut self.snapshots }, &mut self.memories)
    }

    /// Writes a launch and its inputs. `None` if no results are to follow.
    ///
    /// # Safety
    /// The program is about to submit these requests to the queue, which is idle.
    pub unsafe fn begin(
        &mut self,
        mut launch: Launch,
        requests: &Requests,
        queue: u64,
        objects: &ObjectTable,
        settings: &Data,
    ) -> Option<Begun> {
        let device = objects.get(queue).and_then(|object| objects.get(object.device?)).unwrap_or_default();
        (launch.device, launch.backend) = (device.name.unwrap_or_default(), device.backend.unwrap_or_default());
        let (mut look, memories) = self.look(queue);
        let (context, device) = (look.context, device.handle);
        let mut resolver = Resolver { memories, launch: &mut launch, context, device, has_stray_pointer: false };
        // SAFETY: as for the caller.
        let lacks = requests
            .lacks
            .or_else(|| requests.all.iter().try_for_each(|request| unsafe { resolver.add(request) }).err());
        // A replay will not run a launch with a stray pointer, so it cannot make its results for the next.
        let keeps_results = settings.keeps_results || resolver.has_stray_pointer;
        // SAFETY: as for the caller.
        let lacks = lacks
            .or_else(|| unsafe { look.before(memories, &mut launch) }.err().map(|_| "its memory could not be read"));
        if let Some(lacks) = lacks {
            let named = |request: &Request| match request {
                Request::Kernel(request) => {
                    Some(Node::Kernel(Dispatch { kernel: request.kernel, ..Dispatch::default() }))
                }
                _ => None,
            };
            let nodes = requests.all.iter().filter_map(named).collect();
            launch = Launch { nodes, memories: Vec::new(), lacks: Some(lacks.into()), ..launch };
        }
        let (memories, writer) = (launch.memories.clone(), self.sink.writer.as_mut()?);
        self.memories.freed.drain(..).for_each(|memory| writer.step(&Step::Freed { memory }));
        writer.step(&Step::Launch(launch));
        self.sink.flush().filter(|()| lacks.is_none())?;
        Some(Begun { queue, memories, keeps_results, start_ns: ur_host::monotonic_ns() })
    }

    /// Writes the results of a launch. `result` is that of the launch, or else of the wait for it.
    ///
    /// # Safety
    /// The program is still in the call, and the queue is idle.
    pub unsafe fn end(&mut self, begun: Begun, result: u32) -> Option<()> {
        let ns = ur_host::monotonic_ns() - begun.start_ns;
        let (mut look, memories) = self.look(begun.queue);
        // SAFETY: as for the caller.
        let read = (result == 0).then(|| unsafe { look.after(memories, &begun.memories, begun.keeps_results) });
        let is_lost = matches!(read, Some(Err(_)));
        let results = read.unwrap_or(Err(result)).unwrap_or_else(|result| Results { result, ..Results::default() });
        self.sink.writer.as_mut()?.step(&Step::Results(Results { ns, ..results }));
        self.sink.flush().filter(|()| is_lost)?;
        self.sink.finish(Some("the device's memory could no longer be read".into()))
    }

    fn scans(&self, bytes: &[u8]) -> Vec<Scan> {
        bytes.chunks(BLOCK).map(|block| Scan::of(block, hash(block), &self.memories.addresses, 4, None)).collect()
    }

    /// After a fill that has finished.
    pub fn filled(&mut self, origin: Origin, to: Option<Side>, size: u64, pattern: &[u8]) -> Option<()> {
        self.memories.note_write(to, size, Scan::first_nans(&self.scans(pattern)), origin)
    }

    /// After a copy that has finished. `is_kept` asks for a step with the data that the host gave or got.
    pub fn copied(&mut self, origin: Origin, sides: [Option<Side>; 2], size: u64, is_kept: bool) -> Option<()> {
        let is_host = |side: &Side| {
            !side.is_buffer && self.memories.around(side.at).is_none_or(|tracked| tracked.memory.space == Space::Host)
        };
        let (host, is_upload) = match sides.map(|side| side.filter(is_host)) {
            [Some(from), _] => (from, true),
            [None, Some(to)] if is_kept => (to, false),
            _ => return None,
        };
        let start = host.at.wrapping_add(host.offset);
        (size > 0 && start != 0 && is_readable(start, size)).then_some(())?;
        // SAFETY: it can be read.
        let scans = self.scans(unsafe { std::slice::from_raw_parts(start as *const u8, size as usize) });
        self.memories.note_write(sides[1], size, Scan::first_nans(&scans), origin);
        let joined = |of: fn(&Scan) -> u64| hash(bytemuck::cast_slice(&scans.iter().map(of).collect::<Vec<_>>()));
        let hashes = [joined(|scan| scan.hash), joined(|scan| scan.portable.unwrap_or(scan.hash))];
        self.sink.writer.as_mut().filter(|_| is_kept)?.step(&Step::Copied { origin, size, is_upload, hashes });
        self.sink.flush()
    }

    /// As the process exits.
    pub fn finish(&mut self) {
        if self.launches > 0 && self.chosen == 0 {
            let (launches, flags) = (self.launches, "--only, --skip and --data-launches");
            Recorder::tell(&format!("no data was captured: {flags} chose none of the {launches} launches"));
        }
        self.sink.flush();
        self.sink.finish(None);
    }
}
