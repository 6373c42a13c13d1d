//! What a SYCL program pays for each tiny launch. It runs on an NVIDIA GPU if `URSCOPE_TEST_CUDA_ADAPTER` is set.

use crate::{URSCOPE, median, rounds, two_numbers, way::cpu_ns};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::{env, ffi::OsString, path::Path, path::PathBuf};
use xtask::{compile, runtime::Installation};

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Untraced,
    /// With these flags.
    Recorded(&'static str),
    BareCupti,
    OwnEvents,
    EmptySubscriber,
}

const DEFAULT: Way = Way::Recorded("");
const OFF: Way = Way::Recorded("--device off");
const EVENTS: Way = Way::Recorded("--device events");
const SAMPLED: Way = Way::Recorded("--device sampled");
const STACKS: Way = Way::Recorded("--device off --stacks");
const SYCL: Way = Way::Recorded("--device off --sycl");

impl Way {
    fn label(self) -> &'static str {
        match self {
            Self::Untraced => "untraced",
            DEFAULT => "the default flags",
            Self::Recorded(flags) => flags,
            Self::BareCupti => "a bare CUPTI client",
            Self::OwnEvents => "reading its own events",
            Self::EmptySubscriber => "an empty subscriber",
        }
    }
}

pub struct Program {
    runtime: Installation,
    path: PathBuf,
    cuda_adapter: Option<OsString>,
}

impl Program {
    pub fn build(latest: &Installation) -> Result<Self> {
        let (source, cuda_adapter) = ("benches/process/launches.cpp", env::var_os("URSCOPE_TEST_CUDA_ADAPTER"));
        let (runtime, path) = match cuda_adapter {
            Some(_) => (Installation::of(compile::GPU_RELEASE)?, compile::for_nvidia(source)?),
            None => (latest.clone(), compile::compile(latest, source, &[compile::SYCL, &["-O2"]].concat())?),
        };
        Ok(Self { runtime, path, cuda_adapter })
    }

    pub fn record(&self, output: &Path, launches: u64) -> Result<()> {
        let mut child = self.command(DEFAULT, output)?.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        writeln!(child.stdin.take().context("no pipe")?, "1 {launches}")?;
        ensure!(child.wait()?.success());
        Ok(())
    }

    fn command(&self, way: Way, output: &Path) -> Result<Command> {
        let mut command =
            self.runtime.command(if matches!(way, Way::Recorded(_)) { URSCOPE.as_ref() } else { &*self.path })?;
        if let Some(adapter) = &self.cuda_adapter {
            command.env("UR_ADAPTERS_FORCE_LOAD", adapter).env("ONEAPI_DEVICE_SELECTOR", "cuda:*");
        }
        match way {
            Way::Untraced => &mut command,
            Way::Recorded(flags) => {
                command.arg("record").args(flags.split_whitespace()).arg("-o").arg(output).arg(&self.path)
            }
            Way::OwnEvents => command.arg("events"),
            Way::BareCupti => {
                let client =
                    compile::compile(&self.runtime, "tests/programs/cupti_client.c", &["-O2", "-shared", "-fPIC"])?;
                let cupti = ur_host::CUPTI.candidates(&[]).into_iter().find(|path| path.exists());
                command
                    .env("LD_PRELOAD", client)
                    .env("CLIENT_CUPTI", cupti.context("found no CUPTI")?)
                    .stderr(Stdio::null())
            }
            Way::EmptySubscriber => {
                let flags = ["-O2", "-shared", "-fPIC", "-lxptifw"];
                let subscriber = compile::compile(&self.runtime, "benches/process/empty_subscriber.cpp", &flags)?;
                command.env("XPTI_TRACE_ENABLE", "1").env("XPTI_FRAMEWORK_DISPATCHER", "libxptifw.so");
                command.env("XPTI_SUBSCRIBERS", subscriber)
            }
        };
        Ok(command)
    }

    /// In a new process: the wall time of a thread's launch, and the CPU time of a launch in the program and in `record`.
    fn measure(&self, way: Way, threads: u64, launches: u64) -> Result<[f64; 3]> {
        let scratch = tempfile::tempdir()?;
        let mut command = self.command(way, &scratch.path().join("rec"))?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut answers = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let mut ask = |launches| {
            writeln!(child.stdin.as_ref().context("no pipe")?, "{threads} {launches}")?;
            let [wall, cpu] = two_numbers(&answers.next().context("it ended")??)?;
            anyhow::Ok([wall, cpu, if matches!(way, Way::Recorded(_)) { cpu_ns(&child) as f64 } else { 0.0 }])
        };
        let ([.., before], [wall, cpu, record]) = (ask(launches / 10)?, ask(launches)?);
        ensure!(child.wait()?.success());
        let all = (threads * launches) as f64;
        Ok([wall / launches as f64, cpu / all, (record - before).max(0.0) / all])
    }

    /// Each way may name a peer, against whose added time its own is set.
    fn compare(&self, threads: u64, launches: u64, ways: &[(Way, Option<Way>)]) -> Result<()> {
        let mut samples = vec![Vec::new(); ways.len()];
        for _ in 0..rounds(15) {
            for ((way, _), samples) in ways.iter().zip(&mut samples) {
                samples.push(self.measure(*way, threads, launches)?);
            }
        }
        let of = |way: Way, part: fn(&[f64; 3]) -> f64| {
            samples[ways.iter().position(|it| it.0 == way).expect("it is listed")].iter().map(part).collect::<Vec<_>>()
        };
        println!("A SYCL program's launches on {threads} threads, in ns: untraced, and the median that a round adds");
        for &(way, peer) in ways {
            print!("  {:24}", way.label());
            for (name, part) in [("wall", (|it| it[0]) as fn(&[f64; 3]) -> f64), ("CPU", |it: &[f64; 3]| it[1] + it[2])]
            {
                let untraced = of(Way::Untraced, part);
                let added = |way| median(of(way, part).iter().zip(&untraced).map(|(a, b)| a - b).collect());
                let ((ns, error), base) = (added(way), median(untraced.clone()).0);
                let ratio = peer.map(|peer| ns / added(peer).0);
                let ratio = ratio.map(|ratio| format!("{ratio:.2} of its peer")).unwrap_or_default();
                print!(" {name} {base:5.0} {ns:+6.0} ± {error:4.0} {:+6.1}% {ratio:17}", ns / base * 100.0);
            }
            println!(" {:.0} of it in record", median(of(way, |it| it[2])).0);
        }
        Ok(())
    }
}

pub fn modes(latest: &Installation) -> Result<()> {
    let program = Program::build(latest)?;
    let plain = [(Way::Untraced, None), (SAMPLED, None), (OFF, None)];
    if program.cuda_adapter.is_none() {
        return program.compare(
            1,
            50_000,
            &[&plain[..], &[(DEFAULT, Some(Way::OwnEvents)), (Way::OwnEvents, None)]].concat(),
        );
    }
    let ways = [&plain[..], &[(DEFAULT, Some(Way::BareCupti)), (Way::BareCupti, None)]].concat();
    program.compare(1, 50_000, &ways)?;
    program.compare(8, 10_000, &ways)
}

pub fn extras(latest: &Installation) -> Result<()> {
    let program = Program::build(latest)?;
    let mut ways = vec![(Way::Untraced, None), (OFF, None), (STACKS, None)];
    ways.extend([(SYCL, Some(Way::EmptySubscriber)), (Way::EmptySubscriber, None)]);
    if program.cuda_adapter.is_some() {
        ways.extend([(EVENTS, Some(Way::OwnEvents)), (Way::OwnEvents, None)]);
    }
    program.compare(1, 20_000, &ways)
}
