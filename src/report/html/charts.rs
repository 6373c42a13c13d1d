//! The page's pictures.

use crate::report::verdict::percent;
use std::io::{self, Write};
use ur_analysis::breakdown::Part;
use ur_analysis::report::{Series, Summary};
use ur_trace::export::text::{duration, size};

const MAX_KERNELS: usize = 20;
/// Of a larger job, so many are shown, evenly spaced.
const MAX_RANKS: usize = 64;

/// Makes the program's text safe between tags.
pub fn escaped(text: &str) -> String {
    ur_trace::names::printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// It is as wide as `whole_ns`, and blank after its parts.
fn bar(out: &mut dyn Write, whole_ns: u64, ns_in: impl Fn(Part) -> u64) -> io::Result<()> {
    write!(out, "<div class=bar>")?;
    for (part, ns) in Part::ALL.map(|part| (part, ns_in(part))).into_iter().filter(|it| it.1 > 0) {
        write!(out, "<i class={} style='flex:{ns}' title='{}: {}'></i>", part.name(), part.title(), duration(ns))?;
    }
    let rest_ns = whole_ns.saturating_sub(Part::ALL.map(ns_in).into_iter().fold(0, u64::saturating_add));
    writeln!(out, "<span style='flex:{rest_ns}'></span></div>")
}

pub fn breakdown(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    bar(out, summary.run_ns, |part| summary.causes.ns_in(part))?;
    write!(out, "<p class=legend>")?;
    for it in summary.causes.breakdown.iter().filter(|it| it.ns > 0) {
        write!(
            out,
            "<span><i class={}></i>{} {:.1}%</span> ",
            it.part.name(),
            it.part.title(),
            percent(it.ns, summary.run_ns)
        )?;
    }
    writeln!(out, "</p>")
}

pub fn ranks(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let ranks = &summary.causes.ranks;
    if ranks.len() < 2 {
        return Ok(());
    }
    let (every, slowest) = (ranks.len().div_ceil(MAX_RANKS), summary.job.as_ref().map(|job| job.slowest_rank));
    writeln!(out, "<h2>Ranks side by side</h2><div class=rows id=ranks>")?;
    for (_, (rank, parts)) in
        ranks.iter().enumerate().filter(|(at, (rank, _))| at % every == 0 || slowest == Some(**rank))
    {
        write!(out, "<span>rank {rank}{}</span>", if slowest == Some(*rank) { ", the slowest" } else { "" })?;
        bar(out, summary.run_ns, |part| parts[part])?;
    }
    writeln!(out, "</div>")
}

/// `after` is the value once the series has ended.
fn area(
    out: &mut dyn Write,
    (title, class): (String, &str),
    series: &Series,
    [top, after]: [u64; 2],
    end_ns: u64,
) -> io::Result<()> {
    let (width, height) = (end_ns as f64 / series.step_ns() as f64, |value: u64| 100.0 - percent(value, top));
    let steps: String = series.values.iter().map(|&value| format!("V{:.1}h1", height(value))).collect();
    writeln!(
        out,
        "<h2>{title}</h2><svg viewBox='0 0 {width:.2} 100' preserveAspectRatio=none role=img aria-label='{title}'>"
    )?;
    writeln!(
        out,
        "<path class={class} d='M0 100{steps}V{:.1}H{:.2}V100z'/></svg>",
        height(after),
        width.max(series.values.len() as f64)
    )?;
    writeln!(
        out,
        "<p class=axis><span>0</span><span>{}</span><span>{}</span></p>",
        duration(end_ns / 2),
        duration(end_ns)
    )
}

pub fn course(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let Some((busy, memory, held)) = &summary.causes.course else { return Ok(()) };
    let whose = if summary.processes.len() > 1 { ", in the busiest process" } else { "" };
    if !busy.values.is_empty() {
        area(out, (format!("Device use, from 0 to 100%{whose}"), "kernel"), busy, [busy.step_ns(), 0], summary.end_ns)?;
    }
    let Some(&peak) = memory.values.iter().max() else { return Ok(()) };
    area(out, (format!("Memory, from 0 to {}{whose}", size(peak)), "allocation"), memory, [peak, *held], summary.end_ns)
}

/// Such as `55 ms`, for a time that is known no better.
fn two_digits(ns: u64) -> String {
    let step = 10_u64.pow(ns.max(1).ilog10().saturating_sub(1));
    let text = duration(ns.saturating_add(step / 2) / step * step);
    match text.split_once(' ').filter(|(number, _)| number.contains('.')) {
        Some((number, unit)) => format!("{} {unit}", number.trim_end_matches('0').trim_end_matches('.')),
        None => text,
    }
}

#[test]
fn a_median_has_two_digits() {
    assert_eq!(
        [7, 123, 1_249, 55_360_000, 104_000, 999_000].map(two_digits),
        ["7 ns", "120 ns", "1.2 µs", "55 ms", "100 µs", "1 ms"]
    );
}

pub fn spreads(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let kernels = || summary.device.kernels.iter().take(MAX_KERNELS);
    let Some((least, most)) =
        kernels().map(|it| it.row.min_ns.max(1)).min().zip(kernels().map(|it| it.row.max_ns).max())
    else {
        return Ok(());
    };
    let place = |ns: u64| 100.0 * (ns.max(1) as f64 / least as f64).ln() / (most as f64 / least as f64).ln().max(1e-9);
    writeln!(out, "<h2>Each kernel's times</h2><p class=quiet>The line runs from the shortest to the longest, on a")?;
    writeln!(out, "logarithmic scale. The box holds the middle half.</p><div class=rows id=spreads>")?;
    for it in kernels() {
        let ([_, low, median, high, _], row) = (it.percentiles_ns, &it.row);
        write!(
            out,
            "<span>{} <small>median about {}</small></span><div class=spread>",
            escaped(&row.name),
            two_digits(median)
        )?;
        for (class, from, to) in [("line", row.min_ns, row.max_ns), ("kernel", low, high)] {
            write!(
                out,
                "<i class={class} style='left:{:.1}%;width:{:.1}%'></i>",
                place(from),
                place(to) - place(from)
            )?;
        }
        writeln!(out, "</div>")?;
    }
    writeln!(
        out,
        "<span></span><p class=axis><span>{}</span><span>{}</span></p></div>",
        duration(least),
        duration(most)
    )
}

pub fn limits(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let counted = summary.device.kernels.iter().filter_map(|it| Some((&it.row.name, it.counters.as_ref()?)));
    let counted: Vec<_> = counted.take(MAX_KERNELS).collect();
    if counted.is_empty() {
        return Ok(());
    }
    let bars = [("transfer", "memory"), ("kernel", "compute"), ("allocation", "multiprocessors with work")];
    write!(out, "<h2>What limits each kernel</h2><p class=legend>")?;
    bars.iter().try_for_each(|(class, name)| write!(out, "<span><i class={class}></i>{name}</span> "))?;
    writeln!(out, "</p><div class=rows id=limits>")?;
    for (name, it) in counted {
        write!(out, "<span>{} <small>{}</small></span><div class=peaks>", escaped(name), it.limit.name())?;
        for ((class, name), percent) in bars.iter().zip([it.memory_percent(), it.compute_percent, it.sm_active_percent])
        {
            write!(
                out,
                "<i class={class} style='width:{:.1}%' title='{name}: {percent:.0}%'></i>",
                percent.min(100.0)
            )?;
        }
        writeln!(out, "</div>")?;
    }
    writeln!(out, "<span></span><p class=axis><span>0</span><span>50%</span><span>the peak</span></p></div>")
}
