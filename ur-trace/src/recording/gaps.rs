//! Why a recording may not hold every call of its run.

use super::{Recording, seal::Seal};
use crate::format::notes::NoCode;
use std::{collections::HashMap, io};

impl Recording {
    pub fn lost_calls(&self) -> u64 {
        self.processes.iter().fold(0, |sum, process| sum.saturating_add(process.status.lost_calls))
    }

    /// What a seal shows beyond [`Self::damage`], and where there is nothing to show that the files are whole.
    fn doubts_of_its_files(&self) -> Vec<String> {
        let runs: HashMap<_, _> = self.runs.iter().map(|run| (&*run.folder, run)).collect();
        let faults = self.runs.iter().flat_map(|run| &run.seal).flat_map(Seal::faults_in_bulk);
        let mut doubts: Vec<_> = faults.map(|(file, fault)| format!("damaged: {}: {fault}", file.display())).collect();
        if self.runs.iter().any(|run| run.start.needs_end && run.seal.is_none() && !run.is_live) {
            doubts.push(
                "it has no seal: urscope was killed or could not write, or this is a copy that was cut short or taken \
                 while the program ran"
                    .into(),
            );
        }
        // An `exec` ends a process image, and the next has the same pid.
        let last_images: HashMap<_, _> =
            self.processes.iter().map(|process| ((&process.start.host, process.start.pid), &process.folder)).collect();
        for process in self.processes.iter().filter(|process| process.start.needs_end && !process.is_live) {
            let (pid, run) = (process.start.pid, process.folder.parent().and_then(|folder| runs.get(folder)));
            if run.is_some_and(|run| run.seal.as_ref().is_none_or(|seal| seal.covers(&process.folder))) {
                continue;
            }
            if process.exit.is_none() && *last_images[&(&process.start.host, pid)] == process.folder {
                doubts.push(format!("process {pid} has no exit: it died, or this is a copy taken while it ran"));
            }
            let lost = process.modules.keys().filter_map(|&number| process.module(number).err());
            doubts.extend(lost.map(|error| format!("damaged: {error:#}")));
        }
        doubts
    }

    /// One sentence for each reason. Damage inside an extent, and a missing span, are known only after reading.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps: Vec<_> = self.damage.list().iter().map(|damage| format!("damaged: {damage}")).collect();
        gaps.extend(self.doubts_of_its_files());
        if self.processes.is_empty() {
            gaps.push(crate::NO_CALLS.into());
        }
        let mut unmeasured = 0;
        for process in &self.processes {
            let (pid, status, runtime) = (process.start.pid, process.status, &process.runtime);
            if status.errno != 0 || status.lost_calls != 0 || status.lost_spans != 0 {
                let spans =
                    if status.lost_spans > 0 { format!(" and {} spans", status.lost_spans) } else { String::new() };
                let reason = match status.errno {
                    0 => "they came from a signal handler that had interrupted urscope".into(),
                    errno => format!("it could not write: {}", io::Error::from_raw_os_error(errno as i32)),
                };
                gaps.push(format!("process {pid} lost {} calls{spans}, because {reason}", status.lost_calls));
            } else if process.threads.is_empty() {
                gaps.extend(process.messages.iter().cloned());
            }
            let missing = process.missing.get().copied().unwrap_or_default();
            unmeasured += if process.is_live { 0 } else { missing.launches };
            if let Some(why) = process.capture.as_ref().and_then(|capture| capture.stopped.as_ref()) {
                gaps.push(format!("the capture of process {pid}'s data ends early, because {why}"));
            }
            if process.objects.values().flatten().any(|noted| noted.object.no_code == Some(NoCode::NotWritten)) {
                gaps.push(format!("process {pid} could not write its device code"));
            }
            if process.dropped > 0 {
                gaps.push(format!("CUPTI dropped {} records of process {pid}", process.dropped));
            }
            if runtime.sampled {
                gaps.extend(process.unmeasured.iter().map(|why| format!("some samples are missing, because {why}")));
            }
            if missing.sycl {
                gaps.push(
                    "--sycl recorded nothing. Is XPTI_FRAMEWORK_DISPATCHER or XPTI_TRACE_ENABLE set wrongly?".into(),
                );
            }
            if process.release.schema.has_only_names() {
                gaps.push("it has no arguments and no device times, because its build of UR had no header".into());
            }
            if !runtime.unseen.is_empty() {
                gaps.push(format!("it lacks the calls to {}", runtime.unseen.join(", ")));
            }
            if runtime.is_below_sanitizer() {
                gaps.push("its calls are a device sanitizer's, and not the program's own".into());
            }
            if process.ring_has_turned() {
                gaps.push(format!("the ring of process {pid} kept only its latest calls"));
            }
            if process.pauses().next().is_some() {
                gaps.push("it was paused for part of the run".into());
            }
            for (flag, globs) in [("--only", &runtime.only), ("--skip", &runtime.skip)] {
                gaps.extend(globs.iter().map(|glob| format!("it was made with {flag} {glob}")));
            }
        }
        if unmeasured > 0 {
            gaps.push(format!(
                "the device's time is missing for {unmeasured} submission{}",
                if unmeasured == 1 { "" } else { "s" }
            ));
        }
        let (ranks, size) = (self.ranks(), self.starts().filter_map(|start| start.ranks).max());
        let least = ranks.last().map_or(0, |&last| last as usize + 1);
        match size {
            Some(size) if ranks.len() < size as usize => {
                gaps.push(format!("it holds {} of the job's {size} ranks", ranks.len()))
            }
            None if ranks.len() < least => {
                gaps.push(format!("it holds {} of the job's {least} or more ranks", ranks.len()))
            }
            _ => {}
        }
        let mut seen = std::collections::HashSet::new();
        gaps.retain(|gap| seen.insert(gap.clone()));
        gaps
    }
}
