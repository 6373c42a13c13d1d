//! `urscope replay`.

mod text;

use crate::{doctor, patterns, reading, schema::HeaderFlag};
use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::process::{Command, ExitCode};
use std::{env, path::PathBuf, time::Duration};
use ur_replay::{Options, Verdicts, Wanted, client::Client};
use ur_trace::settings::{self, Globs, Ranks};
use ur_trace::{Recording, capture::Capture, names::KernelName};

/// The subcommand of the process that runs the kernels.
pub const WORKER: &str = "replay-worker";

/// Run the launches of a capture again, and name the first whose results are wrong
#[derive(clap::Args)]
#[command(after_help = "It runs the code in the capture, so replay only captures that you trust.\n\n\
    Examples:\n  urscope record --data -o app.rec -- ./app\n  ONEAPI_DEVICE_SELECTOR=opencl:gpu urscope replay app.rec\n  \
    urscope replay --repeat 20 --only 'solve*' app.rec")]
pub struct Replay {
    /// The folder that `urscope record --data` or `urscope extract` made
    #[arg(value_name = "REC")]
    recording: PathBuf,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// The largest relative error that counts as close, such as 1e-6 or 0.1% [default: 1e-4 for float, 1e-10 for double]
    #[arg(long, value_name = "ERROR", value_parser = tolerance)]
    tolerance: Option<f64>,
    /// Run each launch this many times, and show its times on the device
    #[arg(long, value_name = "N", value_parser = repeats)]
    repeat: Option<u32>,
    /// Give verdicts only on the kernels that match
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Give no verdicts on the kernels that match
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
    /// Replay only these ranks of a job, such as 3 or 0,4-7
    #[arg(long, value_name = "RANKS", value_parser = Ranks::parse)]
    rank: Vec<Ranks>,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

/// Where and for how long kernels run.
#[derive(clap::Args)]
pub struct RuntimeFlags {
    /// Stop a kernel after this long, such as 90s [default: 20s, and 50 times what it took when it was captured]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Duration>,
    #[command(flatten)]
    header: HeaderFlag,
}

#[derive(clap::Args)]
pub struct Worker {
    loader: PathBuf,
    /// As JSON.
    wanted: String,
    #[command(flatten)]
    header: HeaderFlag,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn tolerance(text: &str) -> Result<f64> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let number = number.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    Ok(number.context("it is not an error, such as 1e-6 or 0.1%")? / whole)
}

fn repeats(text: &str) -> Result<u32> {
    text.trim()
        .parse()
        .ok()
        .filter(|number| (1..=1_000_000).contains(number))
        .context("it is not a count from 1 to 1000000")
}

fn timeout(text: &str) -> Result<Duration> {
    Some(Duration::from_nanos(settings::time(text)?)).filter(|limit| !limit.is_zero()).context("it must be more than 0")
}

impl RuntimeFlags {
    /// The runtime is the first on the library path, or else the one that the recording was made with.
    pub fn options(&self, recording: &Recording) -> Result<Options> {
        let recorded = recording.processes.iter().map(|process| PathBuf::from(&process.runtime.loader));
        let recorded =
            recorded.filter(|path| ur_host::foreign::is_named(path, ur_abi::SHARED_LOADER) && path.is_file());
        let (loader, header) = (doctor::loaders().into_iter().chain(recorded).next(), self.header.checked()?);
        let worker = move |wanted: &Wanted| {
            let advice = "Source oneAPI's setvars.sh, or add the lib folder of intel-sycl-rt to LD_LIBRARY_PATH";
            let loader =
                loader.as_ref().with_context(|| format!("no {} was found. {advice}", ur_abi::SHARED_LOADER))?;
            let mut command = Command::new(env::current_exe()?);
            command.arg(WORKER).arg(loader).arg(serde_json::to_string(wanted)?);
            command.envs(header.iter().map(|header| (settings::UR_HEADER, header)));
            tracing::info!(?loader, ?wanted, "starting a worker");
            Ok(command)
        };
        Ok(Options { timeout: self.timeout, ..Options::new(worker) })
    }
}

impl Replay {
    /// A recording that was extracted has its kernel in the capture alone, and one whose capture stopped has more outside it.
    fn ensure_matches(&self, recording: &Recording, ranks: &Ranks) -> Result<()> {
        let captures = if self.only.is_empty() { Vec::new() } else { Capture::all(recording, ranks)? };
        let captured = captures.iter().flat_map(|capture| capture.kernels.values()).map(|(_, name)| name);
        let kernels: Vec<_> = captured.chain(patterns::kernels(recording)).collect();
        let forms: Vec<_> = kernels.iter().flat_map(|kernel| KernelName::forms(Some(kernel))).collect();
        let Some(pattern) = Globs::new(&self.only, &[]).unmatched(&forms).into_iter().next() else { return Ok(()) };
        let nearest = patterns::nearest(&pattern, kernels.iter().map(|kernel| kernel.short.as_str()));
        bail!("--only {pattern:?} matches no kernel in {}{nearest}", recording.folder.display())
    }

    pub fn run(self) -> Result<ExitCode> {
        let recording = reading::open(&self.recording)?;
        let (names, ranks) = (Globs::new(&self.only, &self.skip), Ranks::join(&self.rank));
        reading::ensure_has_ranks(&recording, &self.rank)?;
        self.ensure_matches(&recording, &ranks)?;
        let (tolerance, repeat) = (self.tolerance, self.repeat.unwrap_or(0));
        let options = Options { tolerance, repeat, names, ranks, ..self.runtime.options(&recording)? };
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} launches").expect("it is valid");
        let bar = ProgressBar::no_length().with_style(style);
        let outcome = Verdicts::of(&recording, &options, |done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        });
        bar.finish_and_clear();
        let (outcome, mut printed) = (outcome?, Vec::new());
        match self.format {
            Format::Text => text::write(&outcome, &self.recording, &mut printed)?,
            Format::Json => writeln!(printed, "{}", serde_json::to_string_pretty(&outcome)?)?,
        }
        crate::output::conclude(&printed, outcome.launches.iter().any(|launch| launch.verdict.is_failure()))
    }
}

impl Worker {
    pub fn run(self) -> Result<ExitCode> {
        let start = || Client::start(&self.loader, self.header.schema(&self.loader)?);
        ur_replay::serve(start, &serde_json::from_str(&self.wanted)?)
    }
}
