//! Loads, stores and copies. Those of variables are followed, and those of global memory are noted.

use super::bases::{Base, BaseId, LOADED, NOTHING, Shared, Source, Value};
use super::cells::{Cell, Cells};
use super::footprint::footprint;
use super::machine::{Machine, Root, Seen, Stored};
use super::path::{Path, SURE};
use crate::bytes::Bytes;
use crate::inputs::{Look, Word};
use crate::ir::{LineId, NO_LINE, Way, mask};
use crate::numbers::{Facts, Origin, Span, Sum};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::{hash::BuildHasher, ops::Range, rc::Rc, sync::Arc};

/// A table is read at so many places for one load. Past that, what is loaded is unknown.
const MOST_CHOICES: i128 = 64;
const EVERY_BYTE: Range<u32> = 0..u32::MAX;

/// A [`MemoryOperand`](crate::ir::MemoryOperand) with its values.
#[derive(Clone, Copy)]
pub struct Target {
    pub address: Value,
    pub size: Sum,
    pub way: Way,
    pub element: Option<&'static str>,
    pub line: LineId,
}

impl Target {
    /// Its bytes in a variable, if they are known.
    fn exact(&self) -> Option<Range<u32>> {
        let [start, size] = [self.address.offset, self.size].map(|number| u32::try_from(number.as_exact()?).ok());
        Some(start?..start?.checked_add(size?)?)
    }
}

impl Machine<'_> {
    /// The most that it takes.
    fn size(&self, facts: &Facts, target: &Target) -> i128 {
        let numbers = &self.values.numbers;
        target.size.as_exact().map(i128::from).unwrap_or_else(|| {
            numbers.read_plainly(facts, target.size, 64, false).map_or(1 << 64, |size| facts.span(numbers, &size).high)
        })
    }

    /// `None` if it takes none.
    fn bytes(&self, facts: &Facts, target: &Target) -> Option<Bytes> {
        let size = self.size(facts, target);
        (size > 0).then(|| footprint(&self.values.numbers, facts, target.address.offset, size))
    }

    /// The bytes of a variable that it may take.
    fn reach(&self, facts: &Facts, target: &Target) -> Range<u32> {
        let clamp = |byte: i128| byte.clamp(0, u32::MAX.into()) as u32;
        self.bytes(facts, target).map_or(0..0, |bytes| clamp(bytes.first)..clamp(bytes.last + 1))
    }

    /// Notes an access through one of the target's bases.
    fn note(&mut self, path: &Path, target: &Target, base: BaseId, stored: Option<Stored>) -> Option<Root> {
        let (numbers, is_ambiguous) = (&self.values.numbers, base != target.address.base);
        let is_open =
            numbers.origin_of_sum(target.address.offset).is_data || numbers.origin_of_sum(target.size).is_data;
        let bytes = self.bytes(&path.facts, target)?;
        let is_bounded = bytes.last - bytes.first < 1 << 40 && bytes.first.abs() > 1 << 16;
        let root = match (self.values.base(base), self.values.word(base)) {
            (_, Some(word)) => Root::Given(word),
            (&Base::Local(shared), _) => Root::Local(shared),
            (&Base::Private(position), _) => {
                let declared = path.variables.get(position as usize)?.declared;
                declared
                    .filter(|&(size, _)| bytes.first < 0 || bytes.last >= size.into())
                    .map(|(size, name)| Root::Private { size, name })?
            }
            _ if base > LOADED || is_ambiguous || (is_open && !is_bounded) => Root::Elsewhere,
            _ => Root::Absolute,
        };
        let Target { way, element, line, .. } = *target;
        let is_exact = target.address.offset.terms == 0 && target.size.terms == 0 && !is_ambiguous;
        let (is_sure, item, phase) = (path.weight == SURE, self.item, path.phase);
        let form = self
            .keeps_forms
            .then(|| Rc::new((target.address.offset, self.size(&path.facts, target), path.facts.clone())));
        numbers.spend(12);
        if self.has_divided && self.run.divided_access.is_none() && matches!(root, Root::Given(_)) && !is_open {
            let is_divided = numbers.terms(target.address.offset).iter().any(|term| numbers.quotient(term.0).is_some());
            self.run.divided_access = is_divided.then_some(line);
        }
        let volume = if self.counts {
            self.size(&path.facts, target).min(1 << 20) as f64 * self.times(&path.facts)
        } else {
            0.0
        };
        self.run.seen.push(Seen {
            root,
            way,
            bytes,
            is_open,
            is_exact,
            is_ambiguous,
            is_sure,
            item,
            element,
            line,
            phase,
            stored,
            form,
            volume: volume as f32,
        });
        Some(root)
    }

    /// With an exact offset, if its path leaves only one.
    pub fn settle(&self, facts: &Facts, address: Value) -> Value {
        let only = (address.offset.terms != 0).then(|| self.values.numbers.settled(facts, address.offset).as_number());
        only.flatten().map_or(address, |only| Value { offset: Sum::exact(only as u64), ..address })
    }

    /// Notes a read, and returns the variable that it reads if that is followed. It also gives the pointers that an
    /// unknown value from there may be.
    fn source(&mut self, path: &mut Path, target: &Target) -> Result<Rc<Cells>, BaseId> {
        let mut pointers = SmallVec::<[BaseId; 2]>::new();
        for base in self.values.members(target.address.base) {
            if (base != NOTHING || base == target.address.base) && !matches!(self.values.base(base), Base::Constant(_))
            {
                self.note(path, target, base, None);
            }
            let cells = match *self.values.base(base) {
                Base::Nothing if base != target.address.base => continue,
                Base::Private(position) => path.variables.get(position as usize).cloned(),
                Base::Constant(variable) => {
                    let all = self.values.bytes(Source::Constant(variable), 0, u32::MAX);
                    Some(Cells::filled(u32::MAX, all).into())
                }
                Base::Local(shared) => {
                    let known = self.local.as_ref().filter(|_| !path.is_general && !target.way.is_atomic());
                    let cells = known.and_then(|local| local.get(&shared)).filter(|cells| !cells.known().is_empty());
                    self.run.shares_values |= cells.is_some();
                    cells.cloned()
                }
                _ => None,
            };
            match cells {
                Some(cells) if base == target.address.base => return Ok(cells),
                Some(cells) => pointers.push(cells.pointers(&mut self.values, &mut path.facts, EVERY_BYTE)),
                None => pointers.push(LOADED),
            }
        }
        Err(self.values.pointers_among(pointers))
    }

    /// What global memory holds there, if that is known. For many places, it is a number between the least and the greatest.
    fn held(&mut self, facts: &Facts, address: Value, way: Way, size: u32) -> Option<Value> {
        let values = &mut self.values;
        (way == Way::Read).then_some(())?;
        if let (&Base::Global { variable, held: false }, Some(0), 8) =
            (values.base(address.base), address.offset.as_exact(), size)
        {
            // Most device globals hold only a pointer to their data.
            return Some(values.at(Base::Global { variable, held: true }));
        }
        let origin = values.numbers.origin_of_sum(address.offset);
        (self.has_memory && !origin.is_data && (address.base <= LOADED || values.word(address.base).is_some()))
            .then_some(())?;
        let address = values.number(address);
        if let Some(address) = address.as_exact() {
            let number = values.ask(Word::Memory { address, size })?;
            // As a base of its own, a pointer is held to its allocation.
            let is_pointer =
                size == 8 && Look::of(number) != Look::Number && values.ask(Word::HoldsAddress(address)) == Some(1);
            return Some(if is_pointer { values.at(Base::Held(address)) } else { Sum::exact(number).into() });
        }
        let linear = values.numbers.read_plainly(facts, address, 64, false)?;
        let span =
            Some(facts.span(&values.numbers, &linear)).filter(|_| linear.stride().is_multiple_of(size.into()))?;
        let [first, last] =
            [span.low, span.high].map(|end| (end - (end - linear.constant).rem_euclid(size.into())) as u64);
        let [low, high] = [false, true].map(|is_greatest| values.ask(Word::Extreme { first, last, size, is_greatest }));
        Some(values.numbers.within(Span::new((low? as i64).into(), (high? as i64).into()), origin).into())
    }

    fn read(&mut self, facts: &mut Facts, cells: &Cells, offset: Sum, size: u32) -> Value {
        let values = &mut self.values;
        let linear = values.numbers.settled(facts, offset);
        let (span, stride) = (facts.span(&values.numbers, &linear), linear.stride().max(1) as i128);
        let (there, back) = (Span::at(-linear.constant), Span::at(linear.constant));
        let span = span.plus(there).shrunk(stride).times(stride).plus(back);
        let [first, last] = [span.low, span.high].map(|end| end.clamp(0, u32::MAX.into()) as u32);
        if span.low < 0 || span.high < span.low || (span.high - span.low) / stride >= MOST_CHOICES {
            let pointers = cells.pointers(values, facts, first..last.saturating_add(size));
            return values.unknown(size, pointers);
        }
        let choice = Origin { is_data: false, ..values.numbers.origin(&linear.terms) };
        let (mut value, before) = (cells.read(values, facts, first, size), facts.clone());
        for offset in (first..=last).step_by(stride as usize).skip(1) {
            let other = cells.read(values, facts, offset, size);
            value = values.join([(value, &before), (other, &before)], choice, facts);
        }
        value
    }

    /// The values of some pieces, each with its offset and its size.
    pub fn load(
        &mut self,
        path: &mut Path,
        target: Target,
        pieces: impl Iterator<Item = (u32, u32)>,
    ) -> SmallVec<[Value; 4]> {
        let source = self.source(path, &target);
        let is_private = !matches!(self.values.base(target.address.base), Base::Local(_));
        let piece = |(offset, size): (u32, u32)| {
            let address = Value { offset: target.address.offset.shifted(offset.into()), ..target.address };
            match (&source, address.offset.as_exact().map(u32::try_from)) {
                (Ok(cells), Some(Ok(offset))) if is_private || cells.knows(offset) => {
                    cells.read(&mut self.values, &mut path.facts, offset, size)
                }
                (Ok(cells), None | Some(Err(_))) => self.read(&mut path.facts, cells, address.offset, size),
                (source, _) => self.held(&path.facts, address, target.way, size).unwrap_or_else(|| {
                    // All the work-items of a group read the same from one place, unless they race.
                    let is_one_place = !matches!(self.values.base(address.base), Base::Several(_) | Base::Private(_))
                        && target.way == Way::Read;
                    let varies = !is_one_place || self.values.numbers.origin_of_sum(address.offset).varies;
                    let base = if size < 8 {
                        NOTHING
                    } else {
                        source.as_ref().map_or_else(|pointers| *pointers, |cells| cells.rest).max(LOADED)
                    };
                    let span = Span::of_bits(8 * size.clamp(1, 8) as u8, true);
                    Value { base, offset: self.values.numbers.within(span, Origin { varies, is_data: true }) }
                }),
            }
        };
        pieces.map(piece).collect()
    }

    /// The cells of a store by the first work-item of each group that are the same for all of them.
    fn for_whole_group(&mut self, facts: &Facts, cell: Cell) -> Option<Cell> {
        let numbers = &mut self.values.numbers;
        let offset = numbers.settled(facts, cell.value.offset);
        let is_alike = self.is_exact || !numbers.origin(&offset.terms).varies;
        is_alike.then(|| Cell { value: Value { offset: numbers.pack(offset, 64), ..cell.value }, ..cell })
    }

    fn stored(&self, target: &Target, known: &[Cell]) -> Option<Stored> {
        let (values, base) = (&self.values, self.values.base(target.address.base));
        (!matches!(base, Base::Private(_))
            && target.size == Sum::exact(known.iter().map(|cell| u64::from(cell.size)).sum()))
        .then_some(())?;
        if let [Cell { size: size @ ..=8, value: Value { base: NOTHING, offset }, .. }] = *known
            && let Some(number) = offset.as_exact()
        {
            return Some(Stored::Number(number & mask(8 * size as u8)));
        }
        known
            .iter()
            .try_fold(0, |hash, &Cell { size, value: Value { base: own, offset }, .. }| {
                let is_shared =
                    matches!(base, Base::Local(_)) && !self.is_exact && !values.numbers.origin_of_sum(offset).varies;
                let is_one = (offset.terms == 0 || is_shared) && !matches!(values.base(own), Base::Several(_));
                is_one.then(|| FxBuildHasher.hash_one((hash, size, values.base(own), offset.terms, offset.constant)))
            })
            .map(Stored::Values)
    }

    /// `known` has cells at offsets from the target. The other bytes may hold these pointers.
    pub fn store(&mut self, path: &mut Path, target: Target, known: &[Cell], others: BaseId) {
        let pointers = |machine: &mut Self| {
            let wide = known.iter().filter(|cell| cell.size >= 8).map(|cell| cell.value.base);
            machine.values.pointers_among(wide.chain([others]))
        };
        let number = self.stored(&target, known);
        for base in self.values.members(target.address.base) {
            let exact = target.exact().filter(|_| base == target.address.base && target.way != Way::AtomicUpdate);
            let moved =
                |cell: &Cell| Cell { offset: cell.offset + exact.as_ref().map_or(0, |bytes| bytes.start), ..*cell };
            let mut new: SmallVec<[Cell; 4]> = known.iter().map(moved).collect();
            let (cells, exact, others) = match *self.values.base(base) {
                Base::Nothing if base != target.address.base => continue,
                Base::Constant(_) => continue,
                Base::Private(position) => {
                    self.note(path, &target, base, None);
                    (path.variables.get(position as usize).is_some().then_some(Ok(position)), exact, others)
                }
                Base::Local(shared) => {
                    self.note(path, &target, base, number);
                    let stored = pointers(self);
                    if self.local.is_some() {
                        self.values.loosen(stored)
                    } else {
                        self.let_escape(stored)
                    }
                    new = new.into_iter().filter_map(|cell| self.for_whole_group(&path.facts, cell)).collect();
                    // Atomics can order work-items in ways that a run from barrier to barrier does not follow.
                    self.local.take_if(|_| self.is_exact && target.way.is_atomic());
                    let is_sure = path.weight == SURE && !target.way.is_atomic();
                    (Some(Err(shared)), exact.filter(|_| is_sure), LOADED)
                }
                _ => {
                    let stored = pointers(self);
                    self.let_escape(stored);
                    if self.note(path, &target, base, number) == Some(Root::Elsewhere) && self.values.has_loose_variable
                    {
                        self.hand_over_variables(path, 0..path.variables.len());
                    }
                    continue;
                }
            };
            let vague = exact.is_none().then(|| (self.reach(&path.facts, &target), pointers(self)));
            let cells = match (cells, &mut self.local) {
                (Some(Ok(position)), _) => &mut path.variables[position as usize],
                (Some(Err(Shared::Any)), Some(local)) => return local.clear(),
                (Some(Err(shared)), Some(local)) => local.entry(shared).or_default(),
                _ => continue,
            };
            let (values, cells) = (&mut self.values, Rc::make_mut(cells));
            match (exact, vague) {
                (Some(bytes), _) => cells.replace(values, &mut path.facts, bytes, &new),
                (_, Some((bytes, pointers))) => cells.forget(values, &mut path.facts, bytes, pointers),
                _ => {}
            }
            if others != NOTHING {
                cells.rest = values.pointers_among([cells.rest, others]);
            }
        }
    }

    pub fn copy(&mut self, path: &mut Path, to: Target, from: Target) {
        match (self.source(path, &from), from.exact()) {
            (Ok(cells), Some(bytes)) => {
                let mut parts = cells.parts(&mut self.values, &mut path.facts, bytes.clone());
                parts.iter_mut().for_each(|cell| cell.offset -= bytes.start);
                self.store(path, to, &parts, cells.rest);
            }
            (Ok(cells), None) => {
                let bytes = self.reach(&path.facts, &from);
                let pointers = cells.pointers(&mut self.values, &mut path.facts, bytes);
                self.store(path, to, &[], pointers);
            }
            (Err(pointers), _) => self.store(path, to, &[], pointers),
        }
    }

    fn let_escape(&mut self, pointers: BaseId) {
        self.values.loosen(pointers);
        self.run.escaped.extend(self.values.members(pointers).into_iter().filter_map(|base| self.values.word(base)));
    }

    /// Forgets what some variables hold, and returns the pointers that were in them.
    fn hand_over_variables(&mut self, path: &mut Path, positions: Range<usize>) -> BaseId {
        let mut held = Vec::new();
        for cells in path.variables.get_mut(positions).unwrap_or_default() {
            // An earlier call may have left pointers of its own there, and has been held to account for them.
            let is_known = !cells.known().is_empty() || cells.rest != LOADED;
            let pointers = cells.pointers(&mut self.values, &mut path.facts, EVERY_BYTE);
            held.extend(is_known.then_some(pointers));
            *cells = Cells::blank(cells.declared, LOADED).into();
        }
        let held = self.values.pointers_among(held);
        self.let_escape(held);
        held
    }

    /// Code that is not followed gets these values, and may do anything with what they lead to.
    pub fn hand_over(&mut self, path: &mut Path, name: &Arc<str>, operands: &[Value], is_boundless: bool) {
        let pointers = self.values.pointers_among(operands.iter().map(|operand| operand.base));
        let (mut left, mut done) = (self.values.members(pointers).to_vec(), vec![NOTHING]);
        let is_address = |operand: &Value| {
            operand.base == NOTHING && operand.offset.as_exact().is_some_and(|word| Look::of(word) != Look::Number)
        };
        left.extend((is_boundless || (self.has_memory && operands.iter().any(is_address))).then_some(LOADED));
        while let Some(base) = left.pop() {
            if done.contains(&base) {
                continue;
            }
            done.push(base);
            match *self.values.base(base) {
                Base::Private(position) => {
                    let held = self.hand_over_variables(path, position as usize..position as usize + 1);
                    left.extend(self.values.members(held));
                }
                Base::Local(_) => {
                    self.local.iter_mut().for_each(|local| local.clear());
                    self.run.hands_over_local = true;
                    self.run.unknown.get_or_insert_with(|| name.clone());
                }
                Base::Constant(_) => {}
                _ => {
                    self.let_escape(base);
                    self.run.unknown.get_or_insert_with(|| name.clone());
                    if base == LOADED {
                        let (address, size) = (self.values.unknown(8, LOADED), Sum::exact(1));
                        self.note(
                            path,
                            &Target { address, size, way: Way::Write, element: None, line: NO_LINE },
                            base,
                            None,
                        );
                    }
                }
            }
        }
    }
}
