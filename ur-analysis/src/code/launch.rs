//! Puts the arguments and sizes of one launch into its kernel's formulas, for a few of its work-items.

use rustc_hash::FxHashMap;
use std::{cell::OnceCell, ops::Range};
use ur_trace::format::touches::{Term, Touches, Use};
use ur_trace::timeline::Shape;

/// The driver chooses the size of a sub-group, and often that of a group. So each question is asked of two guesses,
/// with small sizes and with large ones, and only what holds for both is believed.
pub const GUESSES: Range<usize> = 0..2;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Inputs {
    pub shape: Shape,
    /// The ids of its work-items do not start at 0, and are taken as unknown.
    pub has_offset: bool,
    /// The value of each [`Term::Bytes`] and [`Term::Global`], in order.
    pub words: Vec<Option<u64>>,
}

/// One work-item's load or store.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spot {
    /// Counts the work-items, with the first dimension fastest.
    pub item: u64,
    pub address: Option<u64>,
    /// Otherwise, whether it happens depends on data.
    pub is_sure: bool,
}

pub struct Launch<'a> {
    pub touches: &'a Touches,
    pub inputs: Inputs,
    /// By guess and use.
    spots: [OnceCell<Vec<Vec<Spot>>>; 2],
    /// By pointer: an address that the middle work-item reaches through it.
    pub anchors: Vec<Option<u64>>,
}

/// The last number from `yes` towards `no` that passes a test, which `yes` does and `no` does not.
fn last_passing(mut yes: u64, mut no: u64, passes: impl Fn(u64) -> bool) -> u64 {
    while yes.abs_diff(no) > 1 {
        let middle = yes.midpoint(no);
        *(if passes(middle) { &mut yes } else { &mut no }) = middle;
    }
    yes
}

impl<'a> Launch<'a> {
    pub fn new(touches: &'a Touches, inputs: Inputs) -> Self {
        let mut launch =
            Self { touches, inputs, spots: Default::default(), anchors: vec![None; touches.pointers.len()] };
        let terms = launch.evaluate(0, launch.item(|size| size / 2), u32::MAX);
        for it in touches.uses.iter().filter(|it| it.through.len() == 1 && terms[it.when as usize] != Some(0)) {
            let anchor = &mut launch.anchors[it.through[0] as usize];
            *anchor = anchor.or(terms[it.at as usize]);
        }
        launch
    }

    pub fn items(&self) -> u64 {
        self.inputs.shape.items()
    }

    /// The work-item whose id is made so from the size, in each dimension.
    fn item(&self, id: impl Fn(u64) -> u64) -> u64 {
        let sizes = self.inputs.shape.global.into_iter().map(|size| size.max(1));
        sizes.rfold(0_u64, |all, size| all.saturating_mul(size).saturating_add(id(size).min(size - 1)))
    }

    /// The terms up to `last`.
    fn evaluate(&self, guess: usize, item: u64, last: u32) -> Vec<Option<u64>> {
        let Inputs { shape, has_offset, words } = &self.inputs;
        let ([x, y, _], mut words) = (shape.global.map(|size| size.max(1)), words.iter());
        let (id, group) =
            ([item % x, item / x % y, item / x / y], shape.local.unwrap_or([[1; 3], shape.global][guess]));
        let terms = &self.touches.terms[..self.touches.terms.len().min(last as usize + 1)];
        let mut all: Vec<Option<u64>> = Vec::with_capacity(terms.len());
        for term in terms {
            all.push(match *term {
                Term::Unknown => None,
                Term::Number(number) => Some(number),
                Term::Bytes(..) | Term::Global(_) => words.next().copied().flatten(),
                Term::Id(dimension) => (!has_offset).then_some(id[usize::from(dimension)]),
                Term::Size(dimension) => Some(shape.global[usize::from(dimension)]),
                Term::GroupSize(dimension) => Some(group[usize::from(dimension)]),
                Term::SubGroupSize => Some([8, 32][guess]),
                Term::Op(op, bits, a, b) => op.apply(bits, all[a as usize], all[b as usize]),
                Term::Choice(condition, yes, no) => {
                    match (all[condition as usize], all[yes as usize], all[no as usize]) {
                        (Some(0), _, no) => no,
                        (condition, yes, no) => yes.filter(|_| condition.is_some() || yes == no),
                    }
                }
            });
        }
        all
    }

    fn value(&self, guess: usize, item: u64, term: u32) -> Option<u64> {
        self.evaluate(guess, item, term)[term as usize]
    }

    /// `None` if that work-item does not get to it.
    fn spot(&self, guess: usize, it: &Use, item: u64) -> Option<Spot> {
        let terms = self.evaluate(guess, item, it.at.max(it.when));
        let (address, when) = (terms[it.at as usize], terms[it.when as usize]);
        (when != Some(0)).then_some(Spot { item, address, is_sure: when.is_some() })
    }

    /// In order, a few of the work-items that may meet a condition, with the first and the last that are found.
    fn meeting(&self, guess: usize, when: u32) -> Vec<u64> {
        let mut tried = vec![0, self.item(|_| 1), self.item(|size| size / 2), self.item(|size| size)];
        tried.sort_unstable();
        tried.dedup();
        let meets = |item| self.value(guess, item, when) != Some(0);
        let mut found: Vec<_> = tried.iter().copied().filter(|&item| self.items() > 0 && meets(item)).collect();
        if let (Some(&first), Some(&last)) = (found.first(), found.last()) {
            found.extend(tried.iter().rfind(|&&it| it < first).map(|&no| last_passing(first, no, meets)));
            found.extend(tried.iter().find(|&&it| it > last).map(|&no| last_passing(last, no, meets)));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Some of the work-items that get to the use at this position, in order.
    pub fn spots(&self, guess: usize, position: usize) -> &[Spot] {
        let all = || {
            let mut items = FxHashMap::default();
            let of = |it: &Use| {
                let items = items.entry(it.when).or_insert_with(|| self.meeting(guess, it.when));
                items.iter().filter_map(|&item| self.spot(guess, it, item)).collect()
            };
            self.touches.uses.iter().map(of).collect()
        };
        &self.spots[guess].get_or_init(all)[position]
    }

    /// If some work-item is found to use the pointer at this position, at an address that passes a test or is not known:
    /// whether it surely does.
    pub fn reaches(&self, pointer: u32, passes: impl Fn(u64) -> bool) -> Option<bool> {
        let under = |guess| {
            let uses = self.touches.uses_of(pointer).filter(|(_, it)| it.through.len() == 1);
            let spots = uses.flat_map(|(at, _)| self.spots(guess, at));
            spots.filter(|it| it.address.is_none_or(&passes)).map(|it| it.is_sure).max()
        };
        GUESSES.map(under).min().flatten()
    }

    /// A work-item in which that use takes this byte. It is found if addresses rise or fall with the ids.
    pub fn find(&self, guess: usize, position: usize, byte: u64) -> Option<Spot> {
        let (it, spots) = (&self.touches.uses[position], self.spots(guess, position));
        let takes = |spot: &Spot| spot.address.is_some_and(|at| byte.wrapping_sub(at) < it.bytes.into());
        let between = |pair: &[Spot]| {
            let (low, high) = if pair[0].address? < pair[1].address? { (pair[0], pair[1]) } else { (pair[1], pair[0]) };
            let is_before = |item| self.value(guess, item, it.at).is_some_and(|at| at <= byte);
            let item =
                (low.address?..high.address?).contains(&byte).then(|| last_passing(low.item, high.item, is_before));
            self.spot(guess, it, item?).filter(takes)
        };
        spots.iter().copied().find(takes).or_else(|| spots.windows(2).find_map(between))
    }
}
