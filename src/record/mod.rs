//! `urscope record`.

mod child;
mod folder;
mod job;
mod preload;
mod sampling;
mod witness;

pub use child::CannotStart;

use crate::{layer_path, output::say, schema::HeaderFlag};
use anyhow::{Result, ensure};
use folder::Folder;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command, ExitCode, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, ffi::OsString, path::Path, path::PathBuf, thread};
use ur_trace::format::notes::{Ending, Note};
use ur_trace::recording::Process;
use ur_trace::recording::{Packer, Recording};
use ur_trace::settings::{self, DeviceSource};

/// Run a program and record its UR calls
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope record -o app.rec -- ./app --size 1024\n  \
    urscope record --ring 64M --skip '*GetInfo' -- python serve.py\n  \
    mpiexec -n 64 urscope record -o job.rec -- ./app")]
pub struct Record {
    /// The folder to create for the recording. %p stands for a process id
    #[arg(short, long, value_name = "REC", env = "URSCOPE_OUTPUT", default_value = DEFAULT_OUTPUT)]
    output: PathBuf,
    /// Replace a recording that is already there. Files that urscope did not write stay
    #[arg(short, long)]
    pub force: bool,
    /// Where device times come from: auto, cupti, pti, events or off. `sampled` times a share of the launches, and
    /// costs little enough to stay on
    #[arg(long, value_name = "SOURCE", env = "URSCOPE_DEVICE", value_parser = DeviceSource::parse, default_value = "auto")]
    device: DeviceSource,
    /// Show a graph's replay as its `nodes`, or `whole`, which costs less
    #[arg(long = "graphs", value_name = "HOW", env = "URSCOPE_GRAPHS", value_parser = settings::whole_graphs, default_value = "nodes")]
    whole_graphs: std::primitive::bool,
    /// Record CUDA driver and Level Zero calls too
    #[arg(long, env = "URSCOPE_DRIVER", value_parser = settings::switch)]
    driver: bool,
    /// Record SYCL's nodes, tasks and waits too, and the source line of each call
    #[arg(long, env = "URSCOPE_SYCL", value_parser = settings::switch)]
    sycl: bool,
    /// Record the call stack of each allocation, launch and failure
    #[arg(long, env = "URSCOPE_STACKS", value_parser = settings::switch)]
    stacks: bool,
    /// Record none, even where the command implies --stacks
    #[arg(long, env = "URSCOPE_NO_STACKS", value_parser = settings::switch)]
    no_stacks: bool,
    /// Sample the host's threads, to divide the host's time among the program's functions
    #[arg(long, env = "URSCOPE_HOST_SAMPLES", value_parser = settings::switch)]
    host_samples: bool,
    /// Take none, even where the command implies --host-samples
    #[arg(long, env = "URSCOPE_NO_HOST_SAMPLES", value_parser = settings::switch)]
    no_host_samples: bool,
    /// Record what small copies send, and small host and shared allocations hold, for kernels that take addresses from there
    #[arg(long, env = "URSCOPE_TABLES", value_parser = settings::switch)]
    pub tables: bool,
    /// Record what the host's own code does to memory that unfinished work has, for `check`. It implies --stacks, and
    /// makes the run up to 3 times as long
    #[arg(long, env = "URSCOPE_WATCH", value_parser = settings::switch)]
    pub watch: bool,
    /// Do not, even under `check`
    #[arg(long, env = "URSCOPE_NO_WATCH", value_parser = settings::switch)]
    no_watch: bool,
    /// Wait after each launch, to name the one that hangs or faults. It changes timing, hides races, and deadlocks a
    /// kernel that waits for the host
    #[arg(long, env = "URSCOPE_SYNC", value_parser = settings::switch)]
    sync: bool,
    /// Capture programs and memory too, for `replay`, `extract` and the rules on data. It implies --sync. The recording
    /// then holds the program's data
    #[arg(long, env = "URSCOPE_DATA", value_parser = settings::switch)]
    data: bool,
    /// With --data, stop capturing when a process has written this much
    #[arg(long, value_name = "SIZE", env = "URSCOPE_DATA_LIMIT", value_parser = settings::size, default_value = "4G")]
    data_limit: u64,
    /// With --data, capture only these launches, counted from 1, such as 7 or 1,90-99
    #[arg(long, value_name = "LIST", env = "URSCOPE_DATA_LAUNCHES", value_parser = launches, requires = "data")]
    data_launches: Option<String>,
    /// With --data, store every result, so that another machine can say how far off its own are
    #[arg(long, env = "URSCOPE_DATA_RESULTS", value_parser = settings::switch, requires = "data")]
    data_results: bool,
    /// Read the hardware counters of each kernel, on CUDA. Each launch then takes about 30 ms
    #[arg(long, env = "URSCOPE_COUNTERS", value_parser = settings::switch)]
    counters: bool,
    /// Record the page migrations of shared USM, on CUDA. Pages then move at half their speed. --counters implies it
    #[arg(long, env = "URSCOPE_MIGRATIONS", value_parser = settings::switch)]
    migrations: bool,
    /// Leave them out, even with --counters or --migrations
    #[arg(long, env = "URSCOPE_NO_MIGRATIONS", value_parser = settings::switch)]
    no_migrations: bool,
    /// Leave the device code out of the recording. `check` then cannot tell what kernels do
    #[arg(long, env = "URSCOPE_NO_CODE", value_parser = settings::switch)]
    no_code: bool,
    /// Leave out what the program tells Kokkos Tools, ITT, NVTX and ROCTx
    #[arg(long, env = "URSCOPE_NO_ANNOTATIONS", value_parser = settings::switch)]
    no_annotations: bool,
    /// Record nothing until `urscope resume`, or the program, says so
    #[arg(long, env = "URSCOPE_PAUSED", value_parser = settings::switch)]
    paused: bool,
    /// Record only the functions that match, such as 'urEnqueue*,urUSM*'. With --data, other patterns choose the kernels
    /// and ranges to capture
    #[arg(long, value_name = "GLOB", env = "URSCOPE_ONLY")]
    only: Vec<String>,
    /// Do not record the functions that match
    #[arg(long, value_name = "GLOB", env = "URSCOPE_SKIP")]
    skip: Vec<String>,
    /// Keep only the latest calls of each process, in this much space, such as 64M
    #[arg(long, value_name = "SIZE", env = "URSCOPE_RING", value_parser = settings::ring_size)]
    ring: Option<u64>,
    #[command(flatten)]
    header: HeaderFlag,
    /// The program's stdout is our stderr.
    #[arg(skip)]
    pub prints_to_stderr: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

const DEFAULT_OUTPUT: &str = "urscope-%p.rec";
/// The ranks of a job must agree on it.
const DEFAULT_JOB: &str = "urscope-job.rec";
/// How often finished extents are packed, and for how long at most after the program has ended.
const PACKING: Duration = Duration::from_millis(100);

fn launches(text: &str) -> Result<String> {
    settings::Ranks::parse_launches(text).map(|_| text.into())
}

/// As a shell reports it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(2) as u8)
}

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        let output = self.output();
        let status = self.record(&output)?;
        // In a job, some ranks may have nothing to give a device.
        if output.exists() && !Recording::has_processes(&output) && ur_host::rank().is_none() {
            say(ur_trace::NO_CALLS);
        }
        Ok(exit_code(status))
    }

    /// Switches `--stacks` on, unless its variable says otherwise.
    pub fn imply_stacks(&mut self) {
        self.stacks |= ur_host::variable("URSCOPE_STACKS").is_none();
    }

    /// Switches `--host-samples` on, unless its variable says otherwise.
    pub fn imply_host_samples(&mut self) {
        self.host_samples |= ur_host::variable("URSCOPE_HOST_SAMPLES").is_none();
    }

    fn has_stacks(&self) -> bool {
        (self.stacks || (self.watch && !self.no_watch)) && !self.no_stacks
    }

    /// Whether the user has named the recording.
    pub fn has_output(&self) -> bool {
        self.output != Path::new(DEFAULT_OUTPUT)
    }

    /// Without a trailing slash.
    pub fn output(&self) -> PathBuf {
        if ur_host::rank().is_some() && !self.has_output() {
            return DEFAULT_JOB.into();
        }
        settings::with_pid(&self.output, process::id()).components().collect()
    }

    fn traced_command(&self, recording: &Path) -> Result<Command> {
        let mut command = Command::new(&self.command[0]);
        preload::add(&mut command, &layer_path::layer()?);
        command
            .args(&self.command[1..])
            .env(ur_host::COMMAND, env::current_exe()?)
            .env(settings::RECORDING, std::path::absolute(recording)?);
        let settings = [
            ("URSCOPE_DEVICE", self.device.name().into()),
            ("URSCOPE_GRAPHS", if self.whole_graphs { "whole" } else { "nodes" }.into()),
            ("URSCOPE_DRIVER", self.driver.to_string()),
            ("URSCOPE_SYCL", self.sycl.to_string()),
            ("URSCOPE_STACKS", self.has_stacks().to_string()),
            ("URSCOPE_TABLES", self.tables.to_string()),
            ("URSCOPE_WATCH", (self.watch && !self.no_watch).to_string()),
            ("URSCOPE_SYNC", self.sync.to_string()),
            ("URSCOPE_DATA", self.data.to_string()),
            ("URSCOPE_DATA_LIMIT", self.data_limit.to_string()),
            ("URSCOPE_DATA_LAUNCHES", self.data_launches.clone().unwrap_or_default()),
            ("URSCOPE_DATA_RESULTS", self.data_results.to_string()),
            ("URSCOPE_COUNTERS", self.counters.to_string()),
            ("URSCOPE_MIGRATIONS", self.migrations.to_string()),
            ("URSCOPE_NO_MIGRATIONS", self.no_migrations.to_string()),
            ("URSCOPE_NO_CODE", self.no_code.to_string()),
            ("URSCOPE_NO_ANNOTATIONS", self.no_annotations.to_string()),
            ("URSCOPE_PAUSED", self.paused.to_string()),
            ("URSCOPE_ONLY", self.only.join(",")),
            ("URSCOPE_SKIP", self.skip.join(",")),
            ("URSCOPE_RING", self.ring.map(|size| size.to_string()).unwrap_or_default()),
        ];
        command.envs(settings.into_iter().filter(|(_, value)| !value.is_empty()));
        command.envs(self.header.named()?.map(|header| (settings::UR_HEADER, header)));
        if self.prints_to_stderr {
            command.stdout(std::io::stderr());
        }
        Ok(command)
    }

    /// Runs the program to its end. Once it has started, no failure of ours hides its status.
    pub fn record(&self, output: &Path) -> Result<ExitStatus> {
        let monotonic = env::var("URSCOPE_CLOCK").is_ok_and(|name| settings::monotonic_clock(&name).unwrap_or(false));
        let uses_cycles = !monotonic && ur_host::has_usable_cycles();
        let mut start = ur_host::start(uses_cycles);
        start.command = self.command.iter().map(|word| word.to_string_lossy().into()).collect();
        self.header.checked()?;
        ensure!(!(self.data && self.no_code), "--data captures the device code that --no-code leaves out: choose one");
        let output = &match start.rank {
            Some(rank) => {
                tracing::info!(rank, ranks = start.ranks, job = start.job, "part of a parallel job");
                job::rank_folder(output, rank, &start, self.force)?
            }
            None => output.to_owned(),
        };
        let mut command = self.traced_command(output)?;
        let folder = Folder::create(output, self.force, start)?;
        let sampler = (self.host_samples && !self.no_host_samples).then(|| sampling::prepare(output)).transpose()?;
        let child = child::spawn(&mut command)?;
        let pid = child.id();
        let sampling = sampler.map(|sampler| sampling::start(sampler, pid, output, self.ring));
        tracing::info!(pid, recording = ?output, clock = if uses_cycles { "cycles" } else { "monotonic" }, "started");
        tracing::info!(variables = ?command.get_envs().collect::<Vec<_>>(), "set for the program");

        let (ended, has_ended) = mpsc::channel::<()>();
        let mut packer = Packer::new(output);
        let packing = thread::spawn(move || {
            // SAFETY: a plain call. On Linux it lowers the priority of this thread alone.
            unsafe { libc::nice(10) };
            let lock = folder.keep();
            let mut busy = false;
            // An error leaves the extents as they are, and they read just as well.
            while has_ended.recv_timeout(if busy { Duration::ZERO } else { PACKING }) == Err(RecvTimeoutError::Timeout)
            {
                let deadline = Instant::now() + PACKING;
                busy = packer.pack(deadline).is_ok() && Instant::now() >= deadline;
            }
            _ = packer.pack(Instant::now() + PACKING);
            if let Err(error) = packer.finish() {
                say(&format!("cannot finish the recording: {error}"));
            }
            lock
        });
        let status = child.wait()?;
        let (at, cpu_ns) = (ur_host::pair(uses_cycles), child::cpu_ns());
        let ending = Ending { pid, code: status.code(), signal: status.signal(), at, cpu_ns };
        tracing::info!(%status, "the program ended");
        drop(ended);
        let has_samples = sampling.map(sampling::Sampling::stop).is_some();
        let _lock = packing.join();
        if let Err(error) = Note::Ended(ending).append(output) {
            say(&format!("cannot write to {}: {error}", output.display()));
        }
        child::restore_signals();
        if let Err(error) = ur_trace::finish::pack_modules(output) {
            say(&format!("the device code stays as the program gave it: {error:#}"));
        }
        if self.has_stacks() || self.watch || has_samples {
            let keep = |recording: Recording| {
                recording.processes.iter().try_for_each(Process::keep_symbols)?;
                Ok(ur_trace::samples::keep_symbols(&recording)?)
            };
            if let Err(error) = Recording::open(output).and_then(keep) {
                say(&format!("cannot keep the source lines in the recording: {error:#}"));
            }
        }
        if let Err(error) = ur_trace::finish::seal(output) {
            say(&format!("{error:#}"));
        }
        Ok(status)
    }
}
