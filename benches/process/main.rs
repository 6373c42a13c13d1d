//! Whole processes, on the CPU device: `cargo bench --bench process [-- SECTION…]`.

mod reading;
mod recording;
#[path = "../../src/bench/way.rs"]
#[allow(dead_code)]
mod way;

use anyhow::Result;
use std::{fs, path::Path, process::Command};
use xtask::runtime::Installation;

const URSCOPE: &str = env!("CARGO_BIN_EXE_urscope");

type Section = fn(&Installation) -> Result<()>;

const SECTIONS: [(&str, Section); 6] = [
    ("runs", recording::whole_runs),
    ("entrances", recording::entrances),
    ("start", recording::start_up),
    ("dpnp", recording::dpnp),
    ("readers", reading::long_runs),
    ("ranks", reading::many_ranks),
];

fn recorded(runtime: &Installation, output: &Path, program: &Path) -> Result<Command> {
    let mut command = runtime.command(URSCOPE)?;
    command.args(["record", "--device", "off", "-o"]).arg(output).arg("--").arg(program);
    Ok(command)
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
