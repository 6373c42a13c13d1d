//! What `check` found, and the advice.

use super::excerpts::Excerpts;
use super::markup::{MAX_ROWS, Page, escaped};
use crate::report::verdict;
use std::io::{self, Write};
use ur_analysis::check::{Cited, Finding, Outcome, Severity};
use ur_analysis::report::Summary;
use ur_trace::export::text::duration;
use ur_trace::recording::Frame;

/// Later ones come without their source, or the page would be mostly that.
const MOST_WITH_SOURCE: usize = 20;
const CALL_NUMBERS: &str =
    "A number such as #59 counts the program's calls to UR. <code>urscope print</code> lists them.";

fn stack(page: &mut Page, frames: &[Frame]) -> io::Result<()> {
    let own = Vec::from_iter(Frame::own_of(frames).map(|(_, frame)| escaped(&frame.to_string())));
    if own.is_empty() {
        Ok(())
    } else {
        writeln!(page, "<details><summary>Stack</summary><pre>{}</pre></details>", own.join("\n"))
    }
}

fn call(page: &mut Page, cited: &Cited) -> io::Result<()> {
    let what = if cited.what.is_empty() {
        "In".into()
    } else {
        format!("{}{} by", cited.what[..1].to_uppercase(), &cited.what[1..])
    };
    let place = cited.source.as_ref().map(|source| format!(", at {source}")).unwrap_or_default();
    let text = format!("{what} call #{}, {}, after {}{place}", cited.call, cited.function, duration(cited.start_ns));
    writeln!(page, "<p class=step>{}</p>", escaped(&text))?;
    stack(page, &cited.stack)
}

fn finding(page: &mut Page, finding: &Finding, excerpts: Option<&mut Excerpts>) -> io::Result<()> {
    let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
    let rank = finding.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    let times = if finding.count > 1 && finding.cost_ns.is_none() {
        format!(" ({} times)", finding.count)
    } else {
        String::new()
    };
    writeln!(
        page,
        "<li><b class={severity}>{severity}</b> <code>{}</code> {rank}{}{times}",
        finding.rule.name(),
        escaped(&finding.message)
    )?;
    let accesses = finding
        .accesses
        .iter()
        .filter_map(|access| Some((access.source.as_ref()?, format!("The {}'s {} at ", access.side, access.way))));
    let calls = [&finding.at]
        .into_iter()
        .chain(finding.history.first())
        .filter_map(|cited| Some((cited.source.as_ref()?, String::new())));
    let mut places = if finding.accesses.is_empty() { Vec::from_iter(calls) } else { Vec::from_iter(accesses) };
    places.dedup_by_key(|(source, _)| source.line_key());
    if let Some(excerpts) = excerpts {
        places.into_iter().try_for_each(|(source, caption)| excerpts.write(page, source, &caption))?;
    }
    finding.accesses.iter().try_for_each(|access| stack(page, &access.stack))?;
    if finding.at.call == 0 {
        stack(page, &finding.at.stack)?;
    }
    [&finding.at]
        .into_iter()
        .chain(&finding.history)
        .filter(|cited| cited.call > 0)
        .try_for_each(|cited| call(page, cited))
}

fn list(page: &mut Page, id: &str, findings: &[&Finding], excerpts: &mut Excerpts) -> io::Result<()> {
    writeln!(page, "<ul id={id}>")?;
    for (position, one) in findings.iter().take(MAX_ROWS).enumerate() {
        finding(page, one, (position < MOST_WITH_SOURCE && one.cost_ns.is_none()).then_some(&mut *excerpts))?;
    }
    writeln!(page, "</ul>")?;
    page.rest(MAX_ROWS, findings.len(), "findings", "<code>urscope check --format json</code>")?;
    if findings.is_empty() { Ok(()) } else { writeln!(page, "<p class=quiet>{CALL_NUMBERS}</p>") }
}

fn of_severity(outcome: &Outcome, severity: Severity) -> Vec<&Finding> {
    outcome.findings.iter().filter(|finding| finding.severity == severity).collect()
}

pub fn errors(page: &mut Page, outcome: &Outcome, excerpts: &mut Excerpts) -> io::Result<()> {
    let errors = of_severity(outcome, Severity::Error);
    if errors.is_empty() {
        return Ok(());
    }
    page.section("Errors")?;
    list(page, "errors", &errors, excerpts)
}

/// With how much was checked.
pub fn warnings(page: &mut Page, outcome: &Outcome, excerpts: &mut Excerpts) -> io::Result<()> {
    page.section("Warnings, and how much was checked")?;
    list(page, "findings", &of_severity(outcome, Severity::Warning), excerpts)?;
    page.text(|out| crate::check::write_extent(outcome, out))
}

pub fn advice(page: &mut Page, summary: &Summary, excerpts: &mut Excerpts) -> io::Result<()> {
    if summary.causes.advice.is_empty() {
        return Ok(());
    }
    page.section("Advice, by the time that it would save")?;
    writeln!(page, "<ul id=advice>")?;
    for (position, advice) in summary.causes.advice.iter().take(MAX_ROWS).enumerate() {
        let (what, remedy) = verdict::advice(advice);
        writeln!(page, "<li><b>{}</b> {} <em>{}</em>", duration(advice.gain_ns), escaped(&what), escaped(&remedy))?;
        advice
            .source
            .iter()
            .filter(|_| position < MOST_WITH_SOURCE)
            .try_for_each(|source| excerpts.write(page, source, ""))?;
    }
    writeln!(page, "</ul>")
}
