//! What one launch, copy or fill does to memory, from its arguments and its kernel's code.

use super::checked::Doubt;
use super::parts::{Area, Kind, Part, Reach};
use crate::code::{Inputs, Launch};
use crate::model::{Access, Buffer, Facts, Known, Mark, Mode, Place, State, Through};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::{cell::Cell, hash::BuildHasher, rc::Rc};
use ur_abi::{Meaning, Space, Work};
use ur_trace::args::{KernelArg, Leaf, Setting};
use ur_trace::format::touches::{Given, Term, Touches, Way};
use ur_trace::names::KernelName;
use ur_trace::timeline::{CallView, SizeParams};

/// Past this many, the launches that were worked out are forgotten.
const MOST_LAUNCHES: usize = 4096;

#[derive(Default)]
pub struct Job<'a> {
    pub mark: Mark,
    pub work: Work,
    pub kernel: Option<&'a KernelName>,
    pub launch: Option<Rc<Launch<'a>>>,
    pub parts: SmallVec<[Part<'a>; 3]>,
    /// The keys of areas that it may write anywhere in, beside its parts.
    pub may_write: SmallVec<[u64; 2]>,
    pub writes_anywhere: bool,
    /// For a kernel, what is left open wherever it runs.
    pub doubt: Cell<Option<Doubt>>,
}

impl Job<'_> {
    /// Such as `axpy`, or `the copy`.
    pub fn name(&self) -> String {
        self.kernel.map_or_else(|| format!("the {}", self.work.name()), |it| it.short.clone())
    }

    /// Whether it uses memory that the host can see in this way, and so may be talking to it.
    pub fn talks(&self, way: Way) -> bool {
        let is_visible = |it: &&Part| matches!(it.area.kind, Kind::Plain | Kind::Usm(Space::Host | Space::Shared));
        self.launch.is_some() && self.parts.iter().filter(is_visible).any(|it| it.has(|it| it == way))
    }
}

fn buffer<'k>(known: &'k Known, handle: u64) -> Option<&'k Buffer> {
    if let State::Buffer(it) = &known.objects.get(handle)?.state { Some(it) } else { None }
}

fn allocation(known: &Known, address: u64) -> Option<Area> {
    known.memory.live(address).filter(|it| it.space.is_usm()).map(Area::from)
}

/// The area of a place, and the address in it.
fn locate(known: &Known, place: Place) -> Option<(Area, u64)> {
    match place {
        Place::Address(address) => Some((allocation(known, address).unwrap_or(Area::PLAIN), address)),
        Place::Buffer { handle, offset } => {
            buffer(known, handle).map(|it| (it.into(), it.address.saturating_add(offset)))
        }
    }
}

/// A device global has an instance for each context and device, and a call's work uses those of its queue or graph.
/// Its address is made up, and starts with the bits 01.
fn global(facts: &Facts, call: &CallView, name: &[u8], held: bool) -> Area {
    let device = call.process.noted(call.args().word(0), call.start).and_then(|owner| owner.object.device);
    let home = (facts.context.map(|context| context.made_by), device);
    let start = 1 << 62 | FxBuildHasher.hash_one((home, name, held)) >> 34 << 32;
    Area { kind: Kind::Global, start, size: 0, made: None }
}

fn rows<'a>((area, start): (Area, u64), way: Way, access: &Access<'a>) -> Option<Part<'a>> {
    let bytes = start..=start.saturating_add(access.len?.checked_sub(1)?);
    let id = FxBuildHasher.hash_one((way, &bytes, access.strides));
    Some(Part { area, through: Some(access.through), reach: Reach::Rows(way, bytes, access.strides), id })
}

/// Reads those of one process.
#[derive(Default)]
pub struct Jobs<'a> {
    /// By function.
    sizes: FxHashMap<usize, Option<SizeParams>>,
    /// By a hash of the kernel and the inputs.
    launches: FxHashMap<u64, Rc<Launch<'a>>>,
    /// By the address of what is known of a kernel's code.
    doubts: FxHashMap<usize, Option<Doubt>>,
}

impl<'a> Jobs<'a> {
    /// `None` for a call that gives no work, or whose arguments may have been set by calls that are missing.
    pub fn read(&mut self, known: &Known<'a>, facts: &Facts<'a>, call: &CallView) -> Option<Job<'a>> {
        let effects = &call.declaration().effects;
        let work = effects.submits.filter(|_| !call.failed() && known.is_whole_at(call.start))?;
        let mut job = Job { mark: facts.mark, work, ..Job::default() };
        if work == Work::Kernel {
            job.kernel = call.noted_kernel().and_then(|it| known.process.noted(it.object.handle, call.start)?.name());
            if facts.touches.and_then(|touches| self.read_code(known, facts, call, touches, &mut job)).is_none() {
                Self::read_unknown(known, call, &mut job);
            }
        } else if work != Work::Graph {
            Self::read_transfer(known, facts, call, &mut job);
        }
        Some(job)
    }

    fn read_transfer(known: &Known, facts: &Facts<'a>, call: &CallView, job: &mut Job<'a>) {
        job.writes_anywhere =
            job.work == Work::Native || (job.work == Work::Copy && call.declaration().effects.writes.is_none());
        for access in &facts.accesses {
            let Some(place) = locate(known, access.place) else { continue };
            match access.mode {
                Mode::Read => job.parts.extend(rows(place, Way::Read, access)),
                Mode::Write if access.len.is_some() => job.parts.extend(rows(place, Way::Write, access)),
                _ if matches!(job.work, Work::Prefetch | Work::Other) => {}
                _ => job.may_write.push(place.0.key()),
            }
        }
        if let [access] = &facts.accesses[..] {
            call.args().meanings(|_, meaning, leaf| {
                if let (Some(Meaning::GlobalName), Leaf::Text { bytes: name, .. }) = (meaning, leaf) {
                    let (area, way) = (
                        global(facts, call, name, false),
                        if access.mode == Mode::Read { Way::Write } else { Way::Read },
                    );
                    let start = area.start.saturating_add(call.args().meant(Meaning::RegionOrigin).unwrap_or(0));
                    job.parts.extend(rows((area, start), way, access).map(|it| Part { through: None, ..it }));
                    job.writes_anywhere = false;
                }
            });
        }
    }

    fn read_unknown(known: &Known, call: &CallView, job: &mut Job<'a>) {
        (job.writes_anywhere, job.doubt) = (true, Some(Doubt::UnknownCode).into());
        let write_only = call.args().schema.value("UR_MEM_FLAG_WRITE_ONLY");
        for it in known.kernels.settings(call) {
            let area = match it.value {
                KernelArg::Pointer(address) => allocation(known, address),
                KernelArg::Buffer(handle) => buffer(known, handle).map(Area::from),
                _ => None,
            };
            let (way, through) =
                (if Some(it.access) == write_only { Way::Write } else { Way::Read }, Through::Argument(it.index));
            job.parts.extend(area.map(|area| Part {
                area,
                through: Some(through),
                reach: Reach::Unknown(way),
                id: way as u64,
            }));
        }
    }

    fn read_code(
        &mut self,
        known: &Known,
        facts: &Facts,
        call: &CallView,
        touches: &'a Touches,
        job: &mut Job<'a>,
    ) -> Option<()> {
        let settings: SmallVec<[&Setting; 16]> = known.kernels.settings(call).collect();
        let argument =
            |index: u32| Some(&settings[settings.binary_search_by_key(&index.into(), |it| it.index).ok()?].value);
        let word = |index, offset, count| match argument(index)? {
            &KernelArg::Buffer(handle) => {
                buffer(known, handle).map(|it| it.address).filter(|_| (offset, count) == (0, 8))
            }
            value => value.word(offset, count),
        };
        let value = |given: &Given| match given {
            &Given::Argument { argument, offset } => word(argument, offset, 8),
            Given::Global { global: name, held } => Some(global(facts, call, name.as_bytes(), *held).start),
        };
        let words = touches.terms.iter().filter_map(|term| match *term {
            Term::Bytes(index, offset, count) => Some(word(index, offset, count)),
            Term::Global(pointer) => Some(value(&touches.pointers[pointer as usize].given)),
            _ => None,
        });
        let sizes = self.sizes.entry(call.function).or_insert_with(|| SizeParams::of(call.declaration())).as_ref()?;
        let inputs = Inputs {
            shape: sizes.shape(&call.args()),
            has_offset: sizes.has_offset(&call.args()),
            words: words.collect(),
        };
        let id = FxBuildHasher.hash_one((std::ptr::from_ref(touches), &inputs));
        let launch = match self.launches.get(&id).filter(|it| std::ptr::eq(it.touches, touches) && it.inputs == inputs)
        {
            Some(launch) => launch.clone(),
            None => self.keep(id, Launch::new(touches, inputs)),
        };
        job.writes_anywhere = touches.writes_elsewhere;
        let of_code = *self.doubts.entry(std::ptr::from_ref(touches).addr()).or_insert_with(|| Doubt::of_code(touches));
        let lacks_inputs = launch.inputs.has_offset || launch.inputs.words.contains(&None);
        job.doubt.set(of_code.max(lacks_inputs.then_some(Doubt::UnknownAddresses)));
        for (position, pointer) in touches.used() {
            let (anchor, address) = (launch.anchors[position as usize], value(&pointer.given));
            let usm = || {
                let plain = pointer.is_certain.then_some(Area::PLAIN);
                anchor.or(address).and_then(|at| allocation(known, at).or(allocation(known, address?)).or(plain))
            };
            let (through, area) = match &pointer.given {
                &Given::Argument { argument: index, offset } => match argument(index) {
                    Some(&KernelArg::Buffer(handle)) => {
                        (Some(Through::Argument(index.into())), buffer(known, handle).map(Area::from))
                    }
                    Some(KernelArg::Pointer(_)) => (Some(Through::Argument(index.into())), usm()),
                    _ => (Some(Through::Member(index.into(), offset)), usm()),
                },
                Given::Global { global: name, held } => (None, Some(global(facts, call, name.as_bytes(), *held))),
            };
            if pointer.escapes || touches.uses_of(position).any(|(_, it)| it.way.writes()) {
                // It may be the end of an allocation, from which the kernel goes back.
                let before = address.filter(|_| anchor.is_none()).and_then(|at| allocation(known, at.wrapping_sub(1)));
                job.may_write.extend(area.into_iter().chain(before).map(|it| it.key()));
            }
            let (reach, id) = (Reach::Code(launch.clone(), position), FxBuildHasher.hash_one((id, position)));
            job.parts.extend(area.map(|area| Part { area, through, reach, id }));
        }
        job.launch = Some(launch);
        Some(())
    }

    fn keep(&mut self, id: u64, launch: Launch<'a>) -> Rc<Launch<'a>> {
        if self.launches.len() >= MOST_LAUNCHES {
            self.launches.clear();
        }
        self.launches.entry(id).insert_entry(launch.into()).get().clone()
    }
}
