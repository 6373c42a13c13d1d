//! The work-items that are run one by one.

use crate::eval::{Run, Scope};
use crate::inputs::Shape;
use crate::witness::LARGEST_GROUP;

/// Where the driver chooses the groups, so many work-items in a row are run in the place of one.
const ROW: u64 = 32;

/// One exact run.
pub struct Sample {
    pub items: Vec<Scope>,
    pub run: Run,
    /// Its work-items are one group, and not only neighbours.
    pub is_group: bool,
}

/// The group of a work-item, or its row. `None` if that is too large.
pub fn around(shape: &Shape, id: [u64; 3]) -> Option<Scope> {
    let mut scope = Scope::whole(shape);
    let last_of_row = scope.0[3][1];
    (0..3).for_each(|axis| scope.0[3 + axis] = [id[axis] / shape.local.map_or(1, |local| local[axis].max(1)); 2]);
    if shape.local.is_none() {
        scope.0[3] = [id[0] / ROW * ROW, last_of_row.min(id[0] / ROW * ROW + ROW - 1)];
    }
    (scope.count() <= LARGEST_GROUP).then_some(scope)
}

/// The first, those next to it in each dimension, a middle one and the last. With `wants_all`, the others follow.
pub fn scopes(shape: &Shape, wants_all: bool) -> Vec<Scope> {
    let (step, last) = (shape.local.unwrap_or([ROW, 1, 1]).map(|step| step.max(1)), shape.global.map(|size| size - 1));
    let next = [0, 1, 2].map(|axis| [0, 1, 2].map(|other| if other == axis { step[axis].min(last[axis]) } else { 0 }));
    let mut ids = [&[[0; 3]][..], &next, &[last, last.map(|last| last / 2)]].concat();
    if wants_all {
        let [columns, rows, planes] = [0, 1, 2].map(|axis| (0..=last[axis]).step_by(step[axis] as usize));
        ids.extend(
            planes
                .flat_map(|z| rows.clone().map(move |y| (y, z)))
                .flat_map(|(y, z)| columns.clone().map(move |x| [x, y, z])),
        );
    }
    let mut known = rustc_hash::FxHashSet::default();
    ids.into_iter().filter_map(|id| around(shape, id)).filter(|scope| known.insert(scope.0)).collect()
}
