//! What whole programs pay: by their own timers, and from the start of the command to its end.

use crate::ways::{AS_RUN, DEFAULT, OFF, Platform, SAMPLED, Way, take_turns};
use crate::{median, report, rounds};
use anyhow::{Context, Result, ensure};
use regex::Regex;
use std::{env, ffi::OsString, path::Path, time::Instant};
use xtask::{compile, root, runtime::Installation, tools};

struct Program {
    platform: Platform,
    words: Vec<OsString>,
    /// The groups of its last match in the output add up to the program's time. Without it, that is the command's.
    timer: Option<Regex>,
}

/// In seconds, but for the first, which has the program's own unit.
struct Times {
    own: f64,
    command: f64,
    /// Of the report's breakdown, the parts other than `tracing`.
    not_tracing: Option<f64>,
}

fn read_timer(timer: &Regex, output: &str) -> Result<f64> {
    let last = timer.captures_iter(output).last().with_context(|| format!("{timer} matches nothing in:\n{output}"))?;
    ensure!(last.len() > 1, "{timer} has no group in parentheses");
    let numbers = last.iter().skip(1).flatten().map(|group| group.as_str());
    numbers.map(|text| text.trim().parse::<f64>().with_context(|| format!("{text:?} is no number"))).sum()
}

fn not_tracing(recording: &Path) -> Result<f64> {
    let report = report(recording)?;
    let parts = report["breakdown"].as_array().context("no breakdown")?.iter().filter(|part| part["part"] != "tracing");
    Ok(parts.filter_map(|part| part["ns"].as_f64()).sum::<f64>() / 1e9)
}

impl Program {
    fn measure(&self, way: Way) -> Result<Times> {
        let scratch = tempfile::tempdir()?;
        let recording = scratch.path().join("rec");
        let mut command = self.platform.command(way, self.words[0].as_ref(), &recording)?;
        let (start, output) = (Instant::now(), command.args(&self.words[1..]).output()?);
        let seconds = start.elapsed().as_secs_f64();
        // Nsight Systems fails at the end where it can record but not make its report.
        ensure!(
            output.status.success() || way == Way::Nsight,
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let own = self.timer.as_ref().map(|timer| read_timer(timer, &String::from_utf8_lossy(&output.stdout)));
        let not_tracing = matches!(way, Way::Recorded(_)).then(|| not_tracing(&recording)).transpose()?;
        Ok(Times { own: own.transpose()?.unwrap_or(seconds), command: seconds, not_tracing })
    }

    /// `URSCOPE_BENCH_FLAGS` takes the place of all ways but the untraced one.
    fn compare(&self, name: &str) -> Result<()> {
        let mut ways = vec![Way::Untraced];
        match env::var("URSCOPE_BENCH_FLAGS") {
            Ok(flags) => ways.push(Way::Recorded(flags.leak())),
            Err(_) => ways.extend([DEFAULT, AS_RUN, SAMPLED, OFF].into_iter().chain(self.platform.peers())),
        }
        let samples = take_turns(&ways, rounds(15), |way| self.measure(way))?;
        let untraced = |time: fn(&Times) -> f64| median(samples[0].iter().map(time).collect()).0;
        let (own, command) = (untraced(|times| times.own), untraced(|times| times.command));
        println!("{name}: untraced, its own timer says {own:.4}, and the command takes {command:.3} s");
        for (way, all) in ways.iter().zip(&samples).skip(1) {
            let added = |time: fn(&Times) -> Option<f64>, base: f64| {
                let added: Option<Vec<_>> = all.iter().map(|times| Some(time(times)? - base)).collect();
                added.map(median)
            };
            let percent = |(added, error): (f64, f64), base: f64| {
                format!("{:+5.1}% ± {:3.1}", added / base * 100.0, error / base * 100.0)
            };
            let (seconds, error) = added(|times| Some(times.command), command).context("each has it")?;
            let by_timer = percent(added(|times| Some(times.own), own).context("each has it")?, own);
            print!("  {:24} own timer {by_timer}, command {seconds:+.3} s ± {error:.3}", way.label());
            added(|times| times.not_tracing, command)
                .inspect(|&added| print!(", breakdown less tracing {}", percent(added, command)));
            println!();
        }
        Ok(())
    }
}

/// A program of ours that is shaped like a hydrodynamics code.
pub fn stencils(latest: &Installation) -> Result<()> {
    let (source, mut platform) = ("benches/process/stencils.cpp", Platform::find(latest)?);
    platform.runtime = Installation::of(compile::GPU_RELEASE)?;
    let (path, side) = match platform.is_cuda() {
        true => (compile::for_nvidia(source)?, "960"),
        false => (compile::for_spirv(source, "-O2")?, "48"),
    };
    let timer = Some(Regex::new(r"took (\S+) s")?);
    Program { platform, words: vec![path.into(), side.into(), "150".into()], timer }.compare("100 stencils")
}

pub fn solver(_: &Installation) -> Result<()> {
    let runtime = tools::dpnp()?;
    let words =
        vec![runtime.prefix.join("bin/python").into(), root().join("benches/process/solver.py").into(), "1024".into()];
    Program { platform: Platform::on_cpu(runtime), words, timer: None }.compare("A dpnp solver")
}

/// The command in `URSCOPE_BENCH_PROGRAM`, in our own environment. `URSCOPE_BENCH_TIMER` finds its own time.
pub fn given(latest: &Installation) -> Result<()> {
    let Ok(line) = env::var("URSCOPE_BENCH_PROGRAM") else {
        println!("Set URSCOPE_BENCH_PROGRAM to a command, to time a program of your own");
        return Ok(());
    };
    let words = shlex::split(&line).filter(|words| !words.is_empty()).context("URSCOPE_BENCH_PROGRAM is no command")?;
    let timer = env::var("URSCOPE_BENCH_TIMER").ok().map(|pattern| Regex::new(&pattern)).transpose();
    let (timer, mut platform) =
        (timer.context("URSCOPE_BENCH_TIMER is no regular expression")?, Platform::find(latest)?);
    platform.inherits_runtime = true;
    Program { platform, words: words.into_iter().map(Into::into).collect(), timer }.compare(&line)
}
