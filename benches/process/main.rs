//! Whole processes, `cargo bench --bench process [-- SECTION…]`.

mod advice;
mod launches;
mod programs;
mod reading;
mod recording;
mod stacks;
#[path = "../../src/bench/way.rs"]
#[allow(dead_code)]
mod way;
mod ways;

use anyhow::{Context, Result};
use std::{fs, path::Path, process::Command};
use xtask::runtime::Installation;

const URSCOPE: &str = env!("CARGO_BIN_EXE_urscope");

type Section = fn(&Installation) -> Result<()>;

const SECTIONS: [(&str, Section); 17] = [
    ("gains", advice::gains),
    ("gate", advice::gate),
    ("launches", launches::modes),
    ("extras", launches::extras),
    ("stencils", programs::stencils),
    ("solver", programs::solver),
    ("program", programs::given),
    ("stacks", stacks::run),
    ("ranges", ranges),
    ("runs", recording::whole_runs),
    ("entrances", recording::entrances),
    ("start", recording::start_up),
    ("dpnp", recording::dpnp),
    ("readers", reading::long_runs),
    ("spans", reading::many_launches),
    ("slices", reading::many_slices),
    ("ranks", reading::many_ranks),
];

fn recorded(runtime: &Installation, output: &Path, program: &Path) -> Result<Command> {
    let mut command = runtime.command(URSCOPE)?;
    command.args(["record", "--device", "off", "-o"]).arg(output).arg("--").arg(program);
    Ok(command)
}

fn report(recording: &Path) -> Result<serde_json::Value> {
    Ok(serde_json::from_slice(
        &Command::new(URSCOPE).args(["report", "--format=json"]).arg(recording).output()?.stdout,
    )?)
}

fn two_numbers(line: &str) -> Result<[f64; 2]> {
    let (first, second) = line.trim().split_once(' ').context("the program gave no answer")?;
    Ok([first.parse()?, second.parse()?])
}

fn ranges(runtime: &Installation) -> Result<()> {
    let (program, scratch) =
        (xtask::compile::compile(runtime, "benches/process/ranges.cpp", &["-O2", "-ldl"])?, tempfile::tempdir()?);
    let output = recorded(runtime, &scratch.path().join("rec"), &program)?.output()?;
    let [range, floor] = two_numbers(&String::from_utf8_lossy(&output.stdout))?;
    println!("A range takes {range:.0} ns, which is {:.1} floors", range / floor);
    Ok(())
}

/// How many times each way takes its turn.
fn rounds(usually: usize) -> usize {
    std::env::var("URSCOPE_BENCH_ROUNDS")
        .map_or(usually, |text| text.trim().parse().expect("URSCOPE_BENCH_ROUNDS is a count"))
}

/// With its standard error, as the quartiles tell it.
fn median(mut samples: Vec<f64>) -> (f64, f64) {
    samples.sort_by(f64::total_cmp);
    let count = samples.len();
    let quartile = |at: usize| (samples[(count - 1) * at / 4] + samples[((count - 1) * at).div_ceil(4)]) / 2.0;
    // Two samples have the same quartiles, however far apart they are.
    let spread = if count == 2 { samples[1] - samples[0] } else { quartile(3) - quartile(1) };
    (quartile(2), 0.93 * spread / (count as f64).sqrt())
}

fn size_on_disk(path: &Path) -> Result<u64> {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size_on_disk(&entry?.path())).sum(),
        Err(_) => Ok(fs::metadata(path)?.len()),
    }
}

fn main() -> Result<()> {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let runtime = Installation::latest()?;
    for (name, section) in SECTIONS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            section(&runtime)?;
        }
    }
    Ok(())
}
