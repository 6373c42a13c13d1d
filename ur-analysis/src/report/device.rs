//! The report's part on what the devices did.

use super::times::{Row, Times};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use ur_trace::recording::Process;
use ur_trace::timeline::{DeviceView, ObjectName};

#[derive(Debug, Clone, Default)]
struct Sum {
    name: String,
    is_transfer: bool,
    times: Times,
    delays: Times,
    bytes: u64,
}

pub struct DeviceTally<'a> {
    process: &'a Process,
    /// How many launches have no span.
    pub unmeasured: u64,
    /// By full name.
    sums: FxHashMap<String, Sum>,
    /// By number, each with the end of its latest work.
    devices: BTreeMap<u32, (Device, u64)>,
    suspect: BTreeMap<&'a str, u64>,
    pub last_ns: u64,
}

#[derive(Debug, Serialize)]
pub struct Activity {
    /// Each back end, and where its times came from.
    pub sources: BTreeSet<(String, String)>,
    /// Of the kernels.
    pub total_ns: u64,
    pub kernels: Vec<Kernel>,
    pub transfers: Vec<Transfer>,
    pub devices: Vec<Device>,
    /// How many spans are left out of the totals, by reason.
    pub suspect: BTreeMap<String, u64>,
    /// How many launches have no device record.
    pub unmeasured: u64,
    pub unmeasured_because: Vec<String>,
}

/// Or a graph that is one span.
#[derive(Debug, Serialize)]
pub struct Kernel {
    #[serde(flatten)]
    pub row: Row,
    pub full_name: String,
    /// From the start of the call to the start of the work.
    pub average_delay_ns: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Transfer {
    #[serde(flatten)]
    pub row: Row,
    pub bytes: u64,
    pub bytes_per_second: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Device {
    pub pid: u32,
    pub device: String,
    pub name: String,
    /// Work that overlaps counts once.
    pub busy_ns: u64,
    pub idle_ns: u64,
}

impl<'a> DeviceTally<'a> {
    pub fn new(process: &'a Process) -> Self {
        let (sums, devices, suspect) = Default::default();
        Self { process, unmeasured: 0, sums, devices, suspect, last_ns: 0 }
    }

    pub fn add(&mut self, span: &DeviceView) {
        if let Some(reason) = span.suspect {
            return *self.suspect.entry(reason).or_default() += 1;
        }
        self.last_ns = self.last_ns.max(span.end);
        let name = span.name();
        let key = span.kernel().map_or(&*name, |kernel| &kernel.full);
        let is_transfer = span.span.work.is_transfer();
        let sum = match self.sums.get_mut(key) {
            Some(sum) => sum,
            None => {
                self.sums.entry(key.into()).or_insert(Sum { name: name.to_string(), is_transfer, ..Sum::default() })
            }
        };
        sum.times.add(Some(span.end - span.start), false);
        sum.delays.add(span.submitted_ns().map(|submitted| span.start.saturating_sub(submitted)), false);
        sum.bytes = sum.bytes.saturating_add(span.span.bytes);

        let Some(device) = span.device() else { return };
        let pid = self.process.start.pid;
        let new = || {
            let (label, name) = (ObjectName::from(device).to_string(), device.object.name.clone().unwrap_or_default());
            (Device { pid, device: label, name, busy_ns: 0, idle_ns: 0 }, span.start)
        };
        let (device, end) = self.devices.entry(device.object.number).or_insert_with(new);
        device.idle_ns += span.start.saturating_sub(*end);
        device.busy_ns += span.end.saturating_sub(span.start.max(*end));
        *end = span.end.max(*end);
    }

    /// The short name and the time of each kernel and kind of transfer.
    pub fn totals(&self) -> impl Iterator<Item = (&str, u64)> {
        self.sums.values().map(|sum| (sum.name.as_str(), sum.times.total))
    }
}

fn reasons(process: &Process) -> Vec<String> {
    let general = match () {
        _ if process.is_live => "the process is still running".into(),
        _ if process.exit.is_none() => "the process ended before their records were collected".into(),
        _ if process.status.lost_spans > 0 => "their records could not be written".into(),
        _ if process.ring_has_turned() => "the ring has overwritten their records".into(),
        _ if !process.unmeasured.is_empty() => return process.unmeasured.clone(),
        _ => {
            let sources: Vec<_> = process.activity.iter().map(|(_, source)| source.as_str()).collect();
            format!(
                "{} gave none, as for work that is empty or unfinished at the exit, or when another profiler takes over",
                sources.join(" and ")
            )
        }
    };
    process.unmeasured.iter().cloned().chain([general]).collect()
}

impl Activity {
    pub(super) fn of(tallies: &[&DeviceTally]) -> Self {
        let (mut sums, mut suspect) = (BTreeMap::<&str, Sum>::new(), BTreeMap::new());
        for (key, sum) in tallies.iter().flat_map(|tally| &tally.sums) {
            let merge = |all: &mut Sum| {
                all.times.merge(&sum.times);
                all.delays.merge(&sum.delays);
                all.bytes = all.bytes.saturating_add(sum.bytes);
            };
            sums.entry(key).and_modify(merge).or_insert_with(|| sum.clone());
        }
        for (reason, count) in tallies.iter().flat_map(|tally| &tally.suspect) {
            *suspect.entry(reason.to_string()).or_default() += count;
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|(_, sum)| Reverse(sum.times.total));
        let (transfers, kernels): (Vec<_>, Vec<_>) = sums.into_iter().partition(|(_, sum)| sum.is_transfer);
        let total =
            |sums: &[(&str, Sum)]| sums.iter().fold(0, |total: u64, (_, sum)| total.saturating_add(sum.times.total));
        let (total_ns, transfers_ns, mut seen) = (total(&kernels), total(&transfers), FxHashMap::<_, u32>::default());
        let kernel = |(full_name, sum): (&str, Sum)| {
            // Instances of one template have one short name.
            let nth = seen.entry(sum.name.clone()).and_modify(|nth| *nth += 1).or_insert(1);
            let name = if *nth == 1 { sum.name } else { format!("{} ({nth})", sum.name) };
            let average_delay_ns = sum.delays.total.checked_div(sum.delays.timed);
            Kernel { row: Row::new(&name, &sum.times, total_ns), full_name: full_name.into(), average_delay_ns }
        };
        let transfer = |(_, sum): (_, Sum)| Transfer {
            row: Row::new(sum.name.strip_prefix("copy ").unwrap_or(&sum.name), &sum.times, transfers_ns),
            bytes: sum.bytes,
            bytes_per_second: (sum.bytes as f64 * 1e9 / sum.times.total.max(1) as f64) as u64,
        };
        let because: BTreeSet<_> =
            tallies.iter().filter(|tally| tally.unmeasured > 0).flat_map(|it| reasons(it.process)).collect();
        Self {
            sources: tallies.iter().flat_map(|tally| tally.process.activity.clone()).collect(),
            total_ns,
            kernels: kernels.into_iter().map(kernel).collect(),
            transfers: transfers.into_iter().map(transfer).collect(),
            devices: tallies
                .iter()
                .flat_map(|tally| tally.devices.values().map(|(device, _)| device.clone()))
                .collect(),
            suspect,
            unmeasured: tallies.iter().map(|tally| tally.unmeasured).sum(),
            unmeasured_because: because.into_iter().collect(),
        }
    }
}
