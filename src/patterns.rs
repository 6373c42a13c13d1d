//! Holds the patterns of `--only` and `--skip` against a recording. A misspelt one must not look like a clean result.

use crate::output::say;
use anyhow::{Result, bail};
use std::{collections::BTreeSet, convert::Infallible};
use ur_trace::{Event, Filter, Recording, Timeline, names::KernelName, settings::Globs};

const NEAREST: usize = 3;

/// Such as `. The nearest names are a, b, c`. It is empty if there are no names.
pub fn nearest<'a>(pattern: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let wanted = pattern.replace(['*', '?'], "").to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        strsim::jaro_winkler(&wanted, &name) + f64::from(u8::from(name.contains(&wanted)))
    };
    let names: BTreeSet<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
    let mut names: Vec<_> = names.into_iter().map(|name| (likeness(name), name)).collect();
    names.sort_by(|one, other| other.0.total_cmp(&one.0));
    let names: Vec<_> = names.into_iter().take(NEAREST).map(|(_, name)| name).collect();
    if names.is_empty() { String::new() } else { format!(". The nearest names are {}", names.join(", ")) }
}

pub fn kernels(recording: &Recording) -> impl Iterator<Item = &KernelName> {
    let objects = recording.processes.iter().flat_map(|process| process.objects.values().flatten());
    objects.filter(|noted| noted.object.kind == "kernel").filter_map(|noted| noted.name())
}

/// It stops at the first event that the names keep.
fn keeps_any(recordings: &[Recording], filter: &Filter, names: Globs) -> bool {
    let filter = Filter { names, ..filter.ranks_alone() };
    recordings.iter().any(|recording| Timeline::new(recording, &filter).for_each(|_| Err(())).is_err())
}

/// Those of the events that the recordings have.
fn names_in(recordings: &[Recording], filter: &Filter) -> BTreeSet<String> {
    let (mut names, filter) = (BTreeSet::<String>::new(), filter.ranks_alone());
    let mut add = |name: &str| _ = names.contains(name) || names.insert(name.into());
    for recording in recordings {
        kernels(recording).for_each(|kernel| add(&kernel.short));
        let Ok(_) = Timeline::new(recording, &filter).for_each(|event| {
            match event {
                Event::Call(call) => add(call.name()),
                Event::Device(span) => add(&span.name()),
                Event::Driver(call) => add(call.name()),
                Event::Range(range) => add(range.name()),
                _ => {}
            }
            Ok::<_, Infallible>(())
        });
    }
    names
}

/// `filter` has been made from `only` and `skip`. A pattern need match in only one of the recordings.
pub fn check(recordings: &[Recording], filter: &Filter, [only, skip]: [&[String]; 2]) -> Result<()> {
    if filter.names.keeps_all() || recordings.iter().all(|recording| recording.size() == 0) {
        return Ok(());
    }
    // One list of functions may serve several releases.
    let functions = ur_abi::RELEASES.iter().flat_map(|release| release.functions).copied();
    let kernels = recordings.iter().flat_map(kernels).flat_map(|kernel| KernelName::forms(Some(kernel)));
    let known: Vec<_> = functions.chain(kernels).collect();
    let unmatched = |patterns| {
        let mut unmatched = Globs::new(patterns, &[]).unmatched(&known);
        unmatched.retain(|pattern| !keeps_any(recordings, filter, Globs::new(std::slice::from_ref(pattern), &[])));
        unmatched
    };
    let place = if let [one] = recordings { one.folder.display().to_string() } else { "these recordings".into() };
    let no_match = |flag: &str, pattern: &str| {
        let names = names_in(recordings, filter);
        format!("{flag} {pattern:?} matches nothing in {place}{}", nearest(pattern, names.iter().map(String::as_str)))
    };
    if let Some(pattern) = unmatched(only).first() {
        bail!(no_match("--only", pattern));
    }
    if !keeps_any(recordings, filter, filter.names.clone()) {
        match keeps_any(recordings, filter, Globs::new(only, &[])) {
            true => bail!("--skip {:?} leaves nothing of {place}", skip.join(",")),
            false => bail!(no_match("--only", &only.join(","))),
        }
    }
    // Such a pattern hides nothing, so the result holds.
    unmatched(skip).iter().for_each(|pattern| say(&no_match("--skip", pattern)));
    Ok(())
}
