//! Says what the host has done too soon, in the terms of the program's source.

use super::findings::{Access, Findings};
use super::{inside, users::Turn};
use crate::rules::{Rule, Severity};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use ur_kernel::{Way, Witness};
use ur_model::{Job, Kind, Known, Part, Through};
use ur_trace::format::notes::Source;
use ur_trace::format::watch::{Deed, Touch};
use ur_trace::recording::Frame;

/// The work's side.
pub struct Race<'r, 'a> {
    pub job: &'r Job<'a>,
    pub part: &'r Part<'a>,
    pub turn: Turn,
    pub way: Way,
    pub witness: Witness,
    pub is_sure: bool,
}

/// An atomic load or store is an ordinary instruction, so only its function tells.
pub fn is_in_atomic(stack: &[Frame]) -> bool {
    let mut inner = stack.iter().take_while(|frame| !frame.is_the_programs());
    inner.any(|frame| {
        [&frame.source.file, &frame.source.function].into_iter().flatten().any(|name| name.contains("atomic"))
    })
}

/// What a load of a vector says of the bytes that the program wants. Intel's compiler brings its own functions on memory
/// and strings, of which those that copy read exactly, and the others may read past an end.
pub fn wide_read(stack: &[Frame]) -> Option<Deed> {
    match stack.first().and_then(|frame| frame.source.function.as_deref()).filter(|name| name.starts_with("__intel_")) {
        Some(name) => (name.contains("memcpy") || name.contains("memmove")).then_some(Deed::Read),
        None => Some(Deed::WideRead),
    }
}

/// A line says enough without its function.
fn at(source: Option<&Source>) -> String {
    let short = |source: &Source| Source {
        function: source.function.clone().filter(|_| source.line.is_none()),
        ..source.clone()
    };
    source
        .map(|source| format!(" {} {}", if source.file.is_some() { "at" } else { "in" }, short(source)))
        .unwrap_or_default()
}

impl Race<'_, '_> {
    /// Such as `sums[7]`, as the kernel calls it.
    fn element(&self) -> Option<String> {
        let (Through::Argument(index), (_, pointer)) = self.part.through.zip(self.part.pointer())? else { return None };
        let (name, (size, _)) =
            self.job.launch.as_ref()?.kernel.argument_name(index as u32).zip(inside::unit(self.witness.element))?;
        Some(format!("{name}[{}]", (self.witness.byte - i128::from(pointer)).div_euclid(size)))
    }

    fn message(&self, known: &Known, deed: Deed, [host, device]: [Option<&Source>; 2]) -> String {
        let (host, mark, byte) = (at(host), self.turn.mark, self.witness.byte as u64);
        let place = match self.part.area.kind {
            Kind::Plain => format!("the {} at {byte:#x}", if deed == Deed::Return { "variable" } else { "memory" }),
            _ => self.part.area.name_byte(byte),
        };
        let (done, moment) = match deed {
            Deed::Free => (format!("the host{host} frees {place}"), "before it is freed"),
            Deed::Return => (format!("a function ends{host}, and with it {place}"), "before the function returns"),
            Deed::Changed => {
                (format!("the host writes or frees {place}, or leaves the function that holds it"), "first")
            }
            Deed::Write | Deed::Atomic => (format!("the host{host} writes {place}"), "before the write"),
            Deed::Read | Deed::WideRead | Deed::Unseen { .. } => {
                (format!("the host{host} reads {place}"), "before the read")
            }
        };
        let element = self.element().map(|element| format!(" as {element}")).unwrap_or_default();
        let verb = match self.way {
            Way::AtomicUpdate => "updates",
            way if way.writes() => "writes",
            _ => "reads",
        };
        let doubt = match (self.is_sure, self.way) {
            (true, _) => "",
            (false, Way::AtomicUpdate) => " That is right only if the host polls it, with an atomic.",
            (false, _) => " Whether the kernel takes that byte depends on data.",
        };
        let queue = known.objects.last_seen(self.turn.queue).map_or("its queue".into(), |queue| queue.name.to_string());
        format!(
            "{done}, with no wait for {}, which {verb} it{element}{}.{doubt} Wait for the event of #{}, or for {queue}, {moment}",
            self.job.name(),
            at(device),
            mark.id
        )
    }
}

pub fn report(known: &Known, touch: &Touch, race: Race, findings: &mut Findings) {
    let (process, mark) = (known.process, race.turn.mark);
    let (host, call) = (process.source(touch.source), process.source(race.job.mark.origin));
    let device = inside::source(&race.witness).or_else(|| call.cloned());
    let case = FxBuildHasher.hash_one((race.job.family(), call, host));
    let describe = || (race.message(known, touch.deed, [host, device.as_ref()]), race.part.area.history());
    let Some(finding) = findings.case(Rule::HostRace, Severity::of(race.is_sure), mark, case, describe) else { return };
    let way = match touch.deed {
        Deed::Read | Deed::WideRead => "read",
        Deed::Atomic => "atomic",
        _ => "write",
    };
    let work_item = race.job.launch.as_ref().map(|launch| inside::work_item(process, launch, &race.witness));
    finding.accesses = vec![
        Access {
            side: "host",
            way,
            work_item: None,
            source: host.cloned(),
            stack: process.stack(touch.source).to_vec(),
        },
        Access { side: "device", way: inside::way_name(race.way), work_item, source: device, stack: Vec::new() },
    ];
}
