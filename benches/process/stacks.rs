//! What `run` costs beyond `record`, and how much stacks and samples add to its trace.

use crate::{URSCOPE, launches::Program, median, rounds};
use anyhow::{Context, Result, ensure};
use std::{fs, io::Write, process::Stdio};
use xtask::runtime::Installation;

const LAUNCHES: u64 = 30_000;
const COMMANDS: [&str; 4] = ["record", "run --no-stacks --no-host-samples", "run --no-host-samples", "run"];

/// Of all children that have ended.
fn cpu_seconds() -> f64 {
    // SAFETY: zero is a valid `rusage`, which the kernel fills.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

pub fn run(latest: &Installation) -> Result<()> {
    let program = Program::build(latest)?;
    let (mut seconds, mut bytes) = (COMMANDS.map(|_| Vec::new()), [0; COMMANDS.len()]);
    for (at, words) in (0..rounds(7)).flat_map(|_| COMMANDS.iter().enumerate()) {
        let (scratch, before) = (tempfile::tempdir()?, cpu_seconds());
        let mut command = program.platform.plain(URSCOPE.as_ref())?;
        command.args(words.split(' ')).args(["-o", "app.rec"]).arg(&program.path).current_dir(&scratch);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        writeln!(child.stdin.take().context("no pipe")?, "1 {LAUNCHES}")?;
        ensure!(child.wait()?.success());
        seconds[at].push(cpu_seconds() - before);
        bytes[at] = fs::metadata(scratch.path().join("app.json")).map_or(0, |file| file.len());
    }
    let [record, run, stacks, sampled] = seconds.map(|all| median(all).0);
    println!("{LAUNCHES} launches: `record` takes {record:.2} s of CPU time");
    println!(
        "  `run` with no stacks or samples takes {:.2} times that, and writes {:.1} MB",
        run / record,
        bytes[1] as f64 / 1e6
    );
    let larger = (bytes[2] as f64 / bytes[1] as f64 - 1.0) * 100.0;
    println!("  With stacks it takes {:.2} times that, and writes {larger:.1}% more", stacks / record);
    println!(
        "  With samples too it takes {:.2} times that, and writes {:.1} MB",
        sampled / record,
        bytes[3] as f64 / 1e6
    );
    Ok(())
}
