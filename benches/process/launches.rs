//! What a SYCL program pays for each tiny launch.

use crate::ways::{DEFAULT, OFF, Platform, SAMPLED, Way, take_turns};
use crate::{median, rounds, two_numbers, way::cpu_ns};
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader, Write};
use std::{path::Path, path::PathBuf, process::Stdio};
use xtask::runtime::Installation;

const EVENTS: Way = Way::Recorded("--device events");
const STACKS: Way = Way::Recorded("--device off --stacks");
const SYCL: Way = Way::Recorded("--device off --sycl");

pub struct Program {
    pub platform: Platform,
    pub path: PathBuf,
}

impl Program {
    pub fn build(latest: &Installation) -> Result<Self> {
        let platform = Platform::find(latest)?;
        Ok(Self { path: platform.build("benches/process/launches.cpp")?, platform })
    }

    pub fn record(&self, output: &Path, launches: u64) -> Result<()> {
        let mut command = self.platform.command(DEFAULT, &self.path, output)?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        writeln!(child.stdin.take().context("no pipe")?, "1 {launches}")?;
        ensure!(child.wait()?.success());
        Ok(())
    }

    /// In a new process: the wall time of a thread's launch, and the CPU time of a launch in the program and in `record`.
    fn measure(&self, way: Way, threads: u64, launches: u64) -> Result<[f64; 3]> {
        let scratch = tempfile::tempdir()?;
        let mut command = self.platform.command(way, &self.path, &scratch.path().join("rec"))?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut answers = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let mut ask = |launches| {
            writeln!(child.stdin.as_ref().context("no pipe")?, "{threads} {launches}")?;
            let [wall, cpu] = two_numbers(&answers.next().context("it ended")??)?;
            anyhow::Ok([wall, cpu, if matches!(way, Way::Recorded(_)) { cpu_ns(&child) as f64 } else { 0.0 }])
        };
        let ([.., before], [wall, cpu, record]) = (ask(launches / 10)?, ask(launches)?);
        // Nsight Systems fails at the end where it can record but not make its report.
        ensure!(child.wait()?.success() || way == Way::Nsight);
        let all = (threads * launches) as f64;
        Ok([wall / launches as f64, cpu / all, (record - before).max(0.0) / all])
    }

    /// Each way may name a peer, against whose added time its own is set.
    fn compare(&self, threads: u64, launches: u64, ways: &[(Way, Option<Way>)]) -> Result<()> {
        let all: Vec<_> = ways.iter().map(|(way, _)| *way).collect();
        let samples = take_turns(&all, rounds(15), |way| self.measure(way, threads, launches))?;
        let of = |way: Way, part: fn(&[f64; 3]) -> f64| {
            samples[ways.iter().position(|entry| entry.0 == way).expect("it is listed")]
                .iter()
                .map(part)
                .collect::<Vec<_>>()
        };
        println!("A SYCL program's launches on {threads} threads, in ns: untraced, and the median that a round adds");
        for &(way, peer) in ways {
            print!("  {:24}", way.label());
            for (name, part) in
                [("wall", (|times| times[0]) as fn(&[f64; 3]) -> f64), ("CPU", |times: &[f64; 3]| times[1] + times[2])]
            {
                let untraced = of(Way::Untraced, part);
                let added = |way| median(of(way, part).iter().zip(&untraced).map(|(a, b)| a - b).collect());
                let ((ns, error), base) = (added(way), median(untraced.clone()).0);
                let ratio = peer.map(|peer| ns / added(peer).0);
                let ratio = ratio.map(|ratio| format!("{ratio:.2} of its peer")).unwrap_or_default();
                print!(" {name} {base:5.0} {ns:+6.0} ± {error:4.0} {:+6.1}% {ratio:17}", ns / base * 100.0);
            }
            println!(" {:.0} of it in record", median(of(way, |times| times[2])).0);
        }
        Ok(())
    }
}

pub fn modes(latest: &Installation) -> Result<()> {
    let program = Program::build(latest)?;
    let plain = [(Way::Untraced, None), (SAMPLED, None), (OFF, None)];
    if !program.platform.is_cuda() {
        return program.compare(
            1,
            50_000,
            &[&plain[..], &[(DEFAULT, Some(Way::OwnEvents)), (Way::OwnEvents, None)]].concat(),
        );
    }
    let mut ways = [&plain[..], &[(DEFAULT, Some(Way::BareCupti))]].concat();
    ways.extend(program.platform.peers().into_iter().map(|way| (way, None)));
    program.compare(1, 50_000, &ways)?;
    program.compare(8, 10_000, &ways)
}

pub fn extras(latest: &Installation) -> Result<()> {
    let program = Program::build(latest)?;
    let mut ways = vec![(Way::Untraced, None), (OFF, None), (STACKS, None)];
    ways.extend([(SYCL, Some(Way::EmptySubscriber)), (Way::EmptySubscriber, None)]);
    if program.platform.is_cuda() {
        ways.extend([(EVENTS, Some(Way::OwnEvents)), (Way::OwnEvents, None)]);
    }
    program.compare(1, 20_000, &ways)
}
