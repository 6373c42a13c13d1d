//! The report as one page that needs no network.

mod charts;

use super::tables::{self, Cell, Table};
use super::{text, verdict};
use anyhow::Result;
use charts::escaped;
use std::io::Write;
use ur_analysis::{check::Outcome, check::Severity, report::Summary};
use ur_trace::export::text::duration;

/// Of a table or a list.
const MAX_ROWS: usize = 200;

fn more(out: &mut dyn Write, all: usize, command: &str) -> Result<()> {
    if all > MAX_ROWS {
        writeln!(
            out,
            "<p class=quiet>{} more are in <code>urscope {command} --format json</code>.</p>",
            all - MAX_ROWS
        )?;
    }
    Ok(())
}

fn table(out: &mut dyn Write, it: &Table) -> Result<()> {
    let class = |at| if at < it.left { " class=text" } else { "" };
    writeln!(out, "<h2>{}</h2><div class=wide><table><thead><tr>", escaped(&it.title))?;
    it.header.iter().enumerate().try_for_each(|(at, name)| write!(out, "<th{}><button>{name}</button>", class(at)))?;
    write!(out, "<tbody>")?;
    for row in it.rows.iter().take(MAX_ROWS) {
        write!(out, "\n<tr>")?;
        for (at, Cell(text, number)) in row.cells.iter().enumerate() {
            write!(
                out,
                "<td{}{}>{}",
                class(at),
                number.map(|it| format!(" data-n={it}")).unwrap_or_default(),
                escaped(text)
            )?;
        }
    }
    writeln!(out, "</table></div>")?;
    more(out, it.rows.len(), "report")
}

fn findings(out: &mut dyn Write, outcome: &Outcome) -> Result<()> {
    // The advice is above, with its gain.
    let faults: Vec<_> = outcome.findings.iter().filter(|it| it.cost_ns.is_none()).collect();
    writeln!(out, "<h2>What <code>urscope check</code> found</h2><ul id=findings>")?;
    for it in faults.iter().take(MAX_ROWS) {
        let severity = if it.severity == Severity::Error { "error" } else { "warning" };
        let place = it.at.source.as_ref().map(|source| format!(", at {source}")).unwrap_or_default();
        let times = if it.count > 1 { format!(" ({} times)", it.count) } else { String::new() };
        let message = escaped(&format!("{}{place}{times}", it.message));
        writeln!(out, "<li><b class={severity}>{severity}</b> <code>{}</code> {message}", it.rule.name())?;
    }
    if faults.is_empty() {
        writeln!(out, "<li>No fault, in what it could check.")?;
    }
    outcome.limits.iter().take(MAX_ROWS).try_for_each(|it| writeln!(out, "<li class=quiet>Note: {}", escaped(it)))?;
    writeln!(out, "</ul>")?;
    more(out, faults.len(), "check")
}

fn as_text(out: &mut dyn Write, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut text = Vec::new();
    write(&mut text)?;
    let lines: Vec<_> = String::from_utf8_lossy(&text).trim().lines().take(MAX_ROWS).map(escaped).collect();
    Ok(writeln!(out, "<pre>{}</pre>", lines.join("\n"))?)
}

pub fn write(summary: &Summary, outcome: &Outcome, out: &mut dyn Write) -> Result<()> {
    let command =
        escaped(&format!("{:.200}", summary.processes.first().map(|it| it.command.join(" ")).unwrap_or_default()));
    writeln!(
        out,
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
    )?;
    writeln!(out, "<title>urscope: {command}</title><style>{}</style><h1>{command}</h1>", include_str!("page.css"))?;
    as_text(out, |out| text::opening(summary, out))?;
    verdict::sentences(summary).iter().try_for_each(|it| writeln!(out, "<p class=verdict>{}</p>", escaped(it)))?;
    charts::breakdown(summary, out)?;
    if !summary.causes.advice.is_empty() {
        writeln!(out, "<h2>Advice, by the time that it would save</h2><ul id=advice>")?;
        for it in summary.causes.advice.iter().take(MAX_ROWS) {
            let (what, remedy) = verdict::advice(it);
            writeln!(out, "<li><b>{}</b> {} <em>{}</em>", duration(it.gain_ns), escaped(&what), escaped(&remedy))?;
        }
        writeln!(out, "</ul>")?;
    }
    charts::ranks(summary, out)?;
    charts::course(summary, out)?;
    charts::spreads(summary, out)?;
    charts::limits(summary, out)?;
    findings(out, outcome)?;
    tables::of(summary).iter().filter(|it| !it.rows.is_empty()).try_for_each(|it| table(out, it))?;
    as_text(out, |out| text::closing(summary, out))?;
    Ok(writeln!(out, "<script>{}</script>", include_str!("sort.js"))?)
}
