//! Cuts one launch out of a capture, as a recording and as a C++ program.

mod bindings;
mod program;
mod recording;

use crate::options::Options;
use crate::runner::{Reference, Runner, with_producers};
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use ur_trace::Recording;
use ur_trace::capture::Capture;

/// Why a recording has no launch with this id, and which it has.
fn no_such_launch(captures: &[Capture], call: u64) -> String {
    let mut nearest: Vec<_> =
        captures.iter().flat_map(|capture| capture.launches.iter().map(move |launch| (capture, launch))).collect();
    nearest.sort_by_key(|(_, launch)| launch.call.abs_diff(call));
    let nearest: Vec<_> = nearest
        .iter()
        .take(3)
        .map(|(capture, launch)| format!("#{} {}", launch.call, capture.name(&launch.launch)))
        .collect();
    match nearest.is_empty() {
        true => "the capture holds no launch".into(),
        false => format!("call #{call} is not a captured launch. The nearest are {}", nearest.join(", ")),
    }
}

/// Fills an empty folder, and returns the name of the kernel. The inner error is one of writing there.
pub fn extract(recording: &Recording, call: u64, folder: &Path, options: &Options) -> Result<Result<String>> {
    let captures = crate::outcome::captures(recording, options)?;
    let found = captures
        .iter()
        .find_map(|capture| Some((capture, capture.launches.iter().position(|launch| launch.call == call)?)));
    let (capture, position) = found.with_context(|| no_such_launch(&captures, call))?;
    let launch = &capture.launches[position];
    if let Some(why) = &launch.launch.lacks {
        bail!("launch #{call} could not be captured: {why}");
    }
    let positions = with_producers(capture, |capture| capture == position);
    let mut runner = Runner::new(capture, &positions, options)?;
    for (at, earlier) in capture.launches[..position].iter().enumerate() {
        runner.arrive(earlier);
        if positions.binary_search(&at).is_ok() {
            let obstacle = match runner.run_as_captured(earlier)? {
                Reference::Untried(reason) => reason,
                Reference::Unlike(failure) => failure.map(|failure| failure.to_string()),
                Reference::Matched => None,
            };
            ensure!(
                !runner.harvest(at, earlier)?,
                "launch #{call} needs the results of launch #{}, which could not be made again: {}. Capture it with \
                 --data-results, or alone with --data-launches",
                earlier.call,
                obstacle.unwrap_or("it now gives other results".into())
            );
            runner.supply.finish(at, earlier);
        }
    }
    runner.arrive(launch);
    if !launch.produced().all(|hash| runner.has(hash)) {
        runner.run_as_captured(launch)?;
    }
    let written =
        recording::write(&mut runner, launch, folder).and_then(|()| program::write(&mut runner, launch, folder));
    Ok(written.map(|()| capture.name(&launch.launch)))
}
