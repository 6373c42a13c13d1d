//! Gives a launch its verdict.

use crate::protocol::{Job, Ran};
use crate::remote::Failure;
use crate::runner::{Runner, matches};
use crate::verdict::{Replayed, Times, Verdict};
use anyhow::Result;
use rustc_hash::FxHashMap;
use ur_analysis::{count, data::Distance};
use ur_trace::capture::Captured;
use ur_trace::format::capture::{BLOCK, Hash};

/// How often a launch that differs is run again to see whether it is stable, without and with atomics.
const RERUNS: [u32; 2] = [2, 10];
const KEEP_RESULTS: &str = "A capture with --data-results would have them";

pub struct Judge<'a> {
    pub runner: Runner<'a>,
    /// By kernel, why its later launches are not tried. With `true`, only those that have a stray pointer.
    hopeless: FxHashMap<(u32, bool), String>,
    /// The call that made each result that could not be made again.
    lost: FxHashMap<Hash, u64>,
}

/// How one run's results stand to the captured ones.
struct Gap {
    is_close: bool,
    error: Option<f64>,
    text: String,
}

impl<'a> Judge<'a> {
    pub fn new(runner: Runner<'a>) -> Self {
        Self { runner, hopeless: FxHashMap::default(), lost: FxHashMap::default() }
    }

    /// `is_wanted` is false for a launch that runs only for its results.
    pub fn judge(&mut self, position: usize, launch: &'a Captured, is_wanted: bool) -> Result<Replayed> {
        let replayed = self.verdict(position, launch, is_wanted)?;
        if self.runner.harvest(position, launch)? {
            self.runner.run_as_captured(launch)?;
            self.runner.harvest(position, launch)?;
            let missing = launch.produced().filter(|&hash| self.runner.supply.wants(hash, position));
            let cause =
                self.runner.lost_input(launch).and_then(|hash| self.lost.get(&hash).copied()).unwrap_or(launch.call);
            self.lost.extend(missing.map(|hash| (hash, cause)));
        }
        self.runner.supply.finish(position, launch);
        Ok(replayed)
    }

    /// Why it cannot be tried.
    fn obstacle(&self, launch: &Captured, job: &Job, stray: Option<&String>) -> Option<String> {
        let ready = &self.runner.chosen.as_ref()?.ready;
        let is_binary = job.programs.iter().flat_map(|it| &it.modules).any(|it| it.is_binary);
        let hopeless = job.kernels.iter().flat_map(|it| [(it.id, false), (it.id, stray.is_some())]);
        let obstacles = [
            launch.launch.lacks.as_ref().map(|why| format!("it could not be captured: {why}")),
            (is_binary && launch.launch.backend != ready.backend)
                .then(|| format!("the device cannot run its code, which is a binary for {}", launch.launch.backend)),
            hopeless.into_iter().find_map(|key| self.hopeless.get(&key)).cloned(),
            stray.filter(|_| !ready.faults).cloned(),
            self.runner.lost_input(launch).map(|hash| {
                let call = self.lost.get(&hash).copied().unwrap_or(0);
                format!("it needs the results of launch #{call}, which could not be made again. {KEEP_RESULTS}")
            }),
        ];
        obstacles.into_iter().flatten().next()
    }

    fn failed(&mut self, launch: &Captured, job: &Job, failure: Failure) -> Replayed {
        let text = failure.to_string();
        let (verdict, later) = match failure {
            Failure::TimedOut(_) => {
                (Verdict::Different, Some(format!("its kernel did not end in launch #{}", launch.call)))
            }
            Failure::Crashed(_) => (Verdict::Different, None),
            Failure::Refused(_) => {
                (Verdict::NotRun, Some(text.clone()).filter(|it| it.contains(crate::worker::CANNOT_RUN)))
            }
        };
        if let ([kernel], Some(later)) = (&job.kernels[..], later) {
            self.hopeless.insert((kernel.id, false), later);
        }
        let too = if verdict == Verdict::Different && launch.outcome().is_none() {
            ". It did not end well when it was captured either"
        } else {
            ""
        };
        Replayed::because(verdict, format!("{text}{too}"))
    }

    fn verdict(&mut self, position: usize, launch: &'a Captured, is_wanted: bool) -> Result<Replayed> {
        let mut job = self.runner.job(launch);
        let strays = launch
            .launch
            .dispatches()
            .filter(|_| launch.outcome().is_some())
            .flat_map(|it| self.runner.uses.strays(it));
        let stray = strays
            .map(|it| {
                format!("argument {} points to memory that UR did not allocate, and that is not in the capture", it.0)
            })
            .next();
        if let Some(reason) = self.obstacle(launch, &job, stray.as_ref()) {
            return Ok(Replayed::because(Verdict::NotRun, reason));
        }
        let mut ran = match (self.runner.run(launch, &job)?, stray) {
            // It ran to the same results, so it has not followed that pointer.
            (Ok(ran), Some(_)) if matches(launch, &ran) => ran,
            (_, Some(stray)) => {
                self.hopeless.extend(job.kernels.iter().map(|it| ((it.id, true), stray.clone())));
                return Ok(Replayed::because(Verdict::NotRun, stray));
            }
            (Ok(ran), None) => ran,
            (Err(failure), None) => return Ok(self.failed(launch, &job, failure)),
        };
        let Some(results) = launch.outcome() else {
            let then = launch
                .results
                .as_ref()
                .map(|it| format!("it gave {}", self.runner.capture.process.release.result(it.result)));
            let then = then.unwrap_or("the capture ends during it".into());
            return Ok(Replayed::because(
                Verdict::NotRun,
                format!("it ran to its end, but there are no results to compare, since {then}"),
            ));
        };
        // Its results may depend on its addresses, or a number may have been taken for one.
        if !matches(launch, &ran) && !job.is_fixed && launch.reached.iter().any(|it| it.memory.address != 0) {
            let fixed = Job { is_fixed: true, ..job.clone() };
            if let Some(again) = self.runner.run(launch, &fixed)?.ok().filter(|again| matches(launch, again)) {
                (job, ran) = (fixed, again);
            }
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
                Err(failure) => return Ok(self.failed(launch, &job, failure)),
            };
            is_stable &= again.memories == ran.memories;
            times.extend(again.ns.filter(|_| run < repeats));
            ran = again;
        }
        let gap = if matches(launch, &ran) {
            None
        } else {
            Some(self.gap(launch, &ran, ran.overruns == results.overruns)?)
        };
        let (verdict, reason) = match &gap {
            None if is_stable => (Verdict::Identical, None),
            None => {
                (Verdict::Unstable, Some("its results change from run to run, and one run matched the capture".into()))
            }
            Some(gap) if !is_stable => {
                (Verdict::Unstable, Some(format!("its results change from run to run. In the last, {}", gap.text)))
            }
            Some(gap) => (if gap.is_close { Verdict::Close } else { Verdict::Different }, Some(gap.text.clone())),
        };
        times.sort_unstable();
        let times = times.first().zip(times.last()).map(|(&min_ns, &max_ns)| Times {
            min_ns,
            median_ns: times[times.len() / 2],
            max_ns,
        });
        Ok(Replayed { verdict, reason, error: gap.and_then(|it| it.error), times, ..Replayed::default() })
    }

    fn gap(&mut self, launch: &'a Captured, ran: &Ran, are_overruns_equal: bool) -> Result<Gap> {
        let wrong = |text| Gap { is_close: false, error: None, text };
        if let Some(reached) =
            ran.overruns.first().filter(|_| !are_overruns_equal).and_then(|it| launch.memory(it.memory))
        {
            return Ok(wrong(format!(
                "it wrote outside {}, and not as it did when it was captured",
                launch.way_to(&reached.memory)
            )));
        }
        if !launch.produced().all(|hash| self.runner.has(hash)) {
            self.runner.run_as_captured(launch)?;
        }
        // Each with its error as a multiple of what is allowed.
        let mut gaps = Vec::new();
        for (reached, got) in launch.reached.iter().zip(&ran.memories).filter(|(it, got)| it.after.blocks != **got) {
            let (way, element) =
                (launch.way_to(&reached.memory), self.runner.uses.of_memory(&launch.launch, reached.memory.id).written);
            let (mut distance, mut unknown) = (Distance::default(), None);
            for (start, (&expected, &got)) in
                (0..).step_by(BLOCK).zip(reached.after.blocks.iter().zip(got)).filter(|(_, (a, b))| a != b)
            {
                match self.runner.block(expected)?.zip(self.runner.block(got)?) {
                    Some((expected, got)) => distance.add(element, start, &expected, &got),
                    None => unknown = unknown.or(Some(start)),
                }
            }
            let tolerance = self.runner.options.tolerance.or(element.map(|it| it.tolerance())).unwrap_or(0.0);
            let (is_close, error) = (distance.error <= tolerance, Some(distance.error).filter(|it| it.is_finite()));
            let gap = match unknown.filter(|_| is_close) {
                Some(start) => wrong(format!(
                    "{way} differs from byte {start} on or soon after, by how much is not known, since the capture lacks its values. {KEEP_RESULTS}"
                )),
                None => {
                    let size = error
                        .map(|it| format!(", an error of {it:.1e} where {tolerance:.0e} is allowed"))
                        .unwrap_or_default();
                    let differ = format!(
                        "{}{}",
                        if unknown.is_some() { "At least " } else { "" },
                        count(distance.count, element.map_or("byte", |_| "element"))
                    );
                    let verb = if distance.count == 1 { "differs" } else { "differ" };
                    Gap {
                        is_close,
                        error,
                        text: format!("in {way}, {}{size}. {differ} {verb}", distance.describe(element)),
                    }
                }
            };
            gaps.push(gap);
        }
        let worst = gaps.into_iter().max_by(|a, b| {
            let [a, b] = [a, b].map(|it| (!it.is_close, it.error.unwrap_or(f64::INFINITY)));
            a.partial_cmp(&b).expect("no error is a NaN")
        });
        Ok(worst.unwrap_or_else(|| wrong("it did not write outside its memory, as it did when it was captured".into())))
    }
}
