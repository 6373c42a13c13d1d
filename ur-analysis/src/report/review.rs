//! The report and the checks of a whole recording, from one pass over each process.

use super::{summary::Summary, tally::Tally};
use crate::check::Outcome;
use rayon::prelude::*;
use std::convert::Infallible;
use ur_model::{Kernels, Pace};
use ur_trace::{Event, Filter, Recording, Timeline};

pub struct Review {
    pub summary: Summary,
    pub outcome: Outcome,
}

/// `timeline` is of one process. `also` is given each of its events too.
fn read<'a>(timeline: &Timeline<'a>, also: &mut dyn FnMut(Event)) -> (Tally<'a>, Outcome) {
    let (mut tally, mut read) = (Tally::new(timeline, None), Default::default());
    let code = Kernels::of(tally.process);
    let outcome = Outcome::of_process(timeline, &code, timeline.filter(), &[], Pace::Brisk, |check| {
        let Ok(all) = timeline.for_each(|event| {
            tally.see(event);
            check(event);
            also(event);
            Ok::<_, Infallible>(())
        });
        read = all;
    });
    tally.finish(timeline, read, &code);
    (tally, outcome)
}

impl Review {
    /// It reads the processes in parallel.
    pub fn of(recording: &Recording) -> Self {
        let everything = Filter::default();
        let timeline = Timeline::new(recording, &everything);
        Self::joined(&timeline, timeline.split().par_iter().map(|part| read(part, &mut |_| {})).collect())
    }

    /// It reads one process after another, and gives each event to `also` too.
    pub fn beside(recording: &Recording, also: &mut dyn FnMut(Event)) -> Self {
        let everything = Filter::default();
        let timeline = Timeline::new(recording, &everything);
        Self::joined(&timeline, timeline.split().iter().map(|part| read(part, also)).collect())
    }

    fn joined(timeline: &Timeline, (tallies, outcomes): (Vec<Tally>, Vec<Outcome>)) -> Self {
        let outcome = outcomes.into_iter().fold(Outcome::default(), Outcome::merge);
        let outcome = outcome.concluded(timeline, timeline.filter(), &[]);
        Self { summary: Summary::of_tallies(timeline, None, tallies, Some(&outcome)), outcome }
    }
}
