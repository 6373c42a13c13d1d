//! The findings for people.

use super::{finding::write_finding, troubles};
use crate::table::table;
use std::io::{self, Write};
use std::{cmp::Reverse, collections::BTreeSet, collections::HashMap};
use ur_analysis::check::{Checked, Finding, Kept, KernelUse, LibraryAdvice, Outcome, PointerUse, Rule, Severity};
use ur_analysis::count;
use ur_kernel::Given;
use ur_trace::names::printable;

/// Of each rule. The JSON has more.
const MAX_SHOWN: usize = 10;

pub fn write(outcome: &Outcome, with_coverage: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut shown = HashMap::<_, usize>::new();
    let is_advice = |finding: &&Finding| finding.cost_ns.is_some() && finding.severity == Severity::Warning;
    for finding in outcome.findings.iter().filter(|finding| !is_advice(finding)) {
        if *shown.entry(finding.rule).and_modify(|shown| *shown += 1).or_insert(1) <= MAX_SHOWN {
            write_finding(out, finding)?;
        }
    }
    let mut hidden: Vec<_> = shown.into_iter().filter(|&(_, shown)| shown > MAX_SHOWN).collect();
    hidden.sort();
    for (rule, all) in hidden {
        writeln!(out, "{} more findings of {} are listed by --format json.", all - MAX_SHOWN, rule.name())?;
    }
    let mut full = outcome.troubles.device_faults.iter().filter_map(|fault| fault.memory.as_ref());
    if let Some(memory) = full.find(|memory| memory.is_nearly_full) {
        writeln!(out, "What held the device's memory:").and_then(|()| troubles::holders(memory, out))?;
        writeln!(out)?;
    }
    troubles::failed_allocations(&outcome.troubles.failed_allocations, out)?;
    let is_on_work =
        |finding: &&Finding| matches!(finding.rule, Rule::Race | Rule::UninitializedRead | Rule::BadPointer);
    if outcome
        .findings
        .iter()
        .find(is_on_work)
        .is_some_and(|finding| finding.at.source.is_none() && finding.at.stack.is_empty())
    {
        writeln!(out, "For source lines, record with --stacks, as `urscope check -- CMD` does.")?;
    }
    if let Some(first) = outcome.findings.iter().find(|finding| !is_advice(finding)) {
        writeln!(out, "For a rule's cause and mend, run: urscope explain {}", first.rule)?;
    }
    if with_coverage {
        coverage(outcome, out)?;
    }
    write_extent(outcome, out)?;
    advice(outcome.findings.iter().filter(is_advice).collect(), &outcome.aside.library_advice, out)
}

/// The notes, the tally, and how much was checked.
pub fn write_extent(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    outcome.limits.iter().try_for_each(|limit| writeln!(out, "Note: {}", printable(limit)))?;
    if outcome.lacks_watch {
        writeln!(
            out,
            "Note: the host's own reads and writes are checked only with --watch, as under `urscope check -- CMD`"
        )?;
    }
    kept(outcome, out)?;
    writeln!(out, "{}.\n{}.", tally(outcome), extent(outcome))?;
    doubts(outcome, out)
}

fn kept(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let Kept { allocations, handles } = outcome.aside.kept;
    let kinds = [(allocations, "allocation"), (handles, "handle")].into_iter().filter(|&(number, _)| number > 0);
    match Vec::from_iter(kinds.map(|(number, kind)| count(number, kind))).join(" and ") {
        none if none.is_empty() => Ok(()),
        some => writeln!(out, "Runtimes, libraries or static objects keep {some} to the end, which is no leak."),
    }
}

/// One line for all advice on speed.
fn advice(own: Vec<&Finding>, of_libraries: &[LibraryAdvice], out: &mut dyn Write) -> io::Result<()> {
    let list = |names: BTreeSet<&str>| Some(Vec::from_iter(names).join(", ")).filter(|list| !list.is_empty());
    let rules = list(own.iter().map(|finding| finding.rule.name()).collect());
    let rules = rules.map(|rules| format!("{} ({rules})", count(own.len() as u64, "warning")));
    let makers = list(of_libraries.iter().map(|advice| advice.made_by).collect());
    match Vec::from_iter(rules.into_iter().chain(makers.map(|makers| format!("the use of {makers}")))).join(", and ") {
        none if none.is_empty() => Ok(()),
        some => writeln!(out, "Advice on speed: {some}. `urscope run` or `report` shows what is worth mending."),
    }
}

fn coverage(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    table(out, "Kernels", &["Kernel", "Pointer", "Use", "Element"], 4, outcome.kernels.values().flat_map(kernel_rows))?;
    let partly =
        outcome.kernels.values().filter_map(|kernel| Some(vec![kernel.name.clone(), kernel.partly_because?.into()]));
    table(out, "Kernels with launches that were checked partly", &["Kernel", "Because"], 2, partly)?;
    let functions = || outcome.coverage.iter();
    let rows = functions().map(|(name, counts)| {
        let counts = [counts.calls, counts.succeeded, counts.unsupported].map(|count| count.to_string());
        [name.clone()].into_iter().chain(counts).collect()
    });
    table(out, "Coverage", &["Function", "Calls", "Succeeded", "Unsupported"], 1, rows)?;
    let called = functions().filter(|(_, counts)| counts.calls > 0).count();
    writeln!(out, "\nThe run called {called} of {} entry points.", functions().len())?;
    let unsupported = functions().filter(|(_, counts)| counts.unsupported > 0 && counts.succeeded == 0);
    let names: Vec<_> = unsupported.map(|(name, _)| name.as_str()).collect();
    if names.is_empty() { Ok(()) } else { writeln!(out, "Unsupported: {}.", names.join(", ")) }
}

/// Why launches were not checked wholly, most common first, and the one step that would check most.
fn doubts(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let mut doubts = Vec::from_iter(&outcome.checked.doubts);
    doubts.sort_by_key(|&(doubt, &launches)| Reverse((doubt.hides_all(), launches)));
    for (doubt, launches) in &doubts {
        writeln!(out, "  {launches} {}: {}.", if doubt.hides_all() { "not" } else { "partly" }, doubt.reason())?;
    }
    let step = doubts.iter().find_map(|(doubt, _)| doubt.next_step(outcome.has_data));
    let step = outcome.lacks_arguments.then_some("record with --ur-header").or(step);
    step.into_iter().try_for_each(|step| writeln!(out, "To check more, {step}."))
}

/// Such as `Of 3 launches, urscope checked 2 wholly, 1 partly and 0 not at all`.
pub fn extent(outcome: &Outcome) -> String {
    let Checked { launches, whole, partly, not, .. } = outcome.checked;
    match launches {
        0 => "No launch of a kernel was seen".into(),
        _ => format!(
            "Of {}, urscope checked {whole} wholly, {partly} partly and {not} not at all",
            count(launches, "launch")
        ),
    }
}

fn kernel_rows(kernel: &KernelUse) -> Vec<Vec<String>> {
    let row = |pointer: &PointerUse| {
        let given = match &pointer.given {
            Given::Argument { argument, offset: 0 } => format!("argument {argument}"),
            Given::Argument { argument, offset } => format!("argument {argument}, byte {offset}"),
            Given::Global { global, .. } => global.clone(),
        };
        let ways = [
            (pointer.reads, "read"),
            (pointer.writes, "written"),
            (pointer.atomic, "atomic"),
            (pointer.escapes, "escapes"),
        ];
        let ways: Vec<_> = ways.into_iter().filter_map(|(is_so, way)| is_so.then_some(way)).collect();
        let ways = if ways.is_empty() { "unused".into() } else { ways.join(", ") };
        vec![kernel.name.clone(), given, ways, pointer.element.clone().unwrap_or_default()]
    };
    let unknown = || vec![vec![kernel.name.clone(), "all".into(), "unknown".into(), String::new()]];
    kernel.pointers.as_ref().map_or_else(unknown, |all| all.iter().map(row).collect())
}

/// Such as `1 error, 0 warnings`.
pub fn tally(outcome: &Outcome) -> String {
    let scope =
        if outcome.lacks_arguments { " in how the program ended. Calls with no arguments are not checked" } else { "" };
    let of = |severity, name| count(outcome.count(severity), name);
    format!("{}, {}{scope}", of(Severity::Error, "error"), of(Severity::Warning, "warning"))
}
