//! `urscope run`: record, report and export in one go.

use crate::record::{Record, exit_code};
use crate::{check, export, export::Format, output::say, reading, report};
use anyhow::{Result, bail, ensure};
use std::{fs, io, path::Path, path::PathBuf, process::ExitCode};
use ur_analysis::check::Outcome;
use ur_trace::{Filter, Recording, Timeline, export::is_export};

/// Trace a program, print where the time went, and write a trace for Perfetto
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
    match named.extension().map(|it| it.to_ascii_lowercase()) {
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
    pub fn run(self) -> Result<ExitCode> {
        let (folder, trace) = outputs(self.record.output());
        let traces = [trace.clone(), trace.with_extension("pftrace")];
        if let Some(taken) = traces.iter().find(|trace| trace.exists() && !self.record.force) {
            bail!("{} already exists: choose another name with -o, or add --force", taken.display());
        }
        // With --force, these are of the run before.
        let stale: Vec<_> =
            traces.iter().flat_map(|it| names(it).take(2)).filter(|it| self.record.force && is_export(it)).collect();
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

fn summarise(folder: &Path, [json, compact]: &[PathBuf; 2]) -> Result<()> {
    let (recording, filter) = (Recording::open(folder)?, Filter::default());
    if recording.size() == 0 {
        // Any other reason has been given by the layer.
        ensure!(!recording.processes.is_empty(), ur_trace::NO_CALLS);
        return Ok(());
    }
    let timeline = Timeline::new(&recording, &filter);
    let summary = reading::with_progress(&recording, || ur_analysis::report::Summary::of(&timeline, None));
    _ = report::text::write(&summary, false, &mut io::stderr().lock());
    let events = summary.calls + summary.device.kernels.iter().map(|kernel| kernel.row.calls).sum::<u64>();
    let (format, wanted) = if events > MAX_JSON_EVENTS { (Format::Perfetto, compact) } else { (Format::Chrome, json) };
    if format == Format::Perfetto {
        say(&format!(
            "{events} events would make JSON too large for the viewer, so the trace is in Perfetto's own format"
        ));
    }
    let trace = &names(wanted).find(|name| name.symlink_metadata().is_err()).expect("they never end");
    if trace != wanted {
        say(&format!("{} is not urscope's to replace, so the trace has another name", wanted.display()));
    }
    export::write(&timeline, format, trace)?;
    let quoted = quoted(folder);
    say(&format!(
        "open {} in https://ui.perfetto.dev, or list the calls with: urscope print {quoted}",
        trace.display()
    ));
    let outcome = reading::with_progress(&recording, || Outcome::of(&recording, &filter, &[]));
    let more = if outcome.findings.is_empty() && outcome.limits.is_empty() && outcome.has_checked_everything() {
        ""
    } else {
        &format!(". For more, run: urscope check {quoted}")
    };
    say(&format!("the checks found {}. {}{more}", check::tally(&outcome), check::extent(&outcome)));
    Ok(())
}
