//! Works out each call's [`Job`], from its arguments and its kernel's code.

use crate::access::{Access, Mode, Place, Through};
use crate::area::{Area, Kind};
use crate::captured::Contents;
use crate::inquiry::{Inquiry, Snapshot};
use crate::objects::{Buffer, State};
use crate::parts::{Part, Reach};
use crate::tables::Tables;
use crate::{doubt::Doubt, facts::Facts, job::Job, kernels::Code, state::Known};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::{cell::OnceCell, hash::BuildHasher, ops::Range, rc::Rc, sync::Arc};
use ur_abi::{Meaning, Work};
use ur_kernel::{Bytes, Kernel, Launch, Launches, Shape, Way, Word};
use ur_trace::args::{KernelArg, Leaf, Setting, number};
use ur_trace::recording::Process;
use ur_trace::timeline::{CallView, SizeParams};

fn buffer<'k>(known: &'k Known, handle: u64) -> Option<&'k Buffer> {
    if let State::Buffer(buffer) = &known.objects.get(handle)?.state { Some(buffer) } else { None }
}

fn allocation(known: &Known, address: u64) -> Option<Area> {
    known.memory.live(address).filter(|allocation| allocation.space.is_usm()).map(Area::from)
}

/// The area of a place, and the address in it.
pub(crate) fn locate(known: &Known, place: Place) -> Option<(Area, u64)> {
    match place {
        Place::Address(address) => Some((allocation(known, address).unwrap_or(Area::PLAIN), address)),
        Place::Buffer { handle, offset } => {
            buffer(known, handle).map(|buffer| (buffer.into(), buffer.address.saturating_add(offset)))
        }
    }
}

/// A device global has an instance for each context and device, and a call's work uses those of its queue or graph.
#[derive(Clone, Copy, Hash)]
struct Home(Option<u64>, Option<u64>);

impl Home {
    fn of(facts: &Facts, call: &CallView) -> Self {
        let device = call.process.noted(call.args().word(0), call.start).and_then(|owner| owner.object.device);
        Self(facts.context.map(|context| context.made_by), device)
    }

    /// Its address is made up, and starts with the bits 01. With `held`, it stands for what the global points to.
    fn global(self, name: &[u8], held: bool) -> Area {
        let start = 1 << 62 | FxBuildHasher.hash_one((self, name, held)) >> 34 << 32;
        Area { kind: Kind::Global, start, size: 0, made: None }
    }
}

fn rows<'a>((area, start): (Area, u64), way: Way, access: &Access<'a>) -> Option<Part<'a>> {
    let bytes = Bytes::between(start.into(), i128::from(start) + i128::from(access.len?.checked_sub(1)?));
    let id = FxBuildHasher.hash_one((way, start, access.len, access.strides));
    Some(Part {
        area,
        piece: None,
        block: None,
        through: Some(access.through),
        reach: Reach::Rows(way, access.strides.rows(bytes), access.strides),
        id,
    })
}

/// What one launch gives its kernel.
struct Given<'g, 'a> {
    known: &'g Known<'a>,
    facts: &'g Facts<'a>,
    call: &'g CallView<'g>,
    kernel: &'a Kernel,
    settings: SmallVec<[&'g Setting; 16]>,
    home: OnceCell<Home>,
    held: &'g FxHashMap<u64, u64>,
}

impl<'a> Given<'_, 'a> {
    fn argument(&self, index: u32) -> Option<&KernelArg> {
        let position = self.settings.binary_search_by_key(&index.into(), |setting| setting.index).ok()?;
        Some(&self.settings[position].value)
    }

    fn global(&self, variable: u32, held: bool) -> Area {
        let home = self.home.get_or_init(|| Home::of(self.facts, self.call));
        home.global(self.kernel.global(variable).0.as_bytes(), held)
    }

    /// The bytes of a specialization constant, or `Some(None)` if it has its default.
    fn constant(&self, id: u32) -> Option<Option<&[u8]>> {
        let kernel = &self.call.noted_kernel().filter(|noted| !noted.object.constants_unknown)?.object;
        if self.known.process.runtime.notes_constants {
            return Some(kernel.constants.iter().find(|(own, _)| *own == id).map(|(_, bytes)| &bytes[..]));
        }
        let State::Code(constants) = &self.known.objects.get(kernel.handle)?.state else { return None };
        Some(constants.get(&id.into()).map(Vec::as_slice))
    }

    fn word(&self, word: Word) -> Option<u64> {
        match word {
            Word::Argument { index, offset, size } => match self.argument(index)? {
                &KernelArg::Buffer(handle) => {
                    Some(buffer(self.known, handle).filter(|_| (offset, size) == (0, 8))?.address)
                }
                value => value.word(offset, size),
            },
            Word::LocalSize(index) => self.argument(index)?.local_size(),
            Word::Global { variable, held: false } => Some(self.global(variable, false).start),
            Word::Global { variable, held: true } => {
                let sent = self.held.get(&self.global(variable, false).start).copied();
                sent.filter(|&address| allocation(self.known, address).is_some())
            }
            Word::Constant { id, default } => {
                self.constant(id)?.map_or(Some(default), |bytes| (bytes.len() <= 8).then(|| number(bytes)))
            }
            Word::IsAddress { index, offset } => {
                Some(allocation(self.known, self.word(Word::Argument { index, offset, size: 8 })?).is_some().into())
            }
            Word::Memory { .. } | Word::HoldsAddress(_) | Word::Extreme { .. } => None,
        }
    }

    /// The way by which a kernel got a pointer, its address, and the area that it stands for unless that is USM.
    fn pointer(&self, launch: &Launch, word: Word) -> (Option<Through<'a>>, Option<u64>, Option<Area>) {
        let address = self.word(word).or_else(|| launch.word(word));
        match word {
            Word::Argument { index, offset, .. } => match self.argument(index) {
                Some(&KernelArg::Buffer(handle)) => {
                    (Some(Through::Argument(index.into())), address, buffer(self.known, handle).map(Area::from))
                }
                Some(KernelArg::Pointer(_)) => (Some(Through::Argument(index.into())), address, None),
                _ => (Some(Through::Member(index.into(), offset)), address, None),
            },
            Word::Global { variable, held } if !held || address.is_none() => {
                let area = self.global(variable, held);
                (None, Some(area.start), Some(area))
            }
            _ => (None, address, None),
        }
    }

    /// See [`Part::piece`].
    fn piece(&self, word: Word, address: u64) -> Option<(u64, u64)> {
        let size = match word {
            Word::Global { variable, held: false } => self.kernel.global(variable).1.into(),
            Word::Argument { index, .. } => match self.argument(index)? {
                &KernelArg::Buffer(handle) => self.known.objects.get(handle)?.size?,
                _ => return None,
            },
            _ => return None,
        };
        Some((address, size))
    }

    /// The part for some uses of one pointer.
    fn part(&self, launch: &Rc<Launch<'a>>, uses: Range<usize>) -> Option<Part<'a>> {
        let word = launch.bounds.uses[uses.start].pointer;
        let (through, address, area) = word.map_or((None, Some(0), None), |word| self.pointer(launch, word));
        let (address, id) = (address?, FxBuildHasher.hash_one((launch.id, uses.start, address)));
        let own = area.or_else(|| allocation(self.known, address));
        let mut part = Part {
            area: own.unwrap_or(Area::PLAIN),
            piece: word.and_then(|word| self.piece(word, address)),
            block: None,
            through,
            reach: Reach::Code(launch.clone(), uses, address),
            id,
        };
        if area.is_none() && (own.is_none() || part.spans_inside().next().is_none()) {
            // The kernel adds an offset that takes it elsewhere, as for an array that counts from 1 or down from its end.
            let firsts =
                part.spans().filter(|span| !span.is_open).filter_map(|span| u64::try_from(span.bytes.first).ok());
            let before =
                Some(address.wrapping_sub(1)).filter(|_| part.spans().any(|span| span.bytes.first < address.into()));
            let other = firsts.chain(before).find_map(|address| allocation(self.known, address));
            part.area = other.unwrap_or(part.area);
        }
        part.block = word.and_then(|_| self.known.blocks.meant_by(&part, address)).cloned();
        part.piece =
            part.piece.or(part.block.as_ref().filter(|block| !block.is_freed).map(|block| (block.start, block.size)));
        Some(part)
    }

    fn fill(&self, launch: Rc<Launch<'a>>, is_summary: bool, job: &mut Job<'a>) {
        let (bounds, mut start) = (&launch.bounds, 0);
        job.writes_anywhere = bounds.writes_elsewhere;
        job.add_doubt((bounds.reads_elsewhere || bounds.writes_elsewhere).then_some(Doubt::UnknownAddresses));
        job.add_doubt(bounds.unknown.is_some().then_some(Doubt::UnknownInstruction));
        for uses in bounds.uses.chunk_by(|left, right| left.pointer.is_some() && left.pointer == right.pointer) {
            let writes = uses.iter().any(|used| used.way.writes());
            start += uses.len();
            let Some(part) = self.part(&launch, start - uses.len()..start) else {
                job.writes_anywhere |= writes;
                job.add_doubt(Some(Doubt::UnknownAddresses));
                continue;
            };
            let (area, is_held) = (part.area.bytes(), matches!(uses[0].pointer, Some(Word::Global { held: true, .. })));
            for span in part.spans() {
                let is_inside =
                    part.area.kind != Kind::Plain && area.first <= span.bytes.first && span.bytes.last <= area.last;
                // A global whose allocation is not known may be any.
                let is_lost = (is_held && part.area.kind == Kind::Global) || (uses[0].pointer.is_none() && !is_inside);
                job.writes_anywhere |= is_lost && writes;
                job.add_doubt(
                    (is_lost || (span.is_open && part.limits().is_none())).then_some(Doubt::UnknownAddresses),
                );
            }
            job.may_write.extend((writes && is_summary).then(|| part.area.key()));
            job.parts.push(part);
        }
        for (_, address, area) in bounds.escaped.iter().map(|&word| self.pointer(&launch, word)) {
            let near = address.into_iter().flat_map(|address| [address, address.wrapping_sub(1)]);
            job.may_write
                .extend(near.filter_map(|address| allocation(self.known, address)).chain(area).map(|area| area.key()));
        }
        job.launch = Some(launch);
    }
}

/// Reads those of one process.
pub struct Jobs<'a> {
    /// By function.
    sizes: FxHashMap<usize, Option<SizeParams>>,
    /// By the address of a kernel's code.
    launches: FxHashMap<usize, Launches<'a>>,
    /// By the address of a device global, the pointer that the host has put in it.
    held: FxHashMap<u64, u64>,
    contents: Option<Arc<Contents<'a>>>,
    pub tables: Tables,
}

impl<'a> Jobs<'a> {
    pub fn new(process: &'a Process) -> Self {
        Self {
            sizes: FxHashMap::default(),
            launches: FxHashMap::default(),
            held: FxHashMap::default(),
            contents: Contents::of(process).map(Arc::new),
            tables: Tables::default(),
        }
    }

    /// `None` for a call that gives no work, or whose arguments may have been set by calls that are missing.
    pub fn read(&mut self, known: &Known<'a>, facts: &Facts<'a>, call: &CallView) -> Option<Job<'a>> {
        let effects = &call.declaration().effects;
        self.tables.see(known, call);
        let work = effects.submits.filter(|_| !call.failed() && known.is_whole_at(call.start))?;
        let mut job = Job { mark: facts.mark, work, ..Job::default() };
        if work == Work::Kernel {
            job.kernel =
                call.noted_kernel().and_then(|noted| known.process.noted(noted.object.handle, call.start)?.name());
            let lack =
                || call.noted_kernel().and_then(|noted| noted.object.no_code).map_or(Doubt::UnknownCode, Doubt::NoCode);
            let read = facts.code.ok_or_else(lack).and_then(|code| self.read_code(known, facts, call, code, &mut job));
            read.unwrap_or_else(|doubt| Self::read_unknown(known, call, doubt, &mut job));
        } else if work != Work::Graph {
            self.read_transfer(known, facts, call, &mut job);
        }
        facts.task.inspect(|&task| self.tables.apply(known, call, &job, task));
        Some(job)
    }

    fn read_transfer(&mut self, known: &Known, facts: &Facts<'a>, call: &CallView, job: &mut Job<'a>) {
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
        let [access] = &facts.accesses[..] else { return };
        call.args().meanings(|_, meaning, leaf| {
            if let (Some(Meaning::GlobalName), Leaf::Text { bytes: name, .. }) = (meaning, leaf) {
                let (area, offset) =
                    (Home::of(facts, call).global(name, false), call.args().meant(Meaning::RegionOrigin));
                let way = if access.mode == Mode::Read { Way::Write } else { Way::Read };
                let start = area.start.saturating_add(offset.unwrap_or(0));
                job.parts.extend(rows((area, start), way, access).map(|part| Part { through: None, ..part }));
                job.writes_anywhere = false;
                if way == Way::Write {
                    self.held.remove(&start);
                    self.held.extend(call.written_pointer.map(|address| (start, address)));
                }
            }
        });
    }

    fn read_unknown(known: &Known, call: &CallView, doubt: Doubt, job: &mut Job<'a>) {
        job.writes_anywhere = true;
        job.add_doubt(Some(doubt));
        let write_only = call.args().schema.value("UR_MEM_FLAG_WRITE_ONLY");
        for setting in known.kernels.settings(call) {
            let area = match setting.value {
                KernelArg::Pointer(address) => allocation(known, address),
                KernelArg::Buffer(handle) => buffer(known, handle).map(Area::from),
                _ => None,
            };
            let way = if Some(setting.access) == write_only { Way::Write } else { Way::Read };
            let (through, reach) = (Some(Through::Argument(setting.index)), Reach::Unknown(way));
            job.parts.extend(area.map(|area| Part { area, piece: None, block: None, through, reach, id: way as u64 }));
        }
    }

    fn read_code(
        &mut self,
        known: &Known<'a>,
        facts: &Facts<'a>,
        call: &CallView,
        code: &'a Code,
        job: &mut Job<'a>,
    ) -> Result<(), Doubt> {
        let sizes = self.sizes.entry(call.function).or_insert_with(|| SizeParams::of(call.declaration()));
        let (sizes, args) = (sizes.as_ref().ok_or(Doubt::UnknownCode)?, call.args());
        let (size, has_offset) = (sizes.shape(&args), sizes.has_offset(&args));
        let (shape, settings) =
            (Shape { global: size.global, local: size.local, has_offset }, known.kernels.settings(call).collect());
        let given =
            Given { known, facts, call, kernel: &code.kernel, settings, home: OnceCell::new(), held: &self.held };
        let launches =
            self.launches.entry(std::ptr::from_ref(code).addr()).or_insert_with(|| Launches::of(&code.kernel));
        let mut launch = launches.launch(shape, &|word| given.word(word)).map_err(|_| Doubt::TooLong)?;
        let captured = self.contents.as_ref().and_then(|contents| Some((contents, contents.launch(call.id)?)));
        let in_memory = |word| {
            let in_capture = captured.and_then(|(contents, launch)| contents.word(launch, word));
            in_capture.or_else(|| self.tables.word(known, call.tid, word))
        };
        let with_memory = |word: Word| match word {
            Word::HoldsAddress(address) => {
                Some(allocation(known, in_memory(Word::Memory { address, size: 8 })?).is_some().into())
            }
            Word::Memory { .. } | Word::Extreme { .. } => in_memory(word),
            _ => given.word(word),
        };
        // A graph's node runs later, when memory may hold anything.
        let runs_now = facts.task.is_some();
        if launch.bounds.depends_on_data() && runs_now && (captured.is_some() || !self.tables.is_empty()) {
            launch = launches.launch_with_memory(shape, &with_memory).unwrap_or(launch);
        }
        let launch = Rc::new(launch);
        given.fill(launch.clone(), code.is_summary, job);
        let snapshot = || {
            let uploads = job.parts.iter().flat_map(|part| self.tables.of_area(known, part.area.key()));
            Snapshot {
                arguments: given.settings.iter().map(|setting| (setting.index, setting.value.clone())).collect(),
                tables: self.tables.of_thread(call.tid).chain(uploads).filter(|_| runs_now).cloned().collect(),
                captured: captured.filter(|_| runs_now).map(|(contents, _)| (contents.clone(), call.id)),
            }
        };
        match code.is_summary {
            true => job.add_doubt(Some(Doubt::Summary)),
            false => job.inquiry.set(Inquiry::of(&launch, &job.parts, snapshot).map(Box::new)),
        }
        Ok(())
    }
}
