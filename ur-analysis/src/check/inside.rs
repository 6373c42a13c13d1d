//! Says what is wrong inside a launch, in the terms of its source.

use super::findings::{Access, Findings};
use crate::rules::{Rule, Severity};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use ur_kernel::{Deed, Fault, FaultKind, Launch, Memory, Way, Witness, Word};
use ur_model::{History, Job, Kind, Part, Verdict};
use ur_trace::{format::notes::Source, recording::Process};

/// The size of an element, and what several are called.
pub(super) fn unit(element: Option<&str>) -> Option<(i128, &'static str)> {
    Some(match element? {
        "f16" | "bf16" | "i16" => (2, "16-bit numbers"),
        "f32" => (4, "floats"),
        "f64" => (8, "doubles"),
        "i8" => (1, "bytes"),
        "i32" => (4, "32-bit values"),
        "i64" => (8, "64-bit values"),
        "pointer" => (8, "pointers"),
        _ => return None,
    })
}

pub(super) fn source(witness: &Witness) -> Option<Source> {
    witness.line.as_ref().map(|line| Source {
        file: Some(line.file.to_string()),
        line: Some(line.line),
        ..Source::default()
    })
}

fn verb(way: Way) -> &'static str {
    match way {
        Way::Read => "reads",
        Way::Write => "writes",
        Way::AtomicRead => "atomically reads",
        Way::AtomicWrite | Way::AtomicUpdate => "atomically writes",
    }
}

pub(super) fn way_name(way: Way) -> &'static str {
    match way {
        Way::Read => "read",
        Way::Write => "write",
        _ => "atomic",
    }
}

/// As the program counts. SYCL's last dimension is UR's first.
fn id(process: &Process, launch: &Launch, witness: &Witness) -> Vec<u64> {
    let dimensions = launch.shape.global.iter().rposition(|&size| size > 1).map_or(1, |last| last + 1);
    let mut id = witness.item[..dimensions].to_vec();
    if process.runtime.through_sycl {
        id.reverse();
    }
    id
}

pub(super) fn work_item(process: &Process, launch: &Launch, witness: &Witness) -> [u64; 3] {
    let id = id(process, launch, witness);
    std::array::from_fn(|axis| id.get(axis).copied().unwrap_or(0))
}

struct Teller<'t, 'a> {
    job: &'t Job<'a>,
    launch: &'t Launch<'a>,
    process: &'t Process,
}

impl Teller<'_, '_> {
    /// Such as `work-item 60` or `work-item (3, 0)`.
    fn item(&self, witness: &Witness) -> String {
        match &Vec::from_iter(id(self.process, self.launch, witness).iter().map(u64::to_string))[..] {
            [only] => format!("work-item {only}"),
            all => format!("work-item ({})", all.join(", ")),
        }
    }

    fn part(&self, deed: &Deed) -> Option<&Part<'_>> {
        let Some((Memory::Global(word), _)) = deed.access else { return None };
        let holds = |part: &&Part| word.is_some() || part.area.bytes().holds(deed.witness.byte);
        self.job.parts.iter().filter(|part| part.pointer().is_some_and(|(own, _)| own == word)).find(holds)
    }

    /// Its name in the source, or else what it is.
    fn memory(&self, deed: &Deed) -> Result<String, String> {
        let (kernel, memory) = (self.launch.kernel, deed.access.as_ref().map(|(memory, _)| memory));
        let named = |index| kernel.argument_name(index).map(String::from);
        let block = || self.part(deed)?.block.as_ref()?.name.clone();
        match memory {
            Some(&Memory::Global(Some(Word::Argument { index, offset, .. }))) => {
                match self.part(deed).and_then(|part| part.through) {
                    Some(ur_model::Through::Argument(_)) | None => {
                        named(index).or_else(block).ok_or(format!("argument {index}"))
                    }
                    Some(_) => block().ok_or(format!(
                        "the pointer at byte {offset} of {}",
                        named(index).unwrap_or(format!("argument {index}"))
                    )),
                }
            }
            Some(&Memory::Global(Some(Word::Global { variable, .. }))) => {
                Err(format!("the device global {}", kernel.global(variable).0))
            }
            Some(&Memory::Global(Some(word @ Word::Memory { .. }))) => {
                block().ok_or(format!("the array at {:#x}", self.launch.word(word).unwrap_or(0)))
            }
            Some(&Memory::Local { argument: Some(index), .. }) => {
                named(index).ok_or(format!("the local memory of argument {index}"))
            }
            Some(Memory::Local { .. }) => Err("a local array".into()),
            Some(Memory::Private { name, .. }) => name.clone().ok_or("a private array".into()),
            _ => Err(self.part(deed).map_or("memory".into(), |part| part.area.to_string())),
        }
    }

    /// Such as `reads table[7] at solve.cpp:14`.
    fn deed(&self, deed: &Deed) -> String {
        let (witness, way) = (&deed.witness, deed.access.as_ref().map_or(Way::Read, |(_, way)| *way));
        let is_address = matches!(deed.access, Some((Memory::Global(None), _)));
        let byte = witness.byte - self.part(deed).filter(|_| is_address).map_or(0, |part| part.area.start.into());
        let place = match (self.memory(deed), unit(witness.element)) {
            (Ok(name), Some((size, _))) => format!("{name}[{}]", byte.div_euclid(size)),
            (Err(what), Some((size, _))) => format!("element {} of {what}", byte.div_euclid(size)),
            (Ok(what) | Err(what), None) => format!("byte {byte} of {what}"),
        };
        format!("{} {place}{}", verb(way), at(witness))
    }

    /// Such as `table has 3072 floats (allocated at solve.cpp:9)`.
    fn extent(&self, deed: &Deed, part: Option<&Part>) -> Option<String> {
        let [first, last] = match deed.access.as_ref()?.0 {
            Memory::Local { size, .. } | Memory::Private { size, .. } => [0, i128::from(size) - 1],
            Memory::Global(_) => part?
                .pointer()
                .zip(part?.limits())
                .map(|((_, at), limits)| limits.map(|limit| limit - i128::from(at)))?,
        };
        let ((size, units), name) =
            (unit(deed.witness.element).unwrap_or((1, "bytes")), self.memory(deed).unwrap_or("it".into()));
        let made = part
            .filter(|part| part.area.kind != Kind::Global && part.block.is_none())
            .and_then(|part| self.process.source(part.area.made?.origin));
        let made = made
            .filter(|made| made.line.is_some())
            .map(|made| format!(" (allocated at {})", Source { function: None, ..made.clone() }));
        let block = part.and_then(|part| part.block.as_ref()).map(|block| format!(" (it is {block})"));
        let extent = match first {
            0 => format!("{name} has {} {units}", (last + 1) / size),
            _ => format!(
                "its {} goes only from {} to {}",
                if block.is_some() { "block" } else { "allocation" },
                -(-first).div_euclid(size),
                (last + 1).div_euclid(size) - 1
            ),
        };
        Some(extent + &made.or(block).unwrap_or_default())
    }

    fn race(&self, kind: FaultKind, [first, second]: [&Deed; 2]) -> String {
        let both = format!(
            "{} {}, {} {}",
            self.item(&first.witness),
            self.deed(first),
            self.item(&second.witness),
            self.deed(second)
        );
        let memories = [first, second].map(|deed| deed.access.as_ref().map(|(memory, _)| memory));
        let is_sum = first.witness.line == second.witness.line && memories[0] == memories[1];
        let mend = match kind {
            _ if memories[0] != memories[1] => {
                "The two lie in one allocation: give the kernel separate memory for its results"
            }
            FaultKind::Unfenced => "The barrier between them fences only other memory: use group_barrier",
            FaultKind::Overwrite => "That is harmless only if both write the same. Let one work-item write it",
            FaultKind::Race { is_in_one_group: true } if !is_sum => "Put a barrier between the two",
            FaultKind::Race { is_in_one_group: true } => {
                "If it is a sum, use an atomic_ref or a reduction. Otherwise put a barrier between the read and the write"
            }
            _ => "No barrier can, outside one group: use an atomic_ref or a reduction, or write to other memory",
        };
        format!("in {}, {both}, and nothing orders them. {mend}", self.job.name())
    }

    fn message(&self, fault: &Fault, part: Option<&Part>) -> String {
        let (name, first, last) = (self.job.name(), &fault.deeds[0], &fault.deeds[fault.deeds.len() - 1]);
        let item = self.item(&first.witness);
        match fault.kind {
            FaultKind::OutOfBounds => {
                let doubt = if first.witness.is_sure { "" } else { ". Whether it does depends on its data" };
                format!(
                    "{name} {}, in {item}, but {}{doubt}",
                    self.deed(first),
                    self.extent(first, part).unwrap_or_default()
                )
            }
            FaultKind::Unwritten => {
                format!("{name} {}, in {item}, before anything has written that local memory", self.deed(first))
            }
            FaultKind::Race { .. } | FaultKind::Unfenced | FaultKind::Overwrite => self.race(fault.kind, [first, last]),
            FaultKind::Barrier { is_of_sub_group, has_ended } => {
                let (group, other) = (if is_of_sub_group { "sub-group" } else { "group" }, self.item(&last.witness));
                let again = if first.witness.byte > 1 {
                    format!(" for time number {}", first.witness.byte)
                } else {
                    String::new()
                };
                let instead =
                    if has_ended { "has ended".into() } else { format!("comes to another{}", at(&last.witness)) };
                format!(
                    "in {name}, {item} comes to a barrier or group algorithm{}{again}, but {other} of its {group} {instead}. \
                     All must come to it equally often, or a GPU may hang",
                    at(&first.witness)
                )
            }
        }
    }

    fn access(&self, deed: &Deed) -> Access {
        Access {
            side: "device",
            way: deed.access.as_ref().map_or("barrier", |&(_, way)| way_name(way)),
            work_item: Some(work_item(self.process, self.launch, &deed.witness)),
            source: source(&deed.witness),
            stack: Vec::new(),
        }
    }
}

/// Such as ` at solve.cpp:14`.
fn at(witness: &Witness) -> String {
    source(witness).map(|source| format!(" at {source}")).unwrap_or_default()
}

pub fn report(job: &Job, verdict: &Verdict, findings: &mut Findings) -> Option<()> {
    let teller = Teller { job, launch: job.launch.as_ref()?, process: findings.process };
    for (part, fault) in &verdict.faults {
        let (rule, is_proved) = match fault.kind {
            FaultKind::OutOfBounds => (Rule::KernelOutOfBounds, fault.deeds[0].witness.is_sure),
            FaultKind::Race { .. } | FaultKind::Unfenced => (Rule::KernelRace, true),
            FaultKind::Overwrite => (Rule::KernelRace, false),
            FaultKind::Barrier { .. } => (Rule::DivergentBarrier, true),
            FaultKind::Unwritten => (Rule::UninitializedRead, false),
        };
        let places = Vec::from_iter(fault.deeds.iter().map(|deed| (&deed.witness.line, teller.memory(deed))));
        let (case, part) = (FxBuildHasher.hash_one((job.family(), places)), part.map(|part| &job.parts[part]));
        let history = || part.or(teller.part(&fault.deeds[0])).map_or(History::new(), |part| part.area.history());
        if let Some(finding) =
            findings.case(rule, Severity::of(is_proved), job.mark, case, || (teller.message(fault, part), history()))
        {
            finding.accesses = fault
                .deeds
                .iter()
                .filter(|deed| {
                    deed.access.is_some() || deed.witness.line.is_some() || std::ptr::eq(*deed, &fault.deeds[0])
                })
                .map(|deed| teller.access(deed))
                .collect();
        }
    }
    Some(())
}
