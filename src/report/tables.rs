//! The report's tables, as the text and the page both show them.

use super::verdict::percent;
use crate::table::estimate;
use std::collections::HashMap;
use ur_analysis::count;
use ur_analysis::report::{self, Activity, By, Grouped, Job, Summary};
use ur_analysis::traffic::{Bound, Peak};
use ur_trace::export::text::{duration, size};

/// Of a table, in text.
const MAX_ROWS: usize = 12;

/// Its text, and the number that it is sorted by.
#[derive(Clone)]
pub struct Cell(pub String, pub Option<f64>);

pub struct Row {
    pub cells: Vec<Cell>,
    /// Text leaves it out.
    pub is_small: bool,
}

pub struct Table {
    pub title: String,
    pub header: Vec<&'static str>,
    /// So many columns are text.
    pub left: usize,
    pub rows: Vec<Row>,
}

fn text(text: impl ToString) -> Cell {
    Cell(text.to_string(), None)
}

fn number(count: u64) -> Cell {
    Cell(count.to_string(), Some(count as f64))
}

fn time(ns: u64) -> Cell {
    roughly(ns, None)
}

fn roughly(ns: u64, error_ns: Option<u64>) -> Cell {
    Cell(estimate((ns, error_ns)), Some(ns as f64))
}

fn bytes(bytes: u64) -> Cell {
    Cell(size(bytes), Some(bytes as f64))
}

fn share(percent: f64) -> Cell {
    Cell(format!("{percent:.2}"), Some(percent))
}

fn speed(bytes: u64, ns: u64) -> Cell {
    let rate = bytes as f64 / ns.max(1) as f64;
    Cell(format!("{rate:.2} GB/s"), Some(rate))
}

/// `header` has `|` between its columns. Each row comes with whether it is large enough to show.
fn table(
    title: impl ToString,
    header: &'static str,
    left: usize,
    rows: impl Iterator<Item = (bool, Vec<Cell>)>,
) -> Table {
    let mut shown = 0;
    let row = |(is_large, cells): (bool, _)| {
        shown += usize::from(is_large);
        Row { cells, is_small: !is_large || shown > MAX_ROWS }
    };
    Table { title: title.to_string(), header: header.split('|').collect(), left, rows: rows.map(row).collect() }
}

/// None of its rows is small.
fn whole(title: impl ToString, header: &'static str, rows: impl Iterator<Item = Vec<Cell>>) -> Table {
    Table {
        rows: rows.map(|cells| Row { cells, is_small: false }).collect(),
        ..table(title, header, 1, std::iter::empty())
    }
}

fn total(row: &report::Row) -> Cell {
    roughly(row.total_ns, row.estimate.map(|estimate| estimate.error_ns))
}

fn timing(row: &report::Row, last: Cell) -> Vec<Cell> {
    let times = [row.average_ns, row.min_ns, row.max_ns].map(time);
    [text(&row.name), number(row.calls), total(row), share(row.percent)]
        .into_iter()
        .chain(times)
        .chain([last])
        .collect()
}

fn functions(title: String, rows: &[report::Row], run_ns: u64) -> Table {
    let rows = rows.iter().map(|row| {
        (row.percent >= 1.0 && (row.total_ns >= run_ns / 1000 || row.percent >= 50.0), timing(row, number(row.errors)))
    });
    table(title, "Function|Calls|Total|%|Average|Min|Max|Errors", 1, rows)
}

fn counters(activity: &Activity) -> Table {
    let rows = activity.kernels.iter().enumerate().filter_map(|(at, kernel)| {
        let counters = kernel.counters.as_ref()?;
        let (moved, instructions) = (
            counters.dram_read_bytes.saturating_add(counters.dram_written_bytes) / counters.launches,
            counters.instructions / counters.launches,
        );
        let cells = [
            text(&kernel.row.name),
            text(counters.limit.name()),
            bytes(moved),
            speed(counters.dram_bytes_per_second, 1_000_000_000),
        ];
        let shares = [
            Some(counters.dram_percent),
            counters.cache_percent,
            Some(counters.compute_percent),
            Some(counters.sm_active_percent),
            Some(counters.occupancy_percent),
        ];
        let shares =
            shares.map(|share| share.map_or(text(""), |percent| Cell(format!("{percent:.0}%"), Some(percent))));
        Some((
            at < 8 || kernel.row.percent >= 1.0,
            cells.into_iter().chain(shares).chain([number(instructions)]).collect(),
        ))
    });
    let header = "Kernel|Limit|DRAM bytes|Bandwidth|DRAM|Cache|Compute|SM active|Occupancy|Instructions";
    table("Hardware counters, for an average launch and against the device's peak", header, 2, rows)
}

/// Such as `1.20 M`.
fn many(count: f64) -> String {
    let power = (count.max(1.0).log10() as usize / 3).min(4);
    let number = count / 1000_f64.powi(power as i32);
    format!("{number:.*}{}", if power == 0 { 0 } else { 2 }, ["", " k", " M", " G", " T"][power])
}

/// The cells of [`TRAFFIC`], for an average launch.
pub fn traffic_cells(kernel: &report::Kernel) -> Option<[Cell; 6]> {
    let (traffic, launches) = (kernel.traffic.as_ref()?, kernel.row.calls.max(1));
    let signed = |bound, Cell(text, number): Cell| Cell(format!("{}{text}", Bound::sign(bound)), number);
    let (flops, rate) = (traffic.flops as f64 / launches as f64, traffic.flops_per_second as f64 / 1e9);
    let of_peak =
        traffic.peak_percent.map(|percent| signed(traffic.bytes_bound, Cell(format!("{percent:.0}%"), Some(percent))));
    Some([
        signed(traffic.bytes_bound, bytes(traffic.bytes_read / launches)),
        signed(traffic.bytes_bound, bytes(traffic.bytes_written / launches)),
        signed(traffic.bytes_bound, speed(traffic.bytes_per_second, 1_000_000_000)),
        of_peak.unwrap_or(text("")),
        signed(traffic.flops_bound, Cell(many(flops), Some(flops))),
        signed(traffic.flops_bound, Cell(format!("{rate:.2}"), Some(rate))),
    ])
}

pub const TRAFFIC: &str = "Kernel|Read|Written|Bandwidth|Of peak|Flops|GFlop/s";

/// Such as `The peak is 3352 GB/s, as the device says`.
pub fn peak(activity: &Activity) -> String {
    let mut peaks = Vec::from_iter(activity.kernels.iter().filter_map(|kernel| kernel.traffic.as_ref()?.peak));
    peaks.sort_by_key(|peak| peak.bytes_per_second);
    peaks.dedup();
    let said = |peak: &Peak| {
        let how = if peak.from == "device" { "the device says" } else { "`urscope bench` measured" };
        format!("{:.1} GB/s, as {how}", peak.bytes_per_second as f64 / 1e9)
    };
    match Vec::from_iter(peaks.iter().map(said)).join(", or ") {
        none if none.is_empty() => "`urscope bench --bandwidth` measures the peak".into(),
        some => format!("The peak is {some}"),
    }
}

fn traffic(activity: &Activity) -> Table {
    let rows = activity.kernels.iter().enumerate().filter_map(|(rank, kernel)| {
        let cells = [text(&kernel.row.name)].into_iter().chain(traffic_cells(kernel)?).collect();
        Some((rank < 8 || kernel.row.percent >= 1.0, cells))
    });
    table(format!("Traffic of an average launch, from its code. {}", peak(activity)), TRAFFIC, 1, rows)
}

/// Such as `solve.py:12 +3`, for a library's kernel that three more lines launch.
fn kernel_source(kernel: &report::Kernel) -> Cell {
    let others = Some(kernel.launched_from.len().saturating_sub(1)).filter(|&others| others > 0);
    let line = kernel.source.as_ref().map(|source| source.file_and_line()).unwrap_or_default();
    text(line + &others.map(|others| format!(" +{others}")).unwrap_or_default())
}

fn device(activity: &Activity) -> [Table; 5] {
    let source = |(backend, source): &(String, String)| {
        format!("{backend}{} {source}", if source == "sampled" { "," } else { " by" })
    };
    let sources: Vec<_> = activity.sources.iter().map(source).collect();
    let title = format!("Device timing, {}: {}", sources.join(", "), estimate((activity.total_ns, activity.error_ns)));
    let has_sources = activity.kernels.iter().any(|kernel| kernel.source.is_some());
    let header = match has_sources {
        true => "Kernel|Source|Calls|Total|%|Average|Min|Max|Launch to start",
        false => "Kernel|Calls|Total|%|Average|Min|Max|Launch to start",
    };
    let kernels = activity.kernels.iter().enumerate();
    let kernels = kernels.map(|(at, kernel)| {
        let mut cells = timing(&kernel.row, kernel.average_delay_ns.map_or(text(""), time));
        cells[0].0 += if kernel.counters.is_some() { " *" } else { "" };
        if has_sources {
            cells.insert(1, kernel_source(kernel));
        }
        (at < 8 || kernel.row.percent >= 1.0, cells)
    });
    let transfers = activity.transfers.iter().map(|transfer| {
        // A prefetch or a map may move nothing.
        let is_moved = !["prefetch", "map", "unmap"].contains(&&*transfer.row.name);
        let speed = if is_moved { speed(transfer.bytes, transfer.row.total_ns) } else { text("") };
        vec![text(&transfer.row.name), number(transfer.row.calls), total(&transfer.row), bytes(transfer.bytes), speed]
    });
    let devices = activity.devices.iter().map(|device| {
        let busy = share(percent(device.busy_ns, device.busy_ns.saturating_add(device.idle_ns)));
        (
            true,
            vec![
                text(format!("{} {}", device.device, device.name)),
                number(device.pid.into()),
                time(device.busy_ns),
                time(device.idle_ns),
                busy,
            ],
        )
    });
    [
        table(title, header, 1 + usize::from(has_sources), kernels),
        traffic(activity),
        counters(activity),
        whole("Transfers", "Direction|Calls|Total|Bytes|Bandwidth", transfers),
        table("Devices, from their first work to their last", "Device|Process|Busy|Idle|% busy", 1, devices),
    ]
}

/// Such as `1024 x 768`.
fn sides(sides: [u64; 3]) -> Cell {
    let used = &sides[..=sides.iter().rposition(|&side| side != 1).unwrap_or(0)];
    Cell(
        used.iter().map(u64::to_string).collect::<Vec<_>>().join(" x "),
        Some(sides.iter().map(|&side| side as f64).product()),
    )
}

fn causes(summary: &Summary) -> [Table; 3] {
    let (causes, is_sampled) = (&summary.causes, summary.device.sources.iter().any(|source| source.1 == "sampled"));
    let title = |title| format!("{title}{}", if is_sampled { ", estimated from samples" } else { "" });
    let copies = causes.copies.iter().map(|copy| {
        let kind = format!("{}, {}", copy.direction, format!("{:?}", copy.host_memory).to_lowercase());
        vec![text(kind), number(copy.calls), time(copy.total_ns), bytes(copy.bytes), speed(copy.bytes, copy.total_ns)]
    });
    let mut sizes = HashMap::<_, u64>::new();
    causes.launch_sizes.iter().for_each(|launch| *sizes.entry(&launch.kernel).or_default() += 1);
    let large: Vec<_> = summary
        .device
        .kernels
        .iter()
        .filter(|kernel| kernel.row.percent >= 5.0)
        .map(|kernel| &kernel.row.name)
        .collect();
    let launches = causes.launch_sizes.iter().map(|launch| {
        let (group, times) = (
            launch.local.map_or(text("any"), sides),
            [launch.total_ns, launch.total_ns / launch.calls.max(1)].map(time),
        );
        let cells = [text(&launch.kernel), sides(launch.global), group, number(launch.calls)]
            .into_iter()
            .chain(times)
            .collect();
        (sizes[&launch.kernel] > 1 && large.contains(&&launch.kernel), cells)
    });
    let gaps = causes.device_gaps.iter().map(|gap| {
        let filler = gap.function.as_ref().zip(gap.function_calls.zip(gap.function_ns));
        let filler =
            filler.map(|(name, (calls, ns))| format!(", {} in {} of {name}", duration(ns), count(calls, "call")));
        let host = format!("{}{}", gap.part.title(), filler.unwrap_or_default());
        let next = format!(
            "{}{}",
            gap.next,
            gap.source.as_ref().map(|source| format!(" at {}", source.file_and_line())).unwrap_or_default()
        );
        (gap.ns >= summary.run_ns / 100, vec![text(host), text(next), time(gap.start_ns), time(gap.ns)])
    });
    [
        table("The longest gaps on the device", "The host's time went to|Next work|From|Gap", 2, gaps),
        whole(title("Copies by kind of host memory"), "|Calls|Total|Bytes|Bandwidth", copies),
        table(title("Launches by size"), "Kernel|Work-items|Group|Calls|Total|Average", 1, launches),
    ]
}

fn memory(summary: &Summary) -> [Table; 2] {
    let kinds = summary.memory.iter();
    let kinds = kinds.map(|(space, kind)| {
        vec![text(space.name()), number(kind.allocations), bytes(kind.peak_bytes), bytes(kind.final_bytes)]
    });
    let holders = &summary.causes.memory_at_peak;
    let lines = holders.iter().filter(|_| holders.iter().any(|holder| holder.source.is_some())).map(|holder| {
        let line = holder.source.as_ref().map_or(text("(no source line)"), text);
        (holder.bytes >= holders[0].bytes / 100, vec![line, number(holder.allocations), bytes(holder.bytes)])
    });
    [
        whole("Memory", "Kind|Allocations|Peak|At the end", kinds),
        table("Memory at its peak", "Allocated at|Allocations|Bytes", 1, lines),
    ]
}

/// Each function is without the libraries that have rows of their own.
fn host(summary: &Summary) -> Option<Table> {
    let (host, mut rows) = (summary.causes.host.as_ref()?, Vec::new());
    for (state, functions) in [("running", &host.host_functions), ("blocked", &host.host_blocked)] {
        let place = |function| super::host::place(function).unwrap_or_default();
        rows.extend(
            functions.iter().map(|function| (function.own_ns(), function.name.clone(), place(function), state)),
        );
    }
    for library in &host.host_libraries {
        let place = library
            .calls
            .first()
            .and_then(|call| call.source.as_ref())
            .map(|source| source.file_and_line())
            .unwrap_or_default();
        let times = [(library.ns, "running"), (library.blocked_ns, "blocked")];
        rows.extend(times.map(|(ns, state)| (ns, library.library.title().into(), place.clone(), state)));
    }
    rows.retain(|row| row.0 > 0);
    rows.sort_by_key(|row| std::cmp::Reverse(row.0));
    let rows = rows.into_iter().map(|(ns, name, place, state)| {
        let of_run = percent(ns, summary.run_ns);
        (of_run >= 0.5, vec![text(name), text(place), text(state), time(ns), share(of_run)])
    });
    Some(table("Host code, from samples", "Function|Mostly at|State|Time|% of run", 3, rows))
}

fn groups(by: &Grouped) -> Table {
    let is_lent = by.rows.iter().any(|group| group.other_threads_calls.is_some());
    let (own, header) = match by.key {
        By::Range if is_lent => (2, "|Entered|Total|Calls|In calls|Device spans|On devices|From other threads"),
        By::Range => (2, "|Entered|Total|Calls|In calls|Device spans|On devices"),
        By::Source => (0, "|Calls|In calls|Device spans|On devices"),
    };
    let rows = by.rows.iter().map(|row| {
        let range = [row.count.map_or(text(""), number), row.total_ns.map_or(text(""), time)];
        let inside =
            [number(row.calls), time(row.api_ns), number(row.spans), roughly(row.device_ns, row.device_error_ns)];
        let lent =
            row.other_threads_device_ns.map(time).or(row.other_threads_calls.map(|calls| text(count(calls, "call"))));
        [&[text(&row.name)], &range[..own], &inside, &[lent.unwrap_or(text(""))][..usize::from(is_lent)]].concat()
    });
    whole(format!("By {}", by.key.name()), header, rows)
}

fn job(job: &Job) -> Table {
    let rows =
        job.totals.iter().chain(job.kernels.iter().take(10)).chain(job.functions.iter().take(10)).map(|spread| {
            let times = [spread.min_ns, spread.median_ns, spread.max_ns].map(|ns| roughly(ns, spread.error_ns));
            [text(&spread.name)].into_iter().chain(times).chain([number(spread.slowest_rank.into())]).collect()
        });
    whole(format!("Across {}", count(job.ranks.len() as u64, "rank")), "|Min|Median|Max|Slowest rank", rows)
}

/// In the order in which they are shown. Some have no rows.
pub fn of(summary: &Summary) -> Vec<Table> {
    let parts = summary.causes.breakdown.iter().map(|portion| {
        let of_run = percent(portion.ns, summary.run_ns);
        (of_run >= 0.5, vec![text(portion.part.title()), time(portion.ns), share(of_run)])
    });
    let mut all = vec![table("Where the time went", "|Time|%", 1, parts)];
    all.extend(host(summary));
    all.extend(device(&summary.device).into_iter().chain(causes(summary)));
    all.extend(summary.api.iter().map(|backend| {
        functions(
            format!("API timing, {}: {}", backend.backend, duration(backend.total_ns)),
            &backend.functions,
            summary.run_ns,
        )
    }));
    all.push(functions("Driver calls".into(), &summary.driver, summary.run_ns));
    all.extend(memory(summary).into_iter().chain(summary.by.as_ref().map(groups)).chain(summary.job.as_ref().map(job)));
    all
}
