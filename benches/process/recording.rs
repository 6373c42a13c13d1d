//! What recording costs a whole process.

use crate::way::{Target, Way, Worker};
use crate::{URSCOPE, recorded, size_on_disk, two_numbers};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::{path::PathBuf, thread, time::Duration, time::Instant};
use xtask::{compile, root, runtime::Installation, tools};

/// A release for each entrance.
const ENTRANCES: [(&str, &str); 2] = [("symbols", "2025.3"), ("adapter", "2026.2")];

fn worker(runtime: &Installation, way: Way) -> Result<Worker> {
    let loader = runtime.lib().join(ur_abi::SHARED_LOADER);
    let target = Target {
        urscope: URSCOPE.as_ref(),
        layer: env!("LAYER_FILE").as_ref(),
        loader: &loader,
        header: None,
        device: 0,
    };
    way.start(runtime.command(URSCOPE)?, target)?.context("the package lacks a peer")
}

/// Each way's time for a process that makes many calls, less its time for one that makes few.
pub fn whole_runs(runtime: &Installation) -> Result<()> {
    let seconds = |way: Way, calls| -> Result<f64> {
        let start = Instant::now();
        worker(runtime, way)?.run("retain", calls)?;
        Ok(start.elapsed().as_secs_f64())
    };
    let per_call = |way, calls: u64| anyhow::Ok((seconds(way, calls)? - seconds(way, 1)?) * 1e9 / calls as f64);
    let untraced = per_call(Way::Untraced, 100_000_000)?;
    let upstream = per_call(Way::UpstreamEmpty, 20_000_000)? - untraced;
    println!("urDeviceRetain, wall time added per call, packing included");
    for (way, calls) in [(Way::Recorded, 100_000_000), (Way::Ring, 100_000_000), (Way::SyclTrace, 3_000_000)] {
        let added = per_call(way, calls)? - untraced;
        println!(
            "  {:36} {added:7.1} ns, {:.2} of an empty subscriber's {upstream:.1} ns",
            way.label(),
            added / upstream
        );
    }
    Ok(())
}

fn program(runtime: &Installation) -> Result<PathBuf> {
    compile::compile(runtime, "benches/process/program.cpp", &["-O2", "-lsycl"])
}

/// Nanoseconds a call, and resident MB.
fn ask(child: &mut Child, threads: u32, calls: u32) -> Result<[f64; 2]> {
    writeln!(child.stdin.as_ref().context("no pipe")?, "{threads} {calls}")?;
    let line = BufReader::new(child.stdout.as_mut().context("no pipe")?).lines().next().context("it ended")??;
    // The rest of its packing must not slow what comes next.
    thread::sleep(Duration::from_millis(200));
    two_numbers(&line).map(|[ns, kib]| [ns / f64::from(calls), kib * 1024.0 / 1e6])
}

/// The time and memory that a SYCL program gains.
pub fn entrances(latest: &Installation) -> Result<()> {
    let mut floors = worker(latest, Way::Untraced)?;
    for (entrance, release) in ENTRANCES {
        let (runtime, scratch) = (Installation::of(release)?, tempfile::tempdir()?);
        let program = program(&runtime)?;
        let start = |mut command: Command| command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut pair =
            [start(runtime.command(&program)?)?, start(recorded(&runtime, &scratch.path().join("rec"), &program)?)?];
        let mut added = |threads, calls| {
            let [plain, traced] = [ask(&mut pair[0], threads, calls)?, ask(&mut pair[1], threads, calls)?];
            anyhow::Ok([traced[0] - plain[0], traced[1] - plain[1]])
        };
        let (mut rounds, mut floor) = (Vec::new(), 0);
        for _ in 0..20 {
            rounds.push(added(1, 1_000_000)?);
            floor += floors.run("floor", 1_000_000)?[0];
        }
        let (ns, crowd) = (rounds.iter().map(|[ns, _]| ns).sum::<f64>() / 20.0, added(33, 300_000)?[1]);
        println!("The {entrance} entrance: urContextGetInfo gains {ns:.1} ns, {:.2} floors", ns * 20e6 / floor as f64);
        let (early, late) = (rounds[0][1], rounds[19][1]);
        println!("  memory gains {early:.1} MB after 1 million calls, and {late:.1} MB after 20 million");
        println!("  and {:.2} MB for each more thread", (crowd - late) / 32.0);
        for mut child in pair {
            child.wait()?;
        }
    }
    Ok(())
}

/// The CPU device takes hundreds of milliseconds to start, and varies by more than we add. So the program gets none.
pub fn start_up(_: &Installation) -> Result<()> {
    for (entrance, release) in ENTRANCES {
        let (runtime, scratch) = (Installation::of(release)?, tempfile::tempdir()?);
        let (program, mut times) = (program(&runtime)?, [const { Vec::new() }; 3]);
        for round in 0..200 {
            let (output, mut preloaded) =
                (|name| scratch.path().join(format!("{name}-{round}")), runtime.command(&program)?);
            preloaded.env("LD_PRELOAD", env!("LAYER_FILE")).env("UR_ENABLE_LAYERS", "UR_LAYER_URSCOPE");
            preloaded.env("URSCOPE_SINK", "record").env("URSCOPE_OUTPUT", output("layer"));
            let ways = [runtime.command(&program)?, preloaded, recorded(&runtime, &output("command"), &program)?];
            for (mut command, times) in ways.into_iter().zip(&mut times) {
                let start = Instant::now();
                ensure!(command.env("OCL_ICD_FILENAMES", "").stdin(Stdio::null()).status()?.success());
                times.push(start.elapsed().as_secs_f64() * 1e3);
            }
        }
        let [plain, layer, command] = times.map(|mut times| *times.select_nth_unstable_by(100, f64::total_cmp).1);
        let (layer, command) = (layer - plain, command - plain);
        println!(
            "The {entrance} entrance: a run of {plain:.1} ms gains {layer:.1} ms, or {command:.1} ms with the command"
        );
    }
    Ok(())
}

pub fn dpnp(_: &Installation) -> Result<()> {
    let (runtime, scratch) = (tools::dpnp()?, tempfile::tempdir()?);
    let recording = scratch.path().join("rec");
    let mut command = recorded(&runtime, &recording, &runtime.prefix.join("bin/python"))?;
    command.arg(root().join("benches/process/small_kernels.py")).env("PYTHONPATH", root().join("python"));
    let [traced, paused] = two_numbers(str::from_utf8(&command.stderr(Stdio::inherit()).output()?.stdout)?)?;
    let report = Command::new(URSCOPE).args(["report", "--format", "json"]).arg(&recording).output()?.stdout;
    let calls = serde_json::from_slice::<serde_json::Value>(&report)?["calls"].as_f64().context("no count")?;
    println!("A dpnp loop of {paused:.1} s and {calls} calls is {:.2}% slower", (traced / paused - 1.0) * 100.0);
    println!("  and takes {:.1} bytes a call on disk", size_on_disk(&recording)? as f64 / calls);
    Ok(())
}
