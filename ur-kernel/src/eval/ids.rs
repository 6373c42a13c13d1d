//! The work-items of a run, and what they are told of themselves.

use crate::inputs::Shape;
use crate::ir::Question;
use crate::numbers::{Fact, Numbers, Origin, Span, Sum, Symbol};

/// The first and the last place in a group, and then the first and the last group, each in three dimensions. Where the
/// driver chooses the groups, each work-item counts as one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scope(pub [[u64; 2]; 6]);

fn group_size(shape: &Shape) -> [u64; 3] {
    shape.local.unwrap_or([1; 3]).map(|size| size.max(1))
}

impl Scope {
    pub fn whole(shape: &Shape) -> Self {
        let count = |axis: usize| match axis.checked_sub(3) {
            None => group_size(shape)[axis],
            Some(dimension) => shape.global[dimension].div_ceil(group_size(shape)[dimension]),
        };
        Self(std::array::from_fn(|axis| [0, count(axis).saturating_sub(1).min(1 << 48)]))
    }

    /// The work-item with this global id.
    pub fn of_item(shape: &Shape, id: [u64; 3]) -> Self {
        let place = |axis: usize| {
            if axis < 3 { id[axis] % group_size(shape)[axis] } else { id[axis - 3] / group_size(shape)[axis - 3] }
        };
        Self(std::array::from_fn(|axis| [place(axis); 2]))
    }

    /// Its halves, if one of the axes from this one on has more than one number.
    pub fn split(self, first_axis: usize) -> Option<[Self; 2]> {
        let axis = (first_axis..6).rfind(|&axis| self.0[axis][0] < self.0[axis][1])?;
        let (middle, [mut low, mut high]) = (self.0[axis][0].midpoint(self.0[axis][1]), [self; 2]);
        (low.0[axis][1], high.0[axis][0]) = (middle, middle + 1);
        Some([low, high])
    }

    /// All but its last groups in the fastest dimension, and those.
    pub fn split_off_last(self) -> Option<[Self; 2]> {
        let ([first, end], [mut most, mut last]) = (self.0[3], [self; 2]);
        (most.0[3][1], last.0[3][0]) = (end.checked_sub(1).filter(|&before| before >= first)?, end);
        Some([most, last])
    }

    /// Its first part, when it is split for as long as it can be.
    pub fn first(mut self, first_axis: usize) -> Self {
        self.0[first_axis..].iter_mut().for_each(|[first, last]| *last = *first);
        self
    }

    /// Each of its work-items alone, in order.
    pub fn items(self) -> Vec<Self> {
        self.split(0).map_or(vec![self], |halves| halves.map(Self::items).concat())
    }

    pub fn count(&self) -> u64 {
        self.0.iter().fold(1, |all, [first, last]| all.saturating_mul(last - first + 1))
    }

    /// The global id of its first work-item.
    pub fn id(&self, shape: &Shape) -> [u64; 3] {
        [0, 1, 2].map(|axis| self.0[3 + axis][0].wrapping_mul(group_size(shape)[axis]).wrapping_add(self.0[axis][0]))
    }
}

pub struct Ids {
    /// As in [`Scope`].
    axes: [Sum; 6],
    global_size: [Sum; 3],
    group_size: [Sum; 3],
    offset: [Sum; 3],
    /// The groups of [`Scope`] are the real ones, or as good.
    has_groups: bool,
    composes: bool,
}

impl Ids {
    /// With no launch, they may be anything.
    pub fn new(numbers: &mut Numbers, launch: Option<(&Shape, Scope)>, composes: bool) -> Self {
        let Some((shape, scope)) = launch else {
            let mut any = |low| numbers.within(Span::new(low, 1 << 30), Origin::DATA);
            let (axes, global_size, group_size) = ([0; 6].map(&mut any), [1; 3].map(&mut any), [Sum::exact(1); 3]);
            return Self { axes, global_size, group_size, offset: Default::default(), has_groups: false, composes };
        };
        let origin = |axis| if axis < 3 || shape.local.is_none() { Origin::ITEM } else { Origin::GROUP };
        let axis =
            |axis: usize| numbers.within(Span::new(scope.0[axis][0].into(), scope.0[axis][1].into()), origin(axis));
        let axes = std::array::from_fn(axis);
        Self {
            axes,
            global_size: shape.global.map(Sum::exact),
            group_size: group_size(shape).map(Sum::exact),
            offset: [0; 3].map(|_| if shape.has_offset { numbers.unknown(64) } else { Sum::default() }),
            // A kernel that leaves the groups to the driver gives the same for any, if it needs them only for its id.
            has_groups: shape.local.is_some() || composes,
            composes,
        }
    }

    /// The symbols that tell apart the places in a group, and those that tell apart the groups.
    pub fn symbols(&self, numbers: &Numbers) -> [Vec<Symbol>; 2] {
        [&self.axes[..3], &self.axes[3..]]
            .map(|axes| axes.iter().flat_map(|&axis| numbers.terms(axis)).map(|term| term.0).collect())
    }

    /// That a work-item is the first of its group.
    pub fn being_first(&self, numbers: &Numbers) -> Option<Vec<Fact>> {
        let is_zero = |&id: &Sum| Fact::new(&numbers.linear(id), Span::at(0));
        self.has_groups.then(|| self.axes[..3].iter().map(is_zero).collect())
    }

    /// `None` for what is not known, and for a question that is not about the work-item.
    pub fn answer(&self, numbers: &mut Numbers, question: Question) -> Option<Sum> {
        let of = |all: &[Sum], dimension: u8| all[usize::from(dimension.min(2))];
        Some(match question {
            Question::GlobalId(at) => {
                let id =
                    numbers.add(of(&self.axes, at), of(&self.group_size, at).constant, of(&self.axes[3..], at), 64);
                numbers.add(id, 1, of(&self.offset, at), 64)
            }
            Question::GlobalSize(at) => of(&self.global_size, at),
            Question::GlobalOffset(at) => of(&self.offset, at),
            _ if !self.has_groups => return None,
            Question::LocalId(at) => of(&self.axes, at),
            Question::GroupId(at) if self.composes => numbers.add(of(&self.axes[3..], at), 1, of(&self.offset, at), 64),
            Question::GroupId(at) => of(&self.axes[3..], at),
            Question::GroupSize(at) => of(&self.group_size, at),
            Question::Groups(at) => {
                Sum::exact(of(&self.global_size, at).as_exact()?.div_ceil(of(&self.group_size, at).as_exact()?))
            }
            _ => return None,
        })
    }
}
