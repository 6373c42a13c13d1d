//! `urscope bench`.

mod bandwidth;
mod kernel;
mod peers;
mod way;
mod worker;

use crate::{doctor, layer_path, output::say, schema::HeaderFlag, table::table};
use anyhow::{Context, Result};
use indicatif::ProgressBar;
use serde::Serialize;
use std::process::{Command, ExitCode};
use std::{env, io, io::Write, path::PathBuf, thread, time::Duration};
use way::{Target, Way, Worker};

/// Measure what tracing costs on this machine's adapter, beside the other tracers that are installed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  urscope bench\n  taskset -c 0 urscope bench --workload retain,launch --format json"
)]
pub struct Bench {
    /// How many of each cheap call to time
    #[arg(long, default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(1000..=1_000_000_000))]
    calls: u64,
    /// How many launches to time
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1000..=1_000_000_000))]
    launches: u64,
    /// Time only these: launch, retain, tail, threads, varied or query
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', value_parser = workload)]
    workload: Vec<&'static str>,
    /// Only measure the bandwidth of the device's memory, and keep it for the report. A whole run does so once
    #[arg(long, conflicts_with = "workload")]
    bandwidth: bool,
    /// Which of the devices that `urscope doctor` lists to use, from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    device_number: usize,
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Make the calls, on this loader
    #[arg(long, hide = true)]
    worker: Option<PathBuf>,
    #[arg(long, hide = true)]
    subscribe: bool,
    #[arg(long, hide = true)]
    cupti: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

const WORKLOADS: &[(&str, &str)] = &[
    ("launch", "A launch with 4 arguments, one of which changes"),
    ("retain", "urDeviceRetain"),
    ("tail", "urDeviceRetain, the 99.9th percentile in place of the mean"),
    ("threads", "urDeviceRetain, on one thread a core, up to 16"),
    ("varied", "urMemRetain and urMemRelease of 256 buffers, at random"),
    ("query", "urDeviceGetInfo"),
];

fn workload(text: &str) -> Result<&'static str> {
    let names: Vec<_> = WORKLOADS.iter().map(|(name, _)| *name).collect();
    let found = names.iter().find(|name| name.eq_ignore_ascii_case(text.trim()));
    found.copied().with_context(|| format!("the workloads are: {}", names.join(", ")))
}

/// The ways take turns, so that a busy spell on the machine slows them all alike.
const ROUNDS: u64 = 10;
/// In each round.
const FLOORS: u64 = 1_000_000;
/// A peer that writes text gets this share of the calls, or it would write gigabytes.
const PEER_SHARE: u64 = 20;

#[derive(Serialize)]
struct Results {
    device: String,
    workloads: Vec<Workload>,
    bandwidth: Option<bandwidth::Bandwidth>,
}

#[derive(Serialize)]
struct Workload {
    name: &'static str,
    description: &'static str,
    /// Measured between its rounds, on as many threads as it uses.
    floor_ns: f64,
    ways: Vec<Cost>,
}

/// Means, per call.
#[derive(Serialize)]
struct Cost {
    way: &'static str,
    #[serde(skip)]
    title: &'static str,
    calls: u64,
    ns: f64,
    added_ns: f64,
    /// CPU time in the `urscope` command.
    packing_ns: Option<f64>,
}

/// Also gives the floor.
fn measure(workers: &mut [(Way, Worker)], workload: &str, calls: u64, bar: &ProgressBar) -> Result<(Vec<Cost>, f64)> {
    let is_slow =
        |way: Way| matches!(way, Way::SyclTrace | Way::UpstreamLog) || (workload == "threads" && way.uses_xpti());
    let batch = |way| calls / ROUNDS / if is_slow(way) { PEER_SHARE } else { 1 };
    workers.iter_mut().try_for_each(|(_, worker)| worker.run(workload, 1000).map(drop))?;
    let (before, mut totals): (Vec<_>, _) =
        (workers.iter().map(|(_, worker)| worker.cpu_ns()).collect(), vec![[0; 2]; workers.len()]);
    let mut floor = 0;
    for _ in 0..ROUNDS {
        for ((way, worker), total) in workers.iter_mut().zip(&mut totals) {
            if *way == Way::Recorded {
                floor += worker.run(if workload == "threads" { "floors" } else { "floor" }, FLOORS)?[0];
            }
            let [linked, direct] = worker.run(workload, batch(*way))?;
            *total = [total[0] + linked, total[1] + direct];
            if matches!(way, Way::Recorded | Way::Imported | Way::Devices | Way::Sampled) {
                // The rest of its packing must not slow the next way.
                thread::sleep(Duration::from_millis(200));
            }
        }
        bar.inc(1);
    }
    let untraced = totals[0][0] as f64 / (ROUNDS * batch(Way::Untraced)) as f64;
    let cost = |(((way, worker), [linked, direct]), before): ((&(Way, Worker), [u64; 2]), u64)| {
        let calls = ROUNDS * batch(*way);
        let mean = |total: u64| total as f64 / calls as f64;
        let base = if direct > 0 && way.can_be_bypassed() { mean(direct) } else { untraced };
        let has_packing = matches!(way, Way::Recorded | Way::Devices | Way::Sampled) && workload != "threads";
        let packing_ns = has_packing.then(|| mean(worker.cpu_ns().saturating_sub(before)));
        Cost {
            way: way.label(),
            title: way.title(),
            calls,
            ns: mean(linked),
            added_ns: mean(linked) - base,
            packing_ns,
        }
    };
    Ok((workers.iter().zip(totals).zip(before).map(cost).collect(), floor as f64 / (ROUNDS * FLOORS) as f64))
}

fn write_text(results: &Results, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", ur_trace::args::text::printable(&results.device))?;
    writeln!(out, "The floor is two reads of the cycle counter and a 64-byte store.")?;
    for workload in &results.workloads {
        let row = |cost: &Cost| {
            let (added, packing) = (cost.added_ns, cost.packing_ns.map(|ns| format!("{ns:.1}")).unwrap_or_default());
            let floors = format!("{:.2}", added / workload.floor_ns);
            vec![
                cost.title.into(),
                cost.calls.to_string(),
                format!("{:.1}", cost.ns),
                format!("{added:.1}"),
                format!("{:.0}%", 100.0 * added / workload.ways[0].ns),
                floors,
                packing,
            ]
        };
        let header = ["", "Calls", "ns a call", "Added ns", "Added", "Added floors", "Packing ns"];
        let title = format!("{}. The floor is {:.1} ns", workload.description, workload.floor_ns);
        table(out, &title, &header, 1, workload.ways.iter().map(row))?;
    }
    results
        .bandwidth
        .iter()
        .try_for_each(|bandwidth| writeln!(out, "\n{}.", ur_trace::names::printable(&bandwidth.to_string())))
}

impl Bench {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(loader) = &self.worker {
            return worker::serve(loader, self.device_number, || match (self.subscribe, self.cupti) {
                (_, true) => peers::take_cupti_records(self.subscribe),
                (true, _) => peers::subscribe_to_calls(),
                _ => Ok(()),
            })
            .map(|()| ExitCode::SUCCESS);
        }
        let loader = doctor::loaders().into_iter().next().context("found no UR loader: see `urscope doctor`")?;
        if self.bandwidth {
            let bandwidth = bandwidth::measure(&loader, self.device_number, true)?;
            return self.write(&Results {
                device: bandwidth.device.clone(),
                workloads: Vec::new(),
                bandwidth: Some(bandwidth),
            });
        }
        let (urscope, layer) = (env::current_exe()?, layer_path::layer()?);
        let proved = HeaderFlag::default().prove(&loader, &[]).ok();
        let header = proved.as_ref().map(|proved| &*proved.header);
        let target = Target { urscope: &urscope, layer: &layer, loader: &loader, header, device: self.device_number };
        let mut workers: Vec<(Way, Worker)> = Vec::new();
        for &way in Way::ALL {
            if way.is_cupti() && !workers[0].1.device.contains("CUDA") {
                continue;
            }
            match way.start(Command::new(&urscope), target) {
                Ok(worker) => workers.extend(worker.map(|worker| (way, worker))),
                Err(error) if way.is_upstream() || way.is_cupti() => {
                    say(&format!("{} is left out: {error:#}", way.label()))
                }
                Err(error) => return Err(error),
            }
        }
        let chosen: Vec<_> =
            WORKLOADS.iter().filter(|(name, _)| self.workload.is_empty() || self.workload.contains(name)).collect();
        let (bar, mut workloads) = (ProgressBar::new(chosen.len() as u64 * ROUNDS), Vec::new());
        for &&(name, description) in &chosen {
            match measure(&mut workers, name, if name == "launch" { self.launches } else { self.calls }, &bar) {
                Ok((ways, floor_ns)) => workloads.push(Workload { name, description, floor_ns, ways }),
                Err(error) => bar.suspend(|| say(&format!("{description} is left out: {error:#}"))),
            }
        }
        bar.finish_and_clear();
        let device = workers[0].1.device.clone();
        drop(workers);
        let bandwidth = self.workload.is_empty().then(|| bandwidth::measure(&loader, self.device_number, false));
        let bandwidth = bandwidth
            .and_then(|found| found.inspect_err(|error| say(&format!("the bandwidth is left out: {error:#}"))).ok());
        self.write(&Results { device, workloads, bandwidth })
    }

    fn write(&self, results: &Results) -> Result<ExitCode> {
        let out = &mut io::stdout().lock();
        match self.format {
            Format::Text => write_text(results, out)?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(results)?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
