//! The rules that read a capture's data: `kernel-out-of-bounds` and `nan`.

use super::findings::{Finding, Findings};
use crate::count;
use crate::data::{Element, Uses};
use crate::rules::{Rule, Severity};
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use ur_model::Mark;
use ur_trace::capture::{Capture, Captured, Reached};
use ur_trace::format::capture::{BLOCK, Change, FLOAT_SIZES, Overrun};
use ur_trace::format::spans::Origin;

/// Where the first NaN in a memory came from.
#[derive(Clone, Copy)]
struct Maker<'a> {
    launch: &'a Captured,
    change: &'a Change,
    /// The launch wrote it, and did not find it there.
    is_result: bool,
}

struct Rules<'a, 'b> {
    capture: &'a Capture<'a>,
    uses: Uses,
    /// The calls that the reader's filter keeps.
    kept: &'a FxHashSet<u64>,
    findings: &'a mut Findings<'b>,
    /// By memory, and position in [`FLOAT_SIZES`].
    makers: FxHashMap<(u32, usize), Maker<'a>>,
    has_nan: bool,
    /// The kernels whose overruns their code has already shown, with a line.
    shown: FxHashSet<u32>,
    /// A launch that is not in the capture may have written memory.
    has_gap: bool,
}

/// Its position in [`FLOAT_SIZES`].
fn float(element: Option<Element>) -> Option<usize> {
    FLOAT_SIZES.iter().position(|&size| element == Some(Element { is_float: true, size }))
}

fn quiet_nan(float: usize) -> Vec<u8> {
    [0x7e00, 0x7fc0_0000, 0x7ff8_u64 << 48][float].to_le_bytes()[..FLOAT_SIZES[float]].into()
}

impl<'a> Rules<'a, '_> {
    fn mark(&self, origin: &Origin) -> Mark {
        let (process, function) = (self.capture.process, origin.function);
        let id = process.call_id(origin).unwrap_or(0);
        let is_kept = id == 0 || self.kept.contains(&id);
        Mark { id, start: process.clock.at(origin.ticks), function, origin: origin.source, is_kept }
    }

    fn overrun(&mut self, launch: &Captured, Overrun { memory, offset, bytes }: Overrun) -> Option<()> {
        let (memory, name) = (&launch.memory(memory)?.memory, self.capture.name(&launch.launch));
        let side = if offset < 0 { "before the start" } else { "past the end" };
        let (size, space, way) = (memory.size, memory.space.name(), launch.way_to(memory));
        let message = format!(
            "{name} wrote {} {side} of {way}, which is {size} bytes of {space} memory. The nearest is at offset {offset}",
            count(bytes.into(), "byte")
        );
        let history = memory.allocated.iter().map(|origin| ("allocated", self.mark(origin))).collect();
        let (at, kernel) =
            (self.mark(&launch.launch.origin), launch.launch.dispatches().next().map_or(0, |dispatch| dispatch.kernel));
        let is_known = |finding: &Finding| {
            finding.rule == Rule::KernelOutOfBounds
                && finding.severity == Severity::Error
                && finding.at.call == at.id
                && at.id > 0
        };
        if self.findings.all.iter().any(is_known) {
            self.shown.insert(kernel);
        }
        (!self.shown.contains(&kernel)).then_some(())?;
        self.findings.case(Rule::KernelOutOfBounds, Severity::Error, at, kernel.into(), || (message, history));
        Some(())
    }

    /// Such as `element 7 (f32) of argument 1`. It counts from where the argument points.
    fn place(Maker { launch, change, .. }: Maker, float: usize) -> Option<String> {
        let (memory, offset, size) =
            (&launch.memory(change.memory)?.memory, change.new_nans[float]?, FLOAT_SIZES[float]);
        let first = launch
            .launch
            .dispatches()
            .flat_map(|dispatch| &dispatch.references)
            .find(|reference| reference.memory == memory.id);
        let element = (offset as i64 - first.map_or(0, |reference| reference.at)).div_euclid(size as i64);
        Some(format!("element {element} ({}) of {}", Element { is_float: true, size }, launch.way_to(memory)))
    }

    fn report(&mut self, maker: Maker, float: usize) -> Option<()> {
        let Maker { launch, change, is_result } = maker;
        let (name, place, at) =
            (self.capture.name(&launch.launch), Self::place(maker, float)?, self.mark(&launch.launch.origin));
        let mut values = launch.launch.dispatches().flat_map(|dispatch| &dispatch.arguments);
        let given =
            values.find(|(_, value)| value.bytes().chunks(FLOAT_SIZES[float]).any(|chunk| chunk == quiet_nan(float)));
        let (at, message, history) = match (is_result, change.by[float], given) {
            (true, _, Some((index, _))) => {
                (at, format!("the host gave {name} a NaN as argument {index}, and it wrote one to {place}"), vec![])
            }
            (true, ..) => (at, format!("{name} made a NaN from inputs that had none, in {place}"), vec![]),
            (false, Some(copy), _) => (
                self.mark(&copy),
                format!("the host wrote a NaN with this call. It is {place} of {name}"),
                vec![("read", at)],
            ),
            (false, None, _) => {
                let others = if self.has_gap { "a launch that was not captured" } else { "a library" };
                (at, format!("{place} of {name} was a NaN before the launch: the host or {others} wrote it"), vec![])
            }
        };
        let kernel = launch.launch.dispatches().next().map_or(0, |dispatch| dispatch.kernel);
        self.findings.case(Rule::Nan, Severity::Warning, at, kernel.into(), || (message, history));
        self.has_nan = true;
        Some(())
    }

    fn follow(&mut self, launch: &'a Captured, change: &'a Change, is_result: bool) {
        for float in 0..FLOAT_SIZES.len() {
            // A kernel that is given a NaN only passes it on.
            let mut given = launch.reached.iter().filter(|reached| is_result && reached.before.nans[float].is_some());
            let maker = given.find_map(|reached| self.makers.get(&(reached.memory.id, float)).copied());
            match (change.nans[float], change.new_nans[float]) {
                (None, _) => _ = self.makers.remove(&(change.memory, float)),
                (_, Some(_)) => {
                    _ = self.makers.entry((change.memory, float)).or_insert(maker.unwrap_or(Maker {
                        launch,
                        change,
                        is_result,
                    }))
                }
                _ => {}
            }
        }
    }

    /// The largest integer is a NaN too, and a struct may hold it beside a float.
    fn is_largest_integer(&self, reached: &Reached, float: usize) -> Option<bool> {
        let offset = reached.before.nans[float]? as usize;
        Some(self.capture.blocks.get(*reached.before.blocks.get(offset / BLOCK)?).ok()?.get(offset % BLOCK)? == &0xff)
    }

    fn nans(&mut self, launch: &'a Captured) {
        launch.launch.inputs.iter().for_each(|change| self.follow(launch, change, false));
        let used = |memory| self.uses.of_memory(&launch.launch, memory);
        let changes = launch.outcome().map_or(&[][..], |results| &results.changes);
        let made = changes.iter().find_map(|change| {
            Some((change, float(used(change.memory).written).filter(|&float| change.new_nans[float].is_some())?))
        });
        // Memory of no known type may hold the same NaN.
        let is_given = |reached: &Reached| match (used(reached.memory.id), made) {
            (used, Some((_, size))) if !used.is_unread && used.read.is_none() => reached.before.nans[size].is_some(),
            (used, _) => float(used.read).is_some_and(|float| reached.before.nans[float].is_some()),
        };
        let given: Vec<_> = launch.reached.iter().filter(|reached| is_given(reached)).collect();
        let earlier = given.iter().filter(|_| !self.has_nan).find_map(|reached| {
            let size = float(used(reached.memory.id).read).or(made.map(|made| made.1))?;
            // A pool holds integers too, so there it counts only if the launch passes it on.
            let is_float = float(self.uses.element(reached.memory.id)) == Some(size)
                && self.is_largest_integer(reached, size) != Some(true);
            Some((*self.makers.get(&(reached.memory.id, size)).filter(|_| is_float || made.is_some())?, size))
        });
        let own =
            made.filter(|_| given.is_empty()).map(|(change, size)| (Maker { launch, change, is_result: true }, size));
        earlier.or(own).and_then(|(maker, size)| self.report(maker, size));
        changes.iter().for_each(|change| self.follow(launch, change, true));
    }
}

/// Returns what could not be checked, and why.
pub fn check(findings: &mut Findings, kept: &FxHashSet<u64>) -> Result<Vec<String>> {
    let process = findings.process;
    let Some(capture) = &Capture::open(process)? else { return Ok(Vec::new()) };
    let has_gap = capture.is_selective();
    let mut rules = Rules {
        capture,
        uses: Uses::of(capture)?,
        kept,
        findings,
        makers: FxHashMap::default(),
        has_nan: false,
        shown: FxHashSet::default(),
        has_gap,
    };
    let (mut lacking, mut untyped) = (0, 0);
    for launch in &capture.launches {
        rules.nans(launch);
        launch
            .outcome()
            .iter()
            .flat_map(|outcome| &outcome.overruns)
            .for_each(|&overrun| _ = rules.overrun(launch, overrun));
        rules.has_gap |= launch.outcome().is_none();
        lacking += u64::from(launch.outcome().is_none());
        untyped += u64::from(launch.outcome().is_some() && !rules.uses.knows(&launch.launch));
    }
    let limits = [
        (has_gap, "data is checked only in the launches that were captured".into()),
        (
            lacking > 0,
            format!("the data of {} is not checked, for lack of results in the capture", count(lacking, "launch")),
        ),
        (untyped > 0, format!("NaNs are not looked for in {}, whose code could not be read", count(untyped, "launch"))),
    ];
    Ok(limits.into_iter().filter(|limit| limit.0).map(|limit| limit.1).collect())
}
