//! The ways of tracing that are compared, each as a worker process that stays up between batches.

use anyhow::{Context, Result, bail};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::{fs, path::Path};

/// Starts the lines of a worker's stderr that are meant for us.
pub const ANSWER: &str = "answer: ";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Untraced,
    Off,
    Skipped,
    Paused,
    Recorded,
    Imported,
    Ring,
    Devices,
    Sampled,
    BareCupti,
    CuptiCallback,
    Xpti,
    UpstreamEmpty,
    SyclTrace,
    UpstreamLog,
}

/// What to measure on.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub urscope: &'a Path,
    pub layer: &'a Path,
    pub loader: &'a Path,
    /// The loader's, if it is to be found.
    pub header: Option<&'a Path>,
    pub device: usize,
}

pub struct Worker {
    child: Child,
    answers: BufReader<ChildStderr>,
    /// Holds what it writes.
    _scratch: tempfile::TempDir,
    pub device: String,
}

impl Way {
    pub const ALL: &[Self] = &[
        Self::Untraced,
        Self::Devices,
        Self::Sampled,
        Self::BareCupti,
        Self::CuptiCallback,
        Self::Recorded,
        Self::Imported,
        Self::Ring,
        Self::Paused,
        Self::Skipped,
        Self::Off,
        Self::Xpti,
        Self::UpstreamEmpty,
        Self::SyclTrace,
        Self::UpstreamLog,
    ];

    /// For people. Programs know the ways by [`Self::label`].
    pub fn title(self) -> &'static str {
        match self {
            Self::Devices => "urscope, with the default flags",
            Self::Recorded => "urscope --device off",
            Self::Imported => "… with an imported schema",
            Self::Ring => "… with --ring 64M",
            Self::Paused => "… paused",
            Self::Skipped => "… with the call filtered out",
            Self::BareCupti => "a bare CUPTI client that reads its records",
            Self::CuptiCallback => "… with an empty callback",
            _ => self.label(),
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Untraced => "untraced",
            Self::Off => "urscope, loaded but off",
            Self::Skipped => "urscope, call filtered out",
            Self::Paused => "urscope, paused",
            Self::Recorded => "urscope",
            Self::Imported => "urscope, with an imported schema",
            Self::Ring => "urscope --ring 64M",
            Self::Devices => "urscope, with device times",
            Self::Sampled => "urscope --device sampled",
            Self::BareCupti => "CUPTI's bare activity records",
            Self::CuptiCallback => "those records, and an empty callback",
            Self::Xpti => "urscope's xpti sink, empty subscriber",
            Self::UpstreamEmpty => "UR_LAYER_TRACING, empty subscriber",
            Self::SyclTrace => "sycl-trace's collector",
            Self::UpstreamLog => "UR_LOG_TRACING to a file",
        }
    }

    pub fn is_upstream(self) -> bool {
        matches!(self, Self::UpstreamEmpty | Self::SyclTrace | Self::UpstreamLog)
    }

    pub fn is_cupti(self) -> bool {
        matches!(self, Self::BareCupti | Self::CuptiCallback)
    }

    pub fn uses_xpti(self) -> bool {
        matches!(self, Self::Xpti | Self::UpstreamEmpty | Self::SyclTrace)
    }

    /// Whether a call that goes straight to the loader costs what it does untraced.
    pub fn can_be_bypassed(self) -> bool {
        matches!(
            self,
            Self::Off | Self::Skipped | Self::Paused | Self::Recorded | Self::Imported | Self::Ring | Self::Xpti
        )
    }

    /// The flags of `urscope record`, for the ways that run under it.
    pub fn record_flags(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Skipped => Some(&["--device", "off", "--only", "urLoaderInit"]),
            Self::Paused => Some(&["--device", "off", "--paused"]),
            Self::Recorded | Self::Imported => Some(&["--device", "off"]),
            Self::Devices => Some(&[]),
            Self::Sampled => Some(&["--device", "sampled"]),
            Self::Ring => Some(&["--device", "off", "--ring", "64M"]),
            _ => None,
        }
    }

    /// `command` runs urscope. `None` if a library or the header that this way needs is not beside the loader.
    pub fn start(self, mut command: Command, target: Target) -> Result<Option<Worker>> {
        let scratch = tempfile::tempdir()?;
        if let Some(flags) = self.record_flags() {
            command.arg("record").args(flags).arg("-o").arg(scratch.path().join("rec")).arg("--").arg(target.urscope);
        }
        command.args(["bench", "--device-number", &target.device.to_string(), "--worker"]).arg(target.loader);
        let beside = |name: &str| Some(target.loader.with_file_name(name)).filter(|path| path.exists());
        if self.uses_xpti() {
            let Some(xpti) = beside("libxptifw.so") else { return Ok(None) };
            command.env("XPTI_TRACE_ENABLE", "1").env("XPTI_FRAMEWORK_DISPATCHER", xpti);
        }
        if self.is_upstream() {
            command.env("UR_ENABLE_LAYERS", "UR_LAYER_TRACING");
        }
        match self {
            Self::Off => _ = command.env("LD_PRELOAD", target.layer),
            Self::Xpti => {
                command
                    .env("LD_PRELOAD", target.layer)
                    .env("UR_ENABLE_LAYERS", "UR_LAYER_URSCOPE")
                    .env("URSCOPE_SINK", "xpti");
                command.arg("--subscribe");
            }
            Self::Imported => {
                let Some(header) = target.header else { return Ok(None) };
                command.env(ur_trace::settings::UR_HEADER, header);
            }
            Self::BareCupti => _ = command.arg("--cupti"),
            Self::CuptiCallback => _ = command.args(["--cupti", "--subscribe"]),
            Self::UpstreamEmpty => _ = command.arg("--subscribe"),
            Self::SyclTrace => {
                let Some(collector) = beside("libsycl_ur_trace_collector.so") else { return Ok(None) };
                command
                    .env("XPTI_SUBSCRIBERS", collector)
                    .env("SYCL_TRACE_UR_ENABLE", "1")
                    .env("SYCL_TRACE_PRINT_FORMAT", "compact");
            }
            Self::UpstreamLog => _ = command.env("UR_LOG_TRACING", "level:info;output:file,log").current_dir(&scratch),
            _ => {}
        }
        command.stdin(Stdio::piped()).stdout(fs::File::create(scratch.path().join("stdout"))?).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let answers = BufReader::new(child.stderr.take().context("no pipe")?);
        let mut worker = Worker { child, answers, _scratch: scratch, device: String::new() };
        worker.device = worker.answer()?;
        Ok(Some(worker))
    }
}

impl Worker {
    fn answer(&mut self) -> Result<String> {
        let mut said = Vec::new();
        for line in (&mut self.answers).lines() {
            let line = line?;
            match line.strip_prefix(ANSWER) {
                Some(answer) => return Ok(answer.into()),
                None => said.push(line),
            }
        }
        bail!("the benchmark's process ended: {}", said.join(" "))
    }

    /// Nanoseconds for `count` calls, and for as many that bypassed our layer if the workload makes those.
    pub fn run(&mut self, workload: &str, count: u64) -> Result<[u64; 2]> {
        writeln!(self.child.stdin.as_ref().context("no pipe")?, "{workload} {count}")?;
        let answer = self.answer()?;
        let numbers =
            answer.split_once(' ').and_then(|(linked, direct)| Some([linked.parse().ok()?, direct.parse().ok()?]));
        numbers.context(answer)
    }

    pub fn cpu_ns(&self) -> u64 {
        cpu_ns(&self.child)
    }
}

/// Without its children. For `urscope record`, that is the packing.
pub fn cpu_ns(process: &Child) -> u64 {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id())).into_iter().flatten().flatten();
    let ns = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
    };
    threads.filter_map(ns).sum()
}

impl Drop for Worker {
    fn drop(&mut self) {
        // This closes its stdin first.
        _ = self.child.wait();
    }
}
