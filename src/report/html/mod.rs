//! The report as one page that needs no network.

mod charts;
mod excerpts;
mod findings;
mod flames;
mod kernels;
mod markup;

use super::tables::{self, Cell, Table};
use super::{stuck, text, unfinished, verdict};
use excerpts::Excerpts;
use markup::{MAX_ROWS, Page, escaped};
use std::collections::HashMap;
use std::io::{self, Write};
use ur_analysis::{check::Outcome, report::Summary};

/// `kernels` has the rank of each that has details, by its name.
fn table(page: &mut Page, table: &Table, kernels: &HashMap<&str, usize>) -> io::Result<()> {
    let class = |column| if column < table.left { " class=text" } else { "" };
    page.section(&table.title)?;
    writeln!(page, "<div class=wide><table><thead><tr>")?;
    for (column, name) in table.header.iter().enumerate() {
        write!(page, "<th{}><button>{}</button>", class(column), if name.is_empty() { "Name" } else { name })?;
    }
    write!(page, "<tbody>")?;
    for row in table.rows.iter().take(MAX_ROWS) {
        write!(page, "\n<tr>")?;
        for (column, Cell(text, number)) in row.cells.iter().enumerate() {
            write!(
                page,
                "<td{}{}>",
                class(column),
                number.map(|number| format!(" data-n={number}")).unwrap_or_default()
            )?;
            match kernels.get(text.trim_end_matches(" *")).filter(|_| table.header[column] == "Kernel") {
                Some(rank) => write!(page, "<a href=#kernel-{rank}>{}</a>", escaped(text))?,
                None => write!(page, "{}", escaped(text))?,
            }
        }
    }
    writeln!(page, "</table></div>")?;
    page.rest(MAX_ROWS, table.rows.len(), "rows", "<code>urscope report --format json</code>")
}

fn body(page: &mut Page, summary: &Summary, outcome: &Outcome) -> io::Result<()> {
    let excerpts = &mut Excerpts::default();
    findings::errors(page, outcome, excerpts)?;
    page.text(|out| unfinished::suspects(summary, out).and_then(|()| stuck::write(summary, out)))?;
    page.section("Verdict")?;
    page.text(|out| text::heading(summary, out))?;
    verdict::sentences(summary)
        .iter()
        .try_for_each(|sentence| writeln!(page, "<p class=verdict>{}</p>", escaped(sentence)))?;
    charts::breakdown(summary, page)?;
    findings::advice(page, summary, excerpts)?;
    findings::warnings(page, outcome, excerpts)?;
    charts::ranks(summary, page)?;
    kernels::roofline(page, summary)?;
    flames::write(page, summary)?;
    charts::course(summary, page)?;
    charts::spreads(summary, page)?;
    charts::limits(summary, page)?;
    let ranks = summary.device.kernels.iter().take(MAX_ROWS).map(|kernel| &*kernel.row.name).zip(0..).collect();
    tables::of(summary).iter().filter(|one| !one.rows.is_empty()).try_for_each(|one| table(page, one, &ranks))?;
    kernels::details(page, summary, excerpts)?;
    page.section("The recording")?;
    page.text(|out| text::closing(summary, out))
}

pub fn write(summary: &Summary, outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let command = summary.processes.first().map(|process| process.command.join(" ")).unwrap_or_default();
    let (command, mut page) = (escaped(&format!("{command:.200}")), Page::default());
    body(&mut page, summary, outcome)?;
    writeln!(
        out,
        "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
    )?;
    writeln!(out, "<title>urscope: {command}</title><style>{}</style><h1>{command}</h1>", include_str!("page.css"))?;
    write!(out, "<nav aria-label=Contents>")?;
    page.sections
        .iter()
        .zip(1..)
        .try_for_each(|(title, number)| writeln!(out, "<a href=#section-{number}>{title}</a>"))?;
    writeln!(out, "</nav>")?;
    out.write_all(&page.body)?;
    writeln!(out, "<script>{}</script>", include_str!("sort.js"))
}
