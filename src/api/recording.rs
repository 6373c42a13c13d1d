//! An open recording, and the questions that it answers.

use super::{Checks, Diff, Error, Event, Report};
use std::{ops::ControlFlow, path::Path};
use ur_analysis::{check::Outcome, diff::Differences, report::Summary};
use ur_trace::{Filter, Timeline};

/// The folder that `urscope record` made. Each question reads it through again.
pub struct Recording(ur_trace::Recording);

impl Recording {
    /// Opens a recording of this release or an earlier one, even while its program runs.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        ur_trace::Recording::open(folder.as_ref()).map(Self).map_err(Error::of_opening)
    }

    /// Visits the events in the order that they started, in bounded memory, until `visit` breaks. Returns what it broke with.
    pub fn events<T>(&self, mut visit: impl FnMut(Event) -> ControlFlow<T>) -> Option<T> {
        let each =
            |event: ur_trace::Event| Event::new(event).and_then(|event| visit(event).break_value()).map_or(Ok(()), Err);
        Timeline::new(&self.0, &Filter::default()).for_each(each).err()
    }

    /// What the recording lacks, in sentences. Damage is found by reading, so ask after [`events`](Self::events).
    pub fn gaps(&self) -> Vec<String> {
        self.0.gaps()
    }

    /// What `urscope report` says.
    pub fn report(&self) -> Report {
        Report::new(&Summary::of(&Timeline::new(&self.0, &Filter::default()), None))
    }

    /// What `urscope check` says.
    pub fn check(&self) -> Checks {
        Checks::new(Outcome::of(&self.0, &Filter::default(), &[]))
    }

    /// What `urscope diff` says of this recording and one that may have changed.
    pub fn diff(&self, changed: &Self) -> Result<Diff, Error> {
        let differences = Differences::of([&self.0, &changed.0], &Filter::default(), false);
        differences.map(Diff::new).map_err(|error| Error::NotComparable(format!("{error:#}")))
    }
}
