//! The rule on device memory that is read before anything could have written it.

use super::findings::Findings;
use super::jobs::Job;
use super::parts::{Area, Kind, Part, Reach, join};
use crate::count;
use crate::model::{Facts, Known, Mark, State};
use crate::rules::{Rule, Severity};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{hash::BuildHasher, ops::RangeInclusive};
use ur_abi::{Action, Space};
use ur_trace::format::touches::Way;
use ur_trace::timeline::CallView;

/// What copies and fills have written of an area, with the last of them.
type Written = Option<(RangeInclusive<u64>, Mark)>;

#[derive(Default)]
pub struct Unwritten {
    /// By key, the areas of which some bytes cannot have been written.
    areas: FxHashMap<u64, Written>,
    /// Why memory may be written with no call to UR.
    pub bypass: Option<String>,
    /// The program has a native context, queue or buffer.
    pub has_native_handles: bool,
}

/// A byte that this part surely reads, outside what was written, and before its own job can have written it.
fn first_read(job: &Job, part: &Part, written: &Written) -> Option<(Way, u64)> {
    let is_same = |it: &&Part| it.area.key() == part.area.key();
    let own =
        job.parts.iter().filter(is_same).flat_map(Part::uses).filter(|(_, way)| way.writes()).map(|(at, _)| at).min();
    let is_first = |&(at, way): &(usize, Way)| way.reads() && way != Way::AtomicRead && own.is_none_or(|own| at <= own);
    let is_blank =
        |byte: &u64| part.area.holds(*byte) && written.as_ref().is_none_or(|(bytes, _)| !bytes.contains(byte));
    let next = written.as_ref().and_then(|(bytes, _)| bytes.end().checked_add(1));
    part.uses().into_iter().filter(is_first).find_map(|(used, way)| {
        let mut bytes = next.into_iter().chain(part.samples(used).into_iter().flatten()).filter(is_blank);
        bytes.find(|&byte| part.takes(used, byte) == Some(true)).map(|byte| (way, byte))
    })
}

fn describe(job: &Job, part: &Part, written: &Written, (way, byte): (Way, u64)) -> String {
    let through = part.through_text();
    let is_sum = way.writes() || part.has(Way::writes);
    let advice = match written {
        Some((bytes, mark)) => {
            let (size, from) = (count(bytes.end() - bytes.start() + 1, "byte"), bytes.start() - part.area.start);
            let is_count =
                from == 0 && [2, 4, 8, 16].iter().any(|it| (bytes.end() - bytes.start() + 1) * it == part.area.size);
            let hint = if is_count { ". Is its size a number of elements, with no sizeof?" } else { "" };
            format!("Only {size} from byte {from} had been, last by #{}{hint}", mark.id)
        }
        None if is_sum => "If it sums into that memory, fill it with zeros first".into(),
        None if job.kernel.is_some() => "Is an upload missing?".into(),
        None => "Is the work that should write it missing, or given another pointer?".into(),
    };
    let verb = if is_sum { "updates" } else { "reads" };
    format!("{} {verb} {}{through}, which nothing has written. {advice}", job.name(), part.area.name_byte(byte))
}

impl Unwritten {
    /// For every call, before its jobs.
    pub fn see(&mut self, known: &Known, facts: &Facts, call: &CallView) {
        let (args, function) = (call.args(), call.declaration());
        let effects = &function.effects;
        let wrapped = effects.creates.as_ref().filter(|_| effects.action == Some(Action::Wrap));
        let is_native =
            matches!(function.kind_of(effects.exposes.as_ref().or(wrapped)), Some("context" | "queue" | "mem"));
        self.has_native_handles |= is_native;
        if !call.failed()
            && (is_native || effects.action == Some(Action::Share) || !(effects.classified || function.is_query()))
        {
            self.bypass.get_or_insert_with(|| format!("it has called {}", function.name));
        }
        if self.bypass.is_some() || !known.is_whole_at(call.start) {
            return self.areas.clear();
        }
        let freed = args.value(&effects.frees).and_then(|it| known.memory.live(it)).map(|it| it.made);
        let released =
            args.value(&effects.releases).and_then(|it| known.objects.live(it)).filter(|it| it.references == 1);
        freed.or(released.map(|it| it.made)).inspect(|it| _ = self.areas.remove(&it.id));
        let is_blank = |(_, it): &(_, crate::model::Object)| matches!(&it.state, State::Buffer(it) if it.is_blank && it.made == facts.mark);
        if facts.allocation.as_ref().is_some_and(|it| it.space == Space::Device) || facts.objects.iter().any(is_blank) {
            self.areas.insert(facts.mark.id, None);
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
        let is_on_host = |it: &Part| matches!(it.area.kind, Kind::Plain | Kind::Usm(Space::Host));
        for part in &job.parts {
            let Some(written) = self.areas.get(&part.area.key()) else { continue };
            // Programs copy blank memory around, and copy back more than they use. So does SYCL with its buffers.
            let is_download =
                written.is_none() && part.area.kind == Kind::Usm(Space::Device) && job.parts.iter().any(is_on_host);
            let Some(read) = (job.launch.is_some() || is_download).then(|| first_read(job, part, written)).flatten()
            else {
                continue;
            };
            let case = FxBuildHasher.hash_one((
                job.name(),
                findings.process.source(job.mark.origin),
                part.through.and_then(|it| it.argument()),
            ));
            findings.case(Rule::UninitializedRead, Severity::Warning, at, case, || {
                let history =
                    part.area.history().into_iter().chain(written.as_ref().map(|it| ("partly written", it.1)));
                (describe(job, part, written, read), history.collect())
            });
            self.areas.remove(&part.area.key());
        }
        job.may_write.iter().for_each(|key| _ = self.areas.remove(key));
        for part in &job.parts {
            if let Reach::Rows(Way::Write, bytes, _) = &part.reach {
                self.write(part.area, bytes.clone(), at);
            }
        }
    }

    fn write(&mut self, area: Area, bytes: RangeInclusive<u64>, at: Mark) {
        let Some(written) = self.areas.get_mut(&area.key()) else { return };
        let all = written.take().into_iter().map(|it| it.0).fold(bytes, join);
        match *all.start() == area.start && all.end() - all.start() >= area.size.saturating_sub(1) {
            true => _ = self.areas.remove(&area.key()),
            false => *written = Some((all, at)),
        }
    }
}
