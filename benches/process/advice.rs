//! Whether the report's advice and the timing gate can be trusted.

use crate::ways::{DEFAULT, Platform, Way};
use crate::{URSCOPE, median, report, rounds};
use anyhow::{Context, Result};
use serde_json::Value;
use std::{path::Path, path::PathBuf, process::Command};
use xtask::compile::{GPU_RELEASE, for_debugging};
use xtask::runtime::Installation;

fn json(arguments: &[&str], folder: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&Command::new(URSCOPE).args(arguments).current_dir(folder).output()?.stdout)?)
}

/// Returns what the program printed.
fn record(platform: &Platform, output: &Path, program: &Path, arguments: &[&str]) -> Result<String> {
    let way = if arguments[0] == "page-migration" { Way::Recorded("--migrations") } else { DEFAULT };
    Ok(String::from_utf8(platform.command(way, program, output)?.args(arguments).output()?.stdout)?)
}

fn build(latest: &Installation, source: &str) -> Result<(Platform, PathBuf)> {
    let platform = Platform::find(latest)?;
    platform.build(source).map(|program| (platform, program))
}

/// Each mistake's stated gain, beside what its mended twin gains under the same tracing.
pub fn gains(latest: &Installation) -> Result<()> {
    let ((platform, program), scratch) = (build(latest, "tests/programs/slow.cpp")?, tempfile::tempdir()?);
    let rules = "round-trip pageable-copy page-migration small-work-group wait-per-launch tiny-copies hot-allocation";
    gains_of(&platform, &program, scratch.path(), rules.split(' ').map(|rule| (rule, rule)))?;
    // Its kernels need the SYCL compiler, and so that compiler's runtime.
    let (platform, source) = (Platform::find(&Installation::of(GPU_RELEASE)?)?, "tests/programs/limited.cpp");
    let program = if platform.is_cuda() { platform.build(source) } else { for_debugging(source) }?;
    let cases = "swapped divided banks doubles few launches edges".split(' ');
    let rules = "strided-access strided-access bank-conflict double-precision small-launch many-launches many-launches";
    gains_of(&platform, &program, scratch.path(), cases.zip(rules.split(' ')))
}

fn gains_of<'a>(
    platform: &Platform,
    program: &Path,
    scratch: &Path,
    cases: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<()> {
    for (case, rule) in cases {
        let (mut stated, mut measured) = (Vec::new(), Vec::new());
        for _ in 0..rounds(5) {
            let run =
                |how| anyhow::Ok(record(platform, &scratch.join("rec"), program, &[case, how])?.trim().parse::<f64>()?);
            let mended = run("mended")?;
            measured.push(run("wrong")? - mended);
            let report = report(&scratch.join("rec"))?;
            let advice = report["advice"].as_array().context("no advice")?.iter().find(|advice| advice["rule"] == rule);
            stated.push(advice.and_then(|advice| advice["gain_ns"].as_f64()).unwrap_or(0.0));
        }
        let [stated, measured] = [stated, measured].map(|times| median(times).0 / 1e6);
        println!("{case:18} states {stated:6.1} ms and gains {measured:6.1} ms, a ratio of {:.2}", stated / measured);
    }
    Ok(())
}

/// Five runs a side, and a threshold of 10%.
pub fn gate(latest: &Installation) -> Result<()> {
    let ((platform, program), scratch) = (build(latest, "benches/process/steady.cpp")?, tempfile::tempdir()?);
    let sides =
        [("base", ["100", "100"]), ("equal", ["100", "100"]), ("host", ["130", "100"]), ("kernel", ["100", "130"])];
    let mut verdicts = [const { Vec::new() }; 3];
    let names = |side: &str| (0..5).map(|run| format!("{side}-{run}")).collect::<Vec<_>>();
    for _ in 0..rounds(20) {
        for (run, (side, arguments)) in (0..5).flat_map(|run| sides.map(|side| (run, side))) {
            record(&platform, &scratch.path().join(&names(side)[run]), &program, &arguments)?;
        }
        for ((side, _), verdicts) in sides[1..].iter().zip(&mut verdicts) {
            let line = format!(
                "diff --timing --threshold 10% --format json --before {} --after {}",
                names("base").join(" "),
                names(side).join(" ")
            );
            verdicts.push(json(&line.split(' ').collect::<Vec<_>>(), scratch.path())?["verdict"].clone());
        }
    }
    for ((side, _), all) in sides[1..].iter().zip(verdicts) {
        let [passed, noisy, failed] =
            ["pass", "too-noisy", "too-slow"].map(|name| all.iter().filter(|verdict| *verdict == name).count());
        println!("{side:6}: {passed} passed, {noisy} passed as too noisy to tell, and {failed} failed");
    }
    Ok(())
}
