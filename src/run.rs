//! `urscope run`: record, report and export in one go.

use crate::record::{Record, exit_code};
use crate::{check, export, export::Format, output::say, reading, report};
use anyhow::{Context, Result, bail, ensure};
use std::{fs, io, path::Path, path::PathBuf, process::ExitCode};
use ur_analysis::report::Review;
use ur_trace::export::{Trace, chrome, is_export, perfetto};
use ur_trace::{Filter, Recording, Timeline};

/// Trace a program, print where the time went, and write a trace for Perfetto. It implies --stacks and --host-samples
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope run -- ./app --size 1024\n  urscope run -o train.rec -- python train.py")]
pub struct Run {
    #[command(flatten)]
    record: Record,
}

/// Each takes about 250 bytes of JSON, and several times that in the browser.
const MAX_JSON_EVENTS: u64 = 1_000_000;

/// The recording and its trace: `app.rec` and `app.json`, whichever of them the user named.
fn outputs(named: PathBuf) -> (PathBuf, PathBuf) {
    match named.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "json" => (named.with_extension("rec"), named),
        Some(extension) if extension == "rec" => (named.clone(), named.with_extension("json")),
        _ => (named.clone(), ur_trace::settings::with_suffix(&named, ".json")),
    }
}

/// `app.json`, and if that is taken `app.urscope.json`, `app.urscope-2.json` and so on.
fn names(wanted: &Path) -> impl Iterator<Item = PathBuf> {
    let extension = wanted.extension().unwrap_or_default().display();
    (0..).map(move |attempt| match attempt {
        0 => wanted.to_owned(),
        1 => wanted.with_extension(format!("urscope.{extension}")),
        _ => wanted.with_extension(format!("urscope-{attempt}.{extension}")),
    })
}

impl Run {
    pub fn run(mut self) -> Result<ExitCode> {
        self.record.imply_stacks();
        self.record.imply_host_samples();
        let (folder, trace) = outputs(self.record.output());
        let traces = [trace.clone(), trace.with_extension("pftrace")];
        if let Some(taken) = traces.iter().find(|trace| trace.exists() && !self.record.force) {
            bail!("{} already exists: choose another name with -o, or add --force", taken.display());
        }
        // With --force, these are of the run before.
        let stale: Vec<_> = traces
            .iter()
            .flat_map(|trace| names(trace).take(2))
            .filter(|name| self.record.force && is_export(name))
            .collect();
        let status = self.record.record(&folder)?;
        match ur_host::rank().filter(|&(_, ranks)| ranks != Some(1)) {
            // No rank knows when the others have ended.
            Some((0, _)) => say(&format!("when the job has ended, run: urscope report {}", quoted(&folder))),
            Some(_) => {}
            None => {
                stale.iter().filter(|trace| is_export(trace)).for_each(|trace| _ = fs::remove_file(trace));
                summarise(&folder, &traces).unwrap_or_else(|error| say(&format!("{error:#}")))
            }
        }
        Ok(exit_code(status))
    }
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}

/// Reviews a recording of one process, and draws it in the same pass. The review is whole even if the trace is not.
fn review_and_draw(timeline: &Timeline, mut trace: impl Trace, review: &mut Option<Review>) -> io::Result<()> {
    let mut drawn = trace.begin(timeline, 0);
    *review = Some(Review::beside(timeline.recording(), &mut |event| {
        if drawn.is_ok() {
            drawn = trace.see(event);
        }
    }));
    drawn.and_then(|()| trace.finish())
}

/// A trace is drawn one process after another. Several processes are reviewed sooner in parallel, in a pass of their own.
fn review_and_export(timeline: &Timeline, format: Format, path: &Path) -> (Review, Result<()>) {
    let (recording, mut review) = (timeline.recording(), None);
    let written = match recording.processes.len() {
        1 => reading::with_progress(recording, || {
            let written = export::to_file(path, |out| match format {
                Format::Perfetto => review_and_draw(timeline, perfetto::trace(timeline, out)?, &mut review),
                _ => review_and_draw(timeline, chrome::trace(timeline, out), &mut review),
            });
            written.with_context(|| format!("cannot write {}", path.display()))
        }),
        _ => export::write(timeline, format, path),
    };
    (review.unwrap_or_else(|| reading::with_progress(recording, || Review::of(recording))), written)
}

fn summarise(folder: &Path, [json, compact]: &[PathBuf; 2]) -> Result<()> {
    let (recording, filter) = (Recording::open(folder)?, Filter::default());
    if recording.size() == 0 {
        // Any other reason has been given by the layer.
        ensure!(!recording.processes.is_empty(), ur_trace::NO_CALLS);
        return Ok(());
    }
    let timeline = Timeline::new(&recording, &filter);
    let is_large = timeline.estimated_events() > MAX_JSON_EVENTS;
    let (format, wanted) = if is_large { (Format::Perfetto, compact) } else { (Format::Chrome, json) };
    let trace = &names(wanted).find(|name| name.symlink_metadata().is_err()).expect("they never end");
    let (Review { summary, outcome }, written) = review_and_export(&timeline, format, trace);
    _ = report::text::write(&summary, false, &mut io::stderr().lock());
    if is_large {
        say("so many events would make JSON too large for the viewer, so the trace is in Perfetto's own format");
    }
    if trace != wanted {
        say(&format!("{} is not urscope's to replace, so the trace has another name", wanted.display()));
    }
    let quoted = quoted(folder);
    say(&match written {
        Ok(()) => format!(
            "open {} in https://ui.perfetto.dev, or list the calls with: urscope print {quoted}",
            trace.display()
        ),
        Err(error) => format!("{error:#}"),
    });
    let more = if outcome.findings.is_empty() && outcome.limits.is_empty() && outcome.has_checked_everything() {
        ""
    } else {
        &format!(". For more, run: urscope check {quoted}")
    };
    say(&format!("the checks found {}. {}{more}", check::tally(&outcome), check::extent(&outcome)));
    Ok(())
}
