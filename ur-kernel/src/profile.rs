//! What a launch costs: its arithmetic, and how neighbouring work-items use memory. It runs a few work-items, and takes
//! them for all.

use crate::eval::{Request, Root, Run, Scope, Seen, run};
use crate::inputs::{Shape, Word};
use crate::ir::{Line, LineId, Way};
use crate::launch::Launch;

/// Where they lie in each dimension. They are uneven, so that no period of a launch can hide a part of it.
const PLACES: [[f64; 3]; 3] = [[0.51, 0.47, 0.53], [0.17, 0.83, 0.19], [0.81, 0.21, 0.79]];
const MOST_STEPS: u64 = 400_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target {
    /// With the word of its pointer, if that is known.
    Global(Option<Word>),
    Local,
}

/// A load or a store of one work-item, with its later turns.
#[derive(Debug, Clone)]
pub struct Site {
    pub target: Target,
    pub way: Way,
    /// All that it moves, though it may take one byte many times.
    pub bytes: f64,
    /// The offsets of its first byte and its last.
    pub span: [i128; 2],
    /// How far from it the next work-item's is. `None` if data decides.
    pub stride: Option<i128>,
    pub element: Option<&'static str>,
    pub line: Option<Line>,
}

#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub items: f64,
    /// Of the whole launch: in single or half precision, and in double.
    pub flops: [f64; 2],
    /// The line with most of those in double precision.
    pub double_line: Option<Line>,
    /// Both ways of some branches are counted.
    pub branches_on_data: bool,
    /// Only a few turns of some loop are counted.
    pub has_open_loop: bool,
    /// Those of a work-item in the middle.
    pub sites: Vec<Site>,
    /// If an address comes from dividing the work-item's id by a variable, the line of the first such access.
    pub divided_access: Option<Option<Line>>,
}

fn id_at(shape: &Shape, place: [f64; 3]) -> [u64; 3] {
    // The next one is then in the same sub-group, and nearly always in the same row.
    [0, 1, 2].map(|axis| (shape.global[axis] as f64 * place[axis]) as u64 & !u64::from(axis == 0))
}

impl Launch<'_> {
    fn count(&self, id: [u64; 3]) -> Option<Run> {
        let inputs = |word| self.word(word);
        let whole = self.kernel.request(&inputs, &self.shape, false);
        run(Request {
            launch: Some((&self.shape, Scope::of_item(&self.shape, id))),
            counts: true,
            most_steps: MOST_STEPS,
            ..whole
        })
        .ok()
    }

    /// `None` if a work-item takes too long to follow.
    pub fn profile(&self) -> Option<Profile> {
        let items = self.shape.items();
        let mut ids = Vec::from_iter(PLACES.map(|place| id_at(&self.shape, place)));
        ids.dedup();
        let runs = ids.iter().map(|&id| self.count(id)).collect::<Option<Vec<_>>>().filter(|_| items > 0.0)?;
        let line = |line: LineId| self.kernel.program.lines.get(line as usize).cloned();
        let counted = |is_double| {
            runs.iter().flat_map(|run| &run.arithmetic).filter(move |counted| counted.is_double == is_double)
        };
        let (mut next, axis) = (ids[0], (0..3).find(|&axis| ids[0][axis] + 1 < self.shape.global[axis]));
        let neighbour = axis.and_then(|axis| {
            next[axis] += 1;
            self.count(next)
        });
        let site = |(position, seen): (usize, &Seen)| {
            let target = match seen.root {
                Root::Given(word) => Target::Global(Some(word)),
                Root::Absolute | Root::Elsewhere => Target::Global(None),
                Root::Local(_) => Target::Local,
                Root::Private { .. } => return None,
            };
            let is_same = |other: &&Seen| (other.root, other.way, other.line) == (seen.root, seen.way, seen.line);
            let other = neighbour.as_ref().filter(|other| other.seen.len() == runs[0].seen.len());
            let other = other
                .and_then(|other| other.seen.get(position))
                .filter(is_same)
                .filter(|other| !(other.is_open || seen.is_open));
            let (span, stride) =
                ([seen.bytes.first, seen.bytes.last], other.map(|other| other.bytes.first - seen.bytes.first));
            Some(Site {
                target,
                way: seen.way,
                bytes: seen.volume.into(),
                span,
                stride,
                element: seen.element,
                line: line(seen.line),
            })
        };
        Some(Profile {
            items,
            flops: [false, true].map(|is_double| {
                counted(is_double).map(|counted| counted.count).sum::<f64>() * items / runs.len() as f64
            }),
            double_line: counted(true)
                .max_by(|left, right| left.count.total_cmp(&right.count))
                .and_then(|most| line(most.line)),
            branches_on_data: runs.iter().any(|run| run.branches_on_data),
            has_open_loop: runs.iter().any(|run| run.has_open_loop),
            sites: runs[0].seen.iter().enumerate().filter_map(site).collect(),
            divided_access: self.bounds.divided_access.map(line),
        })
    }
}
