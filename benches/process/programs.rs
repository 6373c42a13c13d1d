//! The wall time of whole programs, from start to exit, untraced and recorded. `URSCOPE_BENCH_FLAGS` takes the
//! place of the default flags.

use crate::{URSCOPE, median, rounds};
use anyhow::{Context, Result, ensure};
use std::process::{Command, Stdio};
use std::{env, ffi::OsString, time::Instant};
use xtask::{root, runtime::Installation, tools};

fn compare(name: &str, words: &[OsString], new: impl Fn(&OsString) -> Result<Command>) -> Result<()> {
    let (mut plain, mut ratios) = (Vec::new(), Vec::new());
    for round in 0..rounds(20) {
        let (scratch, mut seconds) = (tempfile::tempdir()?, [0.0; 2]);
        let mut commands = [new(&words[0])?, new(&URSCOPE.into())?];
        commands[1].arg("record").args(env::var("URSCOPE_BENCH_FLAGS").unwrap_or_default().split_whitespace());
        commands[1].arg("-o").arg(scratch.path().join("rec")).arg("--").arg(&words[0]);
        for way in [round % 2, 1 - round % 2] {
            let start = Instant::now();
            ensure!(commands[way].args(&words[1..]).stdout(Stdio::null()).status()?.success(), "{name} failed");
            seconds[way] = start.elapsed().as_secs_f64();
        }
        plain.push(seconds[0]);
        ratios.push((seconds[1] / seconds[0] - 1.0) * 100.0);
    }
    let ((seconds, _), (added, error)) = (median(plain), median(ratios));
    println!("{name}: a run of {seconds:.2} s gains {added:.1}% ± {error:.1}");
    Ok(())
}

pub fn solver(_: &Installation) -> Result<()> {
    let runtime = tools::dpnp()?;
    let words =
        [runtime.prefix.join("bin/python").into(), root().join("benches/process/solver.py").into(), "1024".into()];
    compare("A dpnp solver", &words, |program| runtime.command(program))
}

/// The command in `URSCOPE_BENCH_PROGRAM`, in our own environment.
pub fn given(_: &Installation) -> Result<()> {
    let Ok(line) = env::var("URSCOPE_BENCH_PROGRAM") else {
        println!("Set URSCOPE_BENCH_PROGRAM to a command, to time a program of your own");
        return Ok(());
    };
    let words = shlex::split(&line).filter(|words| !words.is_empty()).context("URSCOPE_BENCH_PROGRAM is no command")?;
    compare(&line, &words.into_iter().map(Into::into).collect::<Vec<_>>(), |program| Ok(Command::new(program)))
}
