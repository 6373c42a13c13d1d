//! Gives a launch its verdict.

use crate::doubt::{Doubts, may_be_order};
use crate::gap::{Gap, KEEP_RESULTS};
use crate::protocol::{Job, Ran};
use crate::remote::Failure;
use crate::runner::{Reference, Runner, matches};
use crate::verdict::{Replayed, Times, Verdict};
use anyhow::Result;
use rustc_hash::FxHashMap;
use ur_trace::capture::Captured;
use ur_trace::format::capture::Hash;

/// How often a launch that differs is run again to see whether it is stable, without and with atomics.
const RERUNS: [u32; 2] = [2, 10];

pub struct Judge<'a> {
    pub runner: Runner<'a>,
    /// By kernel, why its later launches are not tried. With `true`, only those that have a stray pointer.
    hopeless: FxHashMap<(u32, bool), String>,
    /// For each result that could not be made again: the call that it goes back to, and that call's verdict.
    lost: FxHashMap<Hash, (u64, Verdict)>,
    doubts: Doubts<'a>,
    /// The launches that did not run, since they need the results of an unstable one.
    pub after_unstable: u64,
}

impl<'a> Judge<'a> {
    pub fn new(runner: Runner<'a>, doubts: Doubts<'a>) -> Self {
        Self { runner, hopeless: FxHashMap::default(), lost: FxHashMap::default(), doubts, after_unstable: 0 }
    }

    /// The launch that is to blame for an input that cannot be had. An unstable one is the last to be blamed.
    fn lost_by(&self, launch: &Captured) -> Option<(u64, Verdict)> {
        let lost = launch.inputs().filter(|&hash| !self.runner.supply.has(hash));
        let causes = lost.map(|hash| self.lost.get(&hash).copied().unwrap_or_default());
        causes.min_by_key(|&(_, verdict)| verdict == Verdict::Unstable)
    }

    /// `is_wanted` is false for a launch that runs only for its results.
    pub fn judge(&mut self, position: usize, launch: &'a Captured, is_wanted: bool) -> Result<Replayed> {
        let replayed = self.verdict(position, launch, is_wanted)?;
        if self.runner.harvest(position, launch)? {
            self.runner.run_as_captured(launch)?;
            self.runner.harvest(position, launch)?;
            let missing = launch.produced().filter(|&hash| self.runner.supply.wants(hash, position));
            let cause = self.lost_by(launch).unwrap_or((launch.call, replayed.verdict));
            self.lost.extend(missing.map(|hash| (hash, cause)));
        }
        self.runner.supply.finish(position, launch);
        Ok(replayed)
    }

    /// Why it cannot be tried.
    fn obstacle(&self, launch: &Captured, job: &Job, stray: Option<&String>) -> Option<String> {
        let ready = &self.runner.chosen.as_ref()?.ready;
        let is_binary = job.programs.iter().flat_map(|program| &program.modules).any(|module| module.is_binary);
        let hopeless = job.kernels.iter().flat_map(|kernel| [(kernel.id, false), (kernel.id, stray.is_some())]);
        let obstacles = [
            launch.launch.lacks.as_ref().map(|why| format!("it could not be captured: {why}")),
            (is_binary && launch.launch.backend != ready.backend)
                .then(|| format!("the device cannot run its code, which is a binary for {}", launch.launch.backend)),
            hopeless.into_iter().find_map(|key| self.hopeless.get(&key)).cloned(),
            stray.filter(|_| !ready.faults).cloned(),
        ];
        obstacles.into_iter().flatten().next()
    }

    /// `different`, unless the capture may lack something that the launch used.
    fn blame(
        &self,
        launch: &Captured,
        job: &Job,
        reference: &Reference,
        has_strayed: bool,
        what: &str,
    ) -> (Verdict, String) {
        match self.doubts.of(&self.runner, launch, job, reference, has_strayed) {
            Some(doubt) => (Verdict::NotRun, format!("it cannot be judged, since {doubt}. Here, {what}")),
            None => (Verdict::Different, what.into()),
        }
    }

    fn failed(&mut self, launch: &'a Captured, job: &Job, failure: Failure) -> Result<Replayed> {
        let text = failure.to_string();
        let later = match failure {
            Failure::TimedOut(_) => Some(format!("its kernel did not end in launch #{}", launch.call)),
            Failure::Crashed(_) | Failure::Strayed(_) => None,
            Failure::Refused(_) => Some(text.clone()).filter(|text| text.contains(crate::worker::CANNOT_RUN)),
        };
        if let ([kernel], Some(later)) = (&job.kernels[..], later) {
            self.hopeless.insert((kernel.id, false), later);
        }
        let (verdict, reason) = match failure {
            Failure::Refused(_) => (Verdict::NotRun, text),
            _ if launch.outcome().is_none() => {
                (Verdict::Different, format!("{text}. It did not end well when it was captured either"))
            }
            _ => {
                let reference = self.runner.run_as_captured(launch)?;
                self.blame(launch, job, &reference, matches!(failure, Failure::Strayed(_)), &text)
            }
        };
        Ok(Replayed::because(verdict, reason))
    }

    fn verdict(&mut self, position: usize, launch: &'a Captured, is_wanted: bool) -> Result<Replayed> {
        let mut job = self.runner.job(launch);
        let strays = launch
            .launch
            .dispatches()
            .filter(|_| launch.outcome().is_some())
            .flat_map(|dispatch| self.runner.uses.strays(dispatch));
        let stray = strays
            .map(|stray| {
                format!(
                    "argument {} points to memory that UR did not allocate, and that is not in the capture",
                    stray.0
                )
            })
            .next();
        if let Some(reason) = self.obstacle(launch, &job, stray.as_ref()) {
            return Ok(Replayed::because(Verdict::NotRun, reason));
        }
        if let Some((call, verdict)) = self.lost_by(launch) {
            let is_unstable = verdict == Verdict::Unstable;
            self.after_unstable += u64::from(is_unstable && is_wanted);
            let (verdict, why) =
                if is_unstable { (verdict, "is unstable") } else { (Verdict::NotRun, "could not be made again") };
            let reason = format!("it needs the results of launch #{call}, which {why}. {KEEP_RESULTS}");
            return Ok(Replayed::because(verdict, reason));
        }
        let mut first = self.runner.run(launch, &job)?;
        let is_right = |run: &Result<Ran, Failure>| run.as_ref().is_ok_and(|ran| matches(launch, ran));
        // One that ran to the same results has not followed its stray pointer.
        if let Some(stray) = stray.filter(|_| !is_right(&first)) {
            self.hopeless.extend(job.kernels.iter().map(|kernel| ((kernel.id, true), stray.clone())));
            return Ok(Replayed::because(Verdict::NotRun, stray));
        }
        // Its results may depend on its addresses, or a number may have been taken for one. And with nothing else at
        // the program's addresses, a kernel that reaches for another allocation faults.
        let mut follows_addresses = false;
        let has_addresses = launch.reached.iter().any(|reached| reached.memory.address != 0);
        let may_mend = !matches!(first, Err(Failure::Refused(_) | Failure::TimedOut(_))) && launch.outcome().is_some();
        if !is_right(&first) && may_mend && has_addresses {
            let alone = Job { is_fixed: true, is_alone: true, ..job.clone() };
            match (self.runner.run(launch, &alone)?, &first) {
                (again, _) if is_right(&again) => (job, first) = (Job { is_alone: false, ..alone }, again),
                (again @ Err(Failure::Strayed(_)), _) => first = again,
                (Ok(fixed), Ok(moved)) => follows_addresses = fixed.memories != moved.memories,
                _ => {}
            }
        }
        let mut ran = match first {
            Ok(ran) => ran,
            Err(failure) => return self.failed(launch, &job, failure),
        };
        if launch.outcome().is_none() {
            let release = &self.runner.capture.process.release;
            let then = launch.results.as_ref().map(|results| format!("it gave {}", release.result(results.result)));
            let then = then.unwrap_or("the capture ends during it".into());
            return Ok(Replayed::because(
                Verdict::NotRun,
                format!("it ran to its end, but there are no results to compare, since {then}"),
            ));
        }
        let is_first_right = matches(launch, &ran);
        let reruns =
            if is_first_right { 0 } else { RERUNS[usize::from(self.runner.uses.may_be_unstable(&launch.launch))] };
        let (repeats, mut times, mut is_stable) =
            (if is_wanted { self.runner.options.repeat } else { 0 }, Vec::new(), true);
        for run in 0..reruns.max(repeats) {
            if matches(launch, &ran) {
                self.runner.harvest(position, launch)?;
            }
            let again = match self.runner.run(launch, &job)? {
                Ok(again) => again,
                Err(failure) => return self.failed(launch, &job, failure),
            };
            is_stable &= again.memories == ran.memories;
            times.extend(again.ns.filter(|_| run < repeats));
            ran = again;
        }
        let replayed = match (matches(launch, &ran), is_stable) {
            (true, true) => Replayed { verdict: Verdict::Identical, ..Replayed::default() },
            (true, false) => Replayed::because(
                Verdict::Unstable,
                "its results change from run to run, and one run matched the capture",
            ),
            (false, _) => self.unlike(launch, &job, &ran, is_stable, follows_addresses)?,
        };
        times.sort_unstable();
        let times = times.first().zip(times.last()).map(|(&min_ns, &max_ns)| Times {
            min_ns,
            median_ns: times[times.len() / 2],
            max_ns,
        });
        Ok(Replayed { times, ..replayed })
    }

    /// For a launch whose last run, `ran`, did not give the captured results.
    fn unlike(
        &mut self,
        launch: &'a Captured,
        job: &Job,
        ran: &Ran,
        is_stable: bool,
        has_strayed: bool,
    ) -> Result<Replayed> {
        // That device makes the results again that the capture lacks, and shows whether the capture is enough for them.
        let lacks_values = !launch.produced().all(|hash| self.runner.has(hash));
        let reference = lacks_values.then(|| self.runner.run_as_captured(launch)).transpose()?;
        let gap = Gap::of(&mut self.runner, launch, ran)?;
        let (verdict, reason) = match &gap.text {
            text if !is_stable => {
                (Verdict::Unstable, format!("its results change from run to run. In the last, {text}"))
            }
            text if gap.is_close => (Verdict::Close, text.clone()),
            text if may_be_order(&self.runner, launch, &gap) => {
                let how = if gap.is_reordered { "are the captured ones in another order" } else { "differ" };
                (Verdict::Unstable, format!("its results {how}, and may depend on the order of its work-items: {text}"))
            }
            text => {
                let reference = reference.map_or_else(|| self.runner.run_as_captured(launch), Ok)?;
                self.blame(launch, job, &reference, has_strayed, text)
            }
        };
        Ok(Replayed { error: gap.error, ..Replayed::because(verdict, reason) })
    }
}
