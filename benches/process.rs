//! Whole processes, from start to exit, on the CPU device: `cargo bench --bench process [-- SECTION…]`.

#[path = "../src/bench/way.rs"]
#[allow(dead_code)]
mod way;

use anyhow::{Result, ensure};
use std::{env, io::Write, process::Stdio, time::Instant};
use ur_trace::Recording;
use way::{Target, Way};
use xtask::runtime::Runtime;

const URSCOPE: &str = env!("CARGO_BIN_EXE_urscope");

/// Each way's time for a process that makes many calls, less its time for one that makes few.
fn whole_runs(runtime: &Runtime) -> Result<()> {
    let loader = runtime.lib().join(ur_abi::SHARED_LOADER);
    let target = Target { urscope: URSCOPE.as_ref(), layer: env!("LAYER_FILE").as_ref(), loader: &loader, device: 0 };
    let seconds = |way: Way, calls| -> Result<f64> {
        let start = Instant::now();
        way.start(runtime.command(URSCOPE)?, target)?.expect("the package has every peer").run("retain", calls)?;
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

/// How soon `record` ends after 100 million calls, and how fast they are read.
fn long_run(runtime: &Runtime) -> Result<()> {
    let (scratch, calls) = (tempfile::tempdir()?, 100_000_000);
    let recording = scratch.path().join("rec");
    let mut record = runtime.command(URSCOPE)?;
    record
        .args(["record", "-o"])
        .arg(&recording)
        .args(["--", URSCOPE, "bench", "--worker"])
        .arg(runtime.lib().join(ur_abi::SHARED_LOADER));
    let mut child = record.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    writeln!(child.stdin.take().expect("it is piped"), "varied {calls}")?;
    ensure!(child.wait()?.success());
    let opened = Recording::open(&recording)?;
    let lag = opened.now_ns() - opened.end_ns().expect("it has ended");
    println!("{calls} varied calls: {:.1} bytes each, unpacked", opened.size() as f64 / calls as f64);
    println!("  record ended {:.2} s after the program", lag as f64 / 1e9);
    for (reader, arguments) in [("report", &[][..]), ("export", &["-o", "-"])] {
        let start = Instant::now();
        ensure!(
            runtime
                .command(URSCOPE)?
                .arg(reader)
                .arg(&recording)
                .args(arguments)
                .stdout(Stdio::null())
                .status()?
                .success()
        );
        println!("  {reader} read {:.1} million calls a second", calls as f64 / 1e6 / start.elapsed().as_secs_f64());
    }
    Ok(())
}

fn main() -> Result<()> {
    let wanted: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let runtime = Runtime::latest()?;
    for (name, section) in [("runs", whole_runs as fn(&Runtime) -> Result<()>), ("long", long_run)] {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            section(&runtime)?;
        }
    }
    Ok(())
}
