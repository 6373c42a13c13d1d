//! The rule on device memory that is read before anything could have written it.

use super::findings::Findings;
use crate::count;
use crate::rules::{Rule, Severity};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use ur_abi::Space;
use ur_kernel::{Answer, Bytes, Undecided, Way};
use ur_model::Budget;
use ur_model::{Doubt, Facts, Job, Kind, Known, Mark, Part, Span, State, Through};
use ur_trace::{format::notes::Source, timeline::CallView};

/// Past this many sets of written bytes in one area, the nearest are merged.
const MOST_SETS: usize = 32;
/// So many stretches of written bytes are passed over in the search for a blank one.
const MOST_SKIPS: usize = 4096;
const MOST_REMEMBERED: usize = 256;

/// What may have been written of an area.
#[derive(Default)]
struct Written {
    sets: Vec<Bytes>,
    /// The last work that added to them, and whether all were copies and fills.
    last: Option<(Mark, bool)>,
    /// The ids of the parts that were found to read nothing else.
    readers: FxHashSet<u64>,
}

impl Written {
    fn add(&mut self, bytes: Bytes, at: Mark, is_copy: bool) {
        if self.sets.iter().any(|set| set.covers(&bytes)) {
            return;
        }
        self.last = Some((at, is_copy && self.last.is_none_or(|(_, were_copies)| were_copies)));
        self.sets.retain(|set| !bytes.covers(set));
        let (waste, is_full) =
            (|set: &Bytes| set.hull(&bytes).count() - set.count() - bytes.count(), self.sets.len() >= MOST_SETS);
        match self.sets.iter_mut().min_by_key(|set| waste(set)).filter(|set| is_full || waste(set) <= 0) {
            Some(set) => *set = set.hull(&bytes),
            None => self.sets.push(bytes),
        }
    }
}

/// A byte that a span surely reads, and that is in none of the sets.
fn blank_read(part: &Part, span: &Span, sets: &[Bytes], budget: &mut u64) -> Answer<u64> {
    let (mut byte, mut searches) = (span.bytes.first, 0);
    for _ in 0..MOST_SKIPS {
        let Some(next) = span.bytes.next_from(byte).filter(|_| !sets.iter().any(|set| set.covers(&span.bytes))) else {
            return Answer::No;
        };
        if let Some(end) = sets.iter().filter_map(|set| set.end_of_row(next)).max() {
            byte = end + 1;
            continue;
        }
        byte = sets.iter().filter_map(|set| set.next_from(next)).fold(span.bytes.last + 1, i128::min);
        match part.find(span, Some(Bytes::between(next, byte - 1)), budget) {
            Answer::Yes(witness) if witness.is_sure => return Answer::Yes(witness.byte as u64),
            Answer::No if searches < 8 => searches += 1,
            _ => break,
        }
    }
    Answer::Unknown(Undecided::Budget)
}

#[derive(Default)]
pub struct Unwritten {
    /// By key, the areas of which some bytes cannot have been written.
    areas: FxHashMap<u64, Written>,
    budget: Budget,
}

/// A byte that this part surely reads, outside what was written, and before its own job can have written it.
fn first_read(job: &Job, part: &Part, written: &Written, budget: &mut u64) -> Answer<(Way, u64)> {
    let (order, mut answer) = (|span: &Span| span.used.map_or(0, |used| used.order), Answer::No);
    let same = job.parts.iter().filter(|other| other.area.key() == part.area.key());
    let own: Vec<_> = same.flat_map(Part::spans).filter(|span| span.way.writes()).collect();
    for span in part.spans_inside().filter(|span| span.way.reads() && span.way != Way::AtomicRead) {
        let is_first = own.iter().all(|write| order(&span) <= order(write));
        let sets = Vec::from_iter(
            own.iter().filter(|_| !is_first).map(|write| write.bytes).chain(written.sets.iter().copied()),
        );
        match blank_read(part, &span, &sets, budget) {
            Answer::Yes(byte) => return Answer::Yes((span.way, byte)),
            Answer::Unknown(why) => answer = Answer::Unknown(why),
            Answer::No => {}
        }
    }
    answer
}

fn describe(job: &Job, part: &Part, written: &Written, (way, byte): (Way, u64)) -> String {
    let is_sum = way.writes() || part.has(Way::writes);
    let advice = match (written.last, &written.sets[..]) {
        (Some((mark, is_copy)), [only]) if only.count() == only.last - only.first + 1 => {
            let (size, from) = (only.count() as u64, only.first as u64 - part.area.start);
            let is_count = is_copy && from == 0 && [2, 4, 8, 16].iter().any(|element| size * element == part.area.size);
            let hint = if is_count { ". Is its size a number of elements, with no sizeof?" } else { "" };
            format!("Only {} from byte {from} had been, last by #{}{hint}", count(size, "byte"), mark.id)
        }
        (Some((mark, _)), _) => format!("Only other bytes of it had been, last by #{}", mark.id),
        (None, _) if is_sum => "If it sums into that memory, fill it with zeros first".into(),
        (None, _) if job.kernel.is_some() => "Is an upload missing?".into(),
        (None, _) => "Is the work that should write it missing, or given another pointer?".into(),
    };
    let (verb, through) = (if is_sum { "updates" } else { "reads" }, part.through_text());
    format!("{} {verb} {}{through}, which nothing has written. {advice}", job.name(), part.area.name_byte(byte))
}

impl Unwritten {
    /// For every call, before its jobs.
    pub fn see(&mut self, known: &Known, facts: &Facts, call: &CallView) {
        let (args, effects) = (call.args(), &call.declaration().effects);
        if known.bypass.is_some() || !known.is_whole_at(call.start) {
            return self.areas.clear();
        }
        let freed =
            args.value(&effects.frees).and_then(|address| known.memory.live(address)).map(|allocation| allocation.made);
        let released = args
            .value(&effects.releases)
            .and_then(|handle| known.objects.live(handle))
            .filter(|object| object.references == 1);
        freed.or(released.map(|object| object.made)).inspect(|made| _ = self.areas.remove(&made.id));
        let is_blank = |(_, object): &(_, ur_model::Object)| matches!(&object.state, State::Buffer(object) if object.is_blank && object.made == facts.mark);
        let is_on_device = facts.allocation.as_ref().is_some_and(|allocation| allocation.space == Space::Device);
        if (is_on_device && !known.lent.contains(&facts.mark.id)) || facts.objects.iter().any(is_blank) {
            self.areas.insert(facts.mark.id, Written::default());
        }
    }

    /// `at` is the call that runs it.
    pub fn run(&mut self, job: &Job, at: Mark, findings: &mut Findings) {
        if job.writes_anywhere {
            self.areas.clear();
        }
        if self.areas.is_empty() {
            return;
        }
        self.budget.grow();
        let is_on_host = |part: &Part| matches!(part.area.kind, Kind::Plain | Kind::Usm(Space::Host));
        for part in &job.parts {
            let Some(written) = self.areas.get_mut(&part.area.key()) else { continue };
            // Programs copy blank memory around, and copy back more than they use. So does SYCL with its buffers.
            let is_download = written.sets.is_empty()
                && part.area.kind == Kind::Usm(Space::Device)
                && job.parts.iter().any(is_on_host);
            if !(job.launch.is_some() || is_download) || written.readers.contains(&part.id) {
                continue;
            }
            match first_read(job, part, written, &mut self.budget.0) {
                Answer::Yes(read) => {
                    let source = findings.process.source(job.mark.origin).map(Source::line_key);
                    let case = FxBuildHasher.hash_one((job.family(), source, part.through.and_then(Through::argument)));
                    let history =
                        part.area.history().into_iter().chain(written.last.map(|(mark, _)| ("partly written", mark)));
                    let describe = || (describe(job, part, written, read), history.collect());
                    findings.case(Rule::UninitializedRead, Severity::Warning, at, case, describe);
                    self.areas.remove(&part.area.key());
                }
                Answer::No if written.readers.len() < MOST_REMEMBERED => _ = written.readers.insert(part.id),
                Answer::No => {}
                Answer::Unknown(_) => job.add_doubt(Some(Doubt::Sampled)),
            }
        }
        job.may_write.iter().for_each(|key| _ = self.areas.remove(key));
        job.parts.iter().for_each(|part| self.write(part, at));
    }

    fn write(&mut self, part: &Part, at: Mark) {
        let Some(written) = self.areas.get_mut(&part.area.key()) else { return };
        let writes = part.spans_inside().filter(|span| span.way.writes());
        writes.for_each(|span| written.add(span.bytes, at, span.used.is_none()));
        if written.sets.iter().any(|set| set.covers(&part.area.bytes())) {
            self.areas.remove(&part.area.key());
        }
    }
}
