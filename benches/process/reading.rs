//! How fast recordings are read, and in how much memory.

use crate::{URSCOPE, launches::Program, recorded, size_on_disk};
use anyhow::{Context, Result, ensure};
use std::process::{Command, Stdio};
use std::{io::Write, path::Path, time::Instant};
use ur_trace::Recording;
use xtask::compile::{GPU_RELEASE, for_spirv};
use xtask::runtime::Installation;

/// Of varied calls.
fn record(runtime: &Installation, output: &Path, rank: Option<u64>, calls: u64) -> Result<()> {
    let mut urscope = recorded(runtime, output, URSCOPE.as_ref())?;
    urscope.args(["bench", "--worker"]).arg(runtime.lib().join(ur_abi::SHARED_LOADER));
    urscope.envs(rank.map(|rank| ("PMI_RANK", rank.to_string())));
    let mut child = urscope.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    writeln!(child.stdin.take().expect("it is piped"), "varied {calls}")?;
    ensure!(child.wait()?.success());
    Ok(())
}

fn read(folder: &Path, reader: &str, calls: u64) -> Result<()> {
    read_with(URSCOPE, folder, reader, calls)
}

/// Prints the wall time, CPU time and peak memory of a reader, which may open the usual 1,024 files.
fn read_with(urscope: &str, folder: &Path, reader: &str, calls: u64) -> Result<()> {
    let (mut command, start) = (Command::new("sh"), Instant::now());
    command.args(["-c", &format!("ulimit -n 1024; exec \"$0\" {reader} rec"), urscope]).current_dir(folder);
    let pid = command.stdout(Stdio::null()).spawn()?.id() as i32;
    // SAFETY: zero is a valid `rusage`, which the kernel fills.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: as above.
    ensure!(unsafe { libc::wait4(pid, &mut status, 0, &mut usage) } == pid && libc::WIFEXITED(status));
    ensure!(libc::WEXITSTATUS(status) < 2, "{reader} failed");
    let cpu: f64 =
        [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum();
    let (wall, millions, mb) =
        (start.elapsed().as_secs_f64(), calls as f64 / 1e6, usage.ru_maxrss as f64 * 1024.0 / 1e6);
    let (rate, per_core) = (millions / wall, millions / cpu);
    println!("  {reader:36} {wall:6.2} s, {rate:5.1} million calls a second, {per_core:5.1} a core, {mb:4.0} MB");
    Ok(())
}

pub fn long_runs(runtime: &Installation) -> Result<()> {
    for calls in [10_000_000, 100_000_000] {
        let scratch = tempfile::tempdir()?;
        let recording = scratch.path().join("rec");
        record(runtime, &recording, None, calls)?;
        let opened = Recording::open(&recording)?;
        let lag = (opened.now_ns() - opened.end_ns().expect("it has ended")) as f64 / 1e9;
        let bytes = size_on_disk(&recording)? as f64 / calls as f64;
        println!("{calls} varied calls, {bytes:.1} bytes each. Recording ended {lag:.2} s after the program");
        let exports = ["export -o -", "export --format perfetto -o -", "export --format parquet -o tables"];
        for reader in ["report", "check", "diff rec", "print"].into_iter().chain(exports) {
            read(scratch.path(), reader, calls)?;
        }
    }
    Ok(())
}

/// With the default flags, so each has its span. `URSCOPE_BENCH_PEER` may name another build of urscope.
pub fn many_launches(runtime: &Installation) -> Result<()> {
    let (program, peer) = (Program::build(runtime)?, std::env::var("URSCOPE_BENCH_PEER").ok());
    for launches in [300_000, 3_000_000] {
        let scratch = tempfile::tempdir()?;
        program.record(&scratch.path().join("rec"), launches)?;
        let report =
            Command::new(URSCOPE).args(["report", "--format=json", "rec"]).current_dir(&scratch).output()?.stdout;
        let calls = serde_json::from_slice::<serde_json::Value>(&report)?["calls"].as_u64().context("no count")?;
        for urscope in [URSCOPE].into_iter().chain(peer.as_deref()) {
            println!("{launches} launches in {calls} calls, read by {urscope}");
            ["report", "check", "diff rec"]
                .iter()
                .try_for_each(|command| read_with(urscope, scratch.path(), command, calls))?;
        }
    }
    Ok(())
}

/// Every launch has other arguments, and on 64 queues it has a thousand others beside it.
pub fn many_slices(_: &Installation) -> Result<()> {
    let (runtime, program) = (Installation::of(GPU_RELEASE)?, for_spirv("benches/process/slices.cpp", "-O2")?);
    for (queues, launches) in [(1, 300_000), (1, 3_000_000), (64, 300_000), (64, 3_000_000)] {
        let scratch = tempfile::tempdir()?;
        let mut command = recorded(&runtime, &scratch.path().join("rec"), &program)?;
        ensure!(command.args([queues, launches].map(|count| count.to_string())).status()?.success());
        println!("{launches} launches on {queues} queues");
        read(scratch.path(), "check", launches)?;
    }
    Ok(())
}

pub fn many_ranks(runtime: &Installation) -> Result<()> {
    let (scratch, calls) = (tempfile::tempdir()?, 50_000);
    for ranks in [0..100, 100..1000] {
        for rank in ranks.clone() {
            record(runtime, &scratch.path().join("rec"), Some(rank), calls)?;
        }
        println!("{} ranks of {calls} calls", ranks.end);
        for reader in ["report", "export --format perfetto -o -", "export --format parquet -o tables"] {
            read(scratch.path(), reader, ranks.end * calls)?;
        }
    }
    Ok(())
}
