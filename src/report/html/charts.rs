//! The page's pictures.

use super::markup::{Page, escaped};
use crate::report::verdict::percent;
use std::io::{self, Write};
use ur_analysis::breakdown::Part;
use ur_analysis::report::{Series, Summary};
use ur_trace::export::text::{duration, size};

const MAX_KERNELS: usize = 20;
/// Of a larger job, so many are shown, evenly spaced.
const MAX_RANKS: usize = 64;
/// A chart over time gives its values for so many stretches.
const HOVERS: usize = 48;

/// It is as wide as `whole_ns`, and blank after its parts.
fn bar(out: &mut Page, whole_ns: u64, ns_in: impl Fn(Part) -> u64) -> io::Result<()> {
    write!(out, "<div class=bar>")?;
    for (part, ns) in Part::ALL.map(|part| (part, ns_in(part))).into_iter().filter(|share| share.1 > 0) {
        write!(out, "<i class={} style='flex:{ns}' title='{}: {}'></i>", part.name(), part.title(), duration(ns))?;
    }
    let rest_ns = whole_ns.saturating_sub(Part::ALL.map(ns_in).into_iter().fold(0, u64::saturating_add));
    writeln!(out, "<span style='flex:{rest_ns}'></span></div>")
}

pub fn breakdown(summary: &Summary, out: &mut Page) -> io::Result<()> {
    bar(out, summary.run_ns, |part| summary.causes.ns_in(part))?;
    write!(out, "<p class=legend>")?;
    for portion in summary.causes.breakdown.iter().filter(|share| share.ns > 0) {
        write!(
            out,
            "<span><i class={}></i>{} {:.1}%</span> ",
            portion.part.name(),
            portion.part.title(),
            percent(portion.ns, summary.run_ns)
        )?;
    }
    writeln!(out, "</p>")
}

pub fn ranks(summary: &Summary, out: &mut Page) -> io::Result<()> {
    let ranks = &summary.causes.ranks;
    if ranks.len() < 2 {
        return Ok(());
    }
    let (every, slowest) = (ranks.len().div_ceil(MAX_RANKS), summary.job.as_ref().map(|job| job.slowest_rank));
    let shown =
        Vec::from_iter(ranks.iter().enumerate().filter(|(at, (rank, _))| at % every == 0 || slowest == Some(**rank)));
    out.section("Ranks side by side")?;
    writeln!(out, "<div class=rows id=ranks>")?;
    for (_, (rank, parts)) in &shown {
        let own = summary.job.iter().flat_map(|job| &job.ranks).find(|own| own.rank == **rank);
        let host = own.map(|own| format!(" on {}", escaped(&own.host))).unwrap_or_default();
        let slowest = if slowest == Some(**rank) { ", the slowest" } else { "" };
        write!(out, "<span>rank {rank}{slowest} <small>{}{host}</small></span>", duration(parts.total()))?;
        bar(out, summary.run_ns, |part| parts[part])?;
    }
    write!(out, "<span></span>")?;
    axis(out, |share| duration((summary.run_ns as f64 * share) as u64))?;
    writeln!(out, "</div>")?;
    out.rest(shown.len(), ranks.len(), "ranks", "<code>urscope report --format json</code>")
}

/// Five ticks. `label` gets the share of the width at which one is.
fn axis(out: &mut Page, label: impl Fn(f64) -> String) -> io::Result<()> {
    writeln!(
        out,
        "<p class=axis>{}</p>",
        String::from_iter([0.0, 0.25, 0.5, 0.75, 1.0].map(|share| format!("<span>{}</span>", label(share))))
    )
}

/// `after` is the value once the series has ended.
fn area(
    out: &mut Page,
    class: &str,
    series: &Series,
    [top, after]: [u64; 2],
    end_ns: u64,
    text: impl Fn(u64) -> String,
) -> io::Result<()> {
    let (width, height) = (end_ns as f64 / series.step_ns() as f64, |value: u64| 100.0 - percent(value, top));
    let steps: String = series.values.iter().map(|&value| format!("V{:.1}h1", height(value))).collect();
    let (when, peak) =
        series.values.iter().copied().enumerate().rev().max_by_key(|&(_, value)| value).unwrap_or_default();
    let marked = format!("The peak is {}, after {}", text(peak), duration(when as u64 * series.step_ns()));
    writeln!(
        out,
        "<p class=quiet>{marked}.</p><div class=plot><p class=upright><span>{}</span><span>{}</span><span>0</span></p>",
        text(top),
        text(top / 2)
    )?;
    writeln!(out, "<svg viewBox='0 0 {width:.2} 100' preserveAspectRatio=none role=img aria-label='{marked}'>")?;
    writeln!(
        out,
        "<path class={class} d='M0 100{steps}V{:.1}H{:.2}V100z'/>",
        height(after),
        width.max(series.values.len() as f64)
    )?;
    writeln!(out, "<path class=grid d='M0 50H{width:.2}'/><path class=roof d='M{when}.5 0V100'/>")?;
    let every = (width / HOVERS as f64).ceil().max(1.0) as usize;
    for start in (0..HOVERS).map(|stretch| stretch * every).filter(|&start| (start as f64) < width) {
        let highest = series.values.iter().skip(start).take(every).max().copied().unwrap_or(after);
        write!(
            out,
            "<rect x={start} width={every} height=100><title>{}: up to {}</title></rect>",
            duration(start as u64 * series.step_ns()),
            text(highest)
        )?;
    }
    write!(out, "</svg><span></span>")?;
    axis(out, |share| duration((end_ns as f64 * share) as u64))?;
    writeln!(out, "</div>")
}

pub fn course(summary: &Summary, out: &mut Page) -> io::Result<()> {
    let Some((busy, memory, held)) = &summary.causes.course else { return Ok(()) };
    let whose = if summary.processes.len() > 1 { ", in the busiest process" } else { "" };
    if !busy.values.is_empty() {
        out.section(&format!("Device use{whose}"))?;
        area(out, "kernel", busy, [busy.step_ns(), 0], summary.end_ns, |ns| {
            format!("{:.0}%", percent(ns, busy.step_ns()))
        })?;
    }
    let Some(&peak) = memory.values.iter().max() else { return Ok(()) };
    out.section(&format!("Memory in use{whose}"))?;
    area(out, "allocation", memory, [peak, *held], summary.end_ns, size)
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

pub fn spreads(summary: &Summary, out: &mut Page) -> io::Result<()> {
    let kernels = || summary.device.kernels.iter().take(MAX_KERNELS);
    let Some((least, most)) =
        kernels().map(|kernel| kernel.row.min_ns.max(1)).min().zip(kernels().map(|kernel| kernel.row.max_ns).max())
    else {
        return Ok(());
    };
    let place = |ns: u64| 100.0 * (ns.max(1) as f64 / least as f64).ln() / (most as f64 / least as f64).ln().max(1e-9);
    out.section("Each kernel's times")?;
    writeln!(out, "<p class=quiet>The line runs from the shortest to the longest, on a logarithmic scale.")?;
    writeln!(out, "The box holds the middle half.</p><div class=rows id=spreads>")?;
    for (rank, kernel) in kernels().enumerate() {
        let ([_, low, median, high, _], row) = (kernel.percentiles_ns, &kernel.row);
        let values = [row.min_ns, low, high, row.max_ns].map(duration);
        write!(
            out,
            "<span><a href=#kernel-{rank}>{}</a> <small>median about {}</small></span>",
            escaped(&row.name),
            two_digits(median)
        )?;
        write!(
            out,
            "<div class=spread title='From {} to {}. Half take {} to {}'>",
            values[0], values[3], values[1], values[2]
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
    write!(out, "<span></span>")?;
    axis(out, |share| two_digits((least as f64 * (most as f64 / least as f64).powf(share)) as u64))?;
    writeln!(out, "</div>")?;
    out.rest(MAX_KERNELS, summary.device.kernels.len(), "kernels", "the tables")
}

pub fn limits(summary: &Summary, out: &mut Page) -> io::Result<()> {
    let counted =
        summary.device.kernels.iter().filter_map(|kernel| Some((&kernel.row.name, kernel.counters.as_ref()?)));
    let (all, counted) = (counted.clone().count(), Vec::from_iter(counted.take(MAX_KERNELS)));
    if counted.is_empty() {
        return Ok(());
    }
    let bars = [("transfer", "memory"), ("kernel", "compute"), ("allocation", "multiprocessors with work")];
    out.section("What limits each kernel")?;
    write!(out, "<p class=legend>")?;
    bars.iter().try_for_each(|(class, name)| write!(out, "<span><i class={class}></i>{name}</span> "))?;
    writeln!(out, "</p><div class=rows id=limits>")?;
    for (name, counters) in counted {
        write!(out, "<span>{} <small>{}</small></span><div class=peaks>", escaped(name), counters.limit.name())?;
        for ((class, name), percent) in
            bars.iter().zip([counters.memory_percent(), counters.compute_percent, counters.sm_active_percent])
        {
            write!(
                out,
                "<i class={class} style='width:{:.1}%' title='{name}: {percent:.0}%'></i>",
                percent.min(100.0)
            )?;
        }
        writeln!(out, "</div>")?;
    }
    writeln!(out, "<span></span><p class=axis><span>0</span><span>50%</span><span>the peak</span></p></div>")?;
    out.rest(MAX_KERNELS, all, "kernels", "the tables")
}
