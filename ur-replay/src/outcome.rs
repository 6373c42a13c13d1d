//! What a replay says of a recording. Its fields are those of `--format json`.

use crate::doubt::Doubts;
use crate::judge::Judge;
use crate::options::Options;
use crate::protocol::Wanted;
use crate::remote::Remote;
use crate::runner::{Runner, with_producers};
use crate::verdict::{Replayed, Verdict};
use anyhow::{Result, ensure};
use serde::Serialize;
use std::collections::BTreeSet;
use ur_analysis::data::{for_each_uncaptured, timeline_of};
use ur_trace::capture::Capture;
use ur_trace::names::KernelName;
use ur_trace::{Filter, Recording};

#[derive(Debug, Default, Serialize)]
pub struct Verdicts {
    /// Each is a device and a release.
    pub captured_on: Vec<String>,
    pub replayed_on: Vec<String>,
    /// In the order in which each process made them.
    pub launches: Vec<Replayed>,
    /// What the verdicts do not cover.
    pub limits: BTreeSet<String>,
}

/// Those of a recording, or why it has none.
pub fn captures<'a>(recording: &'a Recording, options: &Options) -> Result<Vec<Capture<'a>>> {
    let name = recording.folder.display();
    if let Some(damage) = recording
        .damage
        .list()
        .iter()
        .find(|damage| damage.contains(ur_trace::format::NOTES) || damage.contains("folder"))
    {
        anyhow::bail!("the capture is damaged: {damage}");
    }
    let has_capture = recording.processes.iter().any(|process| process.capture.is_some());
    ensure!(has_capture, "{name} holds no data: record the program with --data");
    Capture::all(recording, &options.ranks)
}

fn add(list: &mut Vec<String>, device: &str, backend: &str, release: &str) {
    list.extend(Some(format!("{device} ({backend}, UR {release})")).filter(|text| !list.contains(text)));
}

impl Verdicts {
    /// `progress` is told how many launches are done, and how many there are.
    pub fn of(recording: &Recording, options: &Options, mut progress: impl FnMut(usize, usize)) -> Result<Self> {
        let (captures, mut outcome, mut done) = (captures(recording, options)?, Self::default(), 0);
        let all = captures.iter().map(|capture| capture.launches.len()).sum();
        for capture in &captures {
            outcome.replay(recording, capture, options, || {
                done += 1;
                progress(done, all)
            })?;
            outcome.add_uncaptured(recording, capture, options);
        }
        let name = recording.folder.display();
        ensure!(all > 0 || !outcome.launches.is_empty(), "{name} holds no launch to replay");
        ensure!(!outcome.launches.is_empty(), "--only and --skip match none of the {all} launches in {name}");
        Ok(outcome)
    }

    fn replay(
        &mut self,
        recording: &Recording,
        capture: &Capture,
        options: &Options,
        mut advance: impl FnMut(),
    ) -> Result<()> {
        let process = capture.process;
        let is_wanted = |position: usize| {
            let kernels =
                capture.launches[position].launch.dispatches().map(|dispatch| &capture.kernels[&dispatch.kernel].1);
            options.names.keeps(&kernels.flat_map(|name| KernelName::forms(Some(name))).collect::<Vec<_>>())
        };
        let positions = with_producers(capture, is_wanted);
        let mut runner = Runner::new(capture, &positions, options)?;
        let Some(&first) = positions.first() else { return Ok(()) };
        let chosen = Remote::start(
            options,
            Wanted { captured_on: capture.launches[first].launch.device.clone(), is_exact: false },
        )?;
        add(&mut self.replayed_on, &chosen.ready.device, &chosen.ready.backend, &chosen.ready.release);
        runner.chosen = Some(chosen);
        let everything = Filter::default();
        let mut judge = Judge::new(runner, Doubts::new(timeline_of(recording, capture, &everything)));
        for (position, launch) in capture.launches.iter().enumerate() {
            judge.runner.arrive(launch);
            if positions.binary_search(&position).is_ok() {
                let replayed = judge.judge(position, launch, is_wanted(position))?;
                let (kernel, source) =
                    (capture.name(&launch.launch), process.source(launch.launch.origin.source).cloned());
                let replayed = Replayed { call: launch.call, kernel, source, rank: process.start.rank, ..replayed };
                self.launches.extend(is_wanted(position).then_some(replayed));
                add(&mut self.captured_on, &launch.launch.device, &launch.launch.backend, &process.runtime.release);
            }
            advance();
        }
        if judge.after_unstable > 0 {
            self.limits
                .insert("launches that need the results of an unstable one did not run, and count as unstable".into());
        }
        if capture.is_selective() {
            self.limits.insert("the capture holds only the launches that were chosen for it".into());
        }
        if process.exit.is_none() {
            self.limits.insert("the program had not exited normally when the capture ended".into());
        }
        Ok(())
    }

    /// The launches that came after the capture had stopped.
    fn add_uncaptured(&mut self, recording: &Recording, capture: &Capture, options: &Options) {
        let Some(why) = capture.cut_short() else { return };
        let (process, reason) = (capture.process, format!("the capture had stopped, because {why}"));
        for_each_uncaptured(recording, capture, &options.names, |call| {
            self.launches.push(Replayed {
                call: call.id,
                kernel: call.kernel().map_or("graph".into(), |kernel| kernel.short.clone()),
                source: call.source().cloned(),
                rank: process.start.rank,
                ..Replayed::because(Verdict::NotRun, &reason)
            })
        });
        self.limits.insert(format!("the capture ends early, because {why}"));
    }
}
