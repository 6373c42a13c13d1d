//! `urscope run`: record, report and export in one go.

use crate::record::{Record, exit_code};
use crate::{export, reading, report, say};
use anyhow::{Result, ensure};
use std::{fs, io, path::Path, path::PathBuf, process::ExitCode};
use ur_trace::{Filter, Recording, Timeline};

/// Trace a program, print where the time went, and write a trace for Perfetto
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope run -- ./app --size 1024\n  urscope run -o train.rec -- python train.py")]
pub struct Run {
    #[command(flatten)]
    record: Record,
}

/// The recording and its trace: `app.rec` and `app.json`, whichever of them the user named.
fn outputs(named: PathBuf) -> (PathBuf, PathBuf) {
    match named.extension().map(|it| it.to_ascii_lowercase()) {
        Some(extension) if extension == "json" => (named.with_extension("rec"), named),
        Some(extension) if extension == "rec" => (named.clone(), named.with_extension("json")),
        _ => (named.clone(), ur_trace::settings::with_suffix(&named, ".json")),
    }
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let (folder, trace) = outputs(self.record.output());
        let free = self.record.force || !trace.exists();
        ensure!(free, "{} already exists: choose another name with -o, or add --force", trace.display());
        let status = self.record.record(&folder)?;
        if let Err(error) = summarise(&folder, &trace) {
            say(&format!("{error:#}"));
        }
        Ok(exit_code(status))
    }
}

fn summarise(folder: &Path, trace: &Path) -> Result<()> {
    let (recording, filter) = (Recording::open(folder)?, Filter::default());
    if recording.size() == 0 {
        // With --force, it is of the run before.
        _ = fs::remove_file(trace);
        // Any other reason has been given by the layer.
        ensure!(!recording.processes.is_empty(), ur_trace::NO_CALLS);
        return Ok(());
    }
    let timeline = Timeline::new(&recording, &filter);
    let summary = reading::with_progress(&recording, || report::Summary::of(&timeline, None));
    _ = report::text::write(&summary, &mut io::stderr().lock());
    export::to_file(&timeline, export::Format::Chrome, trace)?;
    let quoted = shlex::try_quote(&folder.to_string_lossy())?.into_owned();
    say(&format!(
        "open {} in https://ui.perfetto.dev, or list the calls with: urscope print {quoted}",
        trace.display()
    ));
    Ok(())
}
