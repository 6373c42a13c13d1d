//! Whether all runs ended alike. One that was cut short is quick, and its times show nothing.

use crate::report::Summary;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeSet};

const WELL: &str = "ended normally";

/// A run that did not end as most of those before did.
#[derive(Debug, Serialize)]
pub struct OddEnding {
    pub recording: String,
    pub is_after: bool,
    /// Such as `was killed by SIGKILL`.
    pub ending: String,
}

#[derive(Debug, Serialize)]
pub struct Endings {
    /// That of most runs before.
    pub usual: String,
    pub odd: Vec<OddEnding>,
}

fn ending(run: &Summary) -> String {
    let of_programs = run.endings.iter().filter_map(|ending| match (&ending.signal, ending.code) {
        (Some(signal), _) => Some(format!("was killed by {signal}")),
        (None, code) => code.filter(|&code| code != 0).map(|code| format!("exited with {code}")),
    });
    let has = |state| run.processes.iter().any(|process| process.state == state);
    match Vec::from_iter(of_programs.collect::<BTreeSet<_>>()).join(" and ") {
        _ if has("running") => "is still running".into(),
        ending if !ending.is_empty() => ending,
        _ if has("stopped") => "had a process that did not exit normally".into(),
        _ => WELL.into(),
    }
}

impl Endings {
    /// Also returns the runs to compare: those of each side that ended as usual, or all of a side where none did.
    pub fn of(sides: [&[Summary]; 2]) -> (Self, [Vec<&Summary>; 2]) {
        let before: Vec<_> = sides[0].iter().map(ending).collect();
        let frequency = |one: &&String| (Reverse(before.iter().filter(|other| other == one).count()), *one != WELL);
        let usual = before.iter().min_by_key(frequency).cloned().unwrap_or_default();
        let mut odd = Vec::new();
        let kept = [false, true].map(|is_after| {
            let (alike, others): (Vec<_>, Vec<_>) =
                sides[usize::from(is_after)].iter().partition(|run| ending(run) == usual);
            odd.extend(others.iter().map(|run| OddEnding {
                recording: run.recording.to_string_lossy().into(),
                is_after,
                ending: ending(run),
            }));
            if alike.is_empty() { others } else { alike }
        });
        (Self { usual, odd }, kept)
    }

    pub fn are_usually_well(&self) -> bool {
        self.usual == WELL
    }
}
