//! The rule on how a program ended, or lost its device.

use super::findings::{Cited, Finding};
use super::troubles::DeviceFault;
use crate::ending::{fault_in_host, is_crash, signal_name};
use crate::rules::{Rule, Severity};
use crate::unfinished::{self, Launch};
use std::convert::Infallible;
use ur_model::Mark;
use ur_trace::format::watch::Fault;
use ur_trace::recording::{Process, Run};
use ur_trace::{Event, Timeline};

fn name(launch: &Launch) -> &str {
    launch.kernel.as_deref().unwrap_or(&launch.function)
}

/// That whose wait failed, or else the oldest.
fn suspect(launches: &[Launch]) -> Option<&Launch> {
    launches.iter().find(|launch| launch.fault.is_some()).or(launches.first())
}

fn cited(launch: &Launch) -> Cited {
    let (function, source) = (launch.function.clone(), launch.source.clone());
    Cited { call: launch.call, function, start_ns: launch.start_ns, source, ..Cited::default() }
}

/// The last call, and whether it had not returned.
fn last_call(timeline: &Timeline) -> Option<(Mark, bool)> {
    let mut last = None;
    let Ok(_) = timeline.for_each(|event| {
        if let Event::Call(call) = event
            && (call.end.is_none() || !matches!(last, Some((_, true))))
        {
            last = Some((Mark::new(&call, true), call.end.is_none()));
        }
        Ok::<_, Infallible>(())
    });
    last
}

/// What to say of the work that was under way, and the call to name.
fn suspects(timeline: &Timeline, has_crashed: bool) -> (String, Cited) {
    let ((launches, all), last) = (unfinished::launches(timeline), last_call(timeline));
    let (_, process) = timeline.processes().next().expect("it has one");
    let Some(launch) = suspect(&launches) else {
        let place = |is_in_flight| if is_in_flight { " inside this call" } else { " after this call, its last" };
        return last
            .map(|(mark, is_in_flight)| (place(is_in_flight).into(), Cited::new(process, "", mark)))
            .unwrap_or_default();
    };
    let work = unfinished::counted(&launches, all);
    if has_crashed && unfinished::are_only_copies(&launches, all) && !matches!(last, Some((_, true))) {
        let hint = if process.runtime.watch { "" } else { ". `urscope check -- CMD` gives the host's line" };
        return (
            format!(" outside any call to UR, with no kernel and {work} not known to have ended{hint}"),
            Cited::default(),
        );
    }
    let advice = if has_crashed { ". `record --sync` names one" } else { "" };
    let text = match all {
        _ if launch.fault.is_some() => format!(" after a fault in {}", name(launch)),
        1 => format!(" before {} was known to have ended", name(launch)),
        _ => format!(" with {work} not known to have ended, of which {} is the oldest{advice}", name(launch)),
    };
    (text, cited(launch))
}

fn in_host_code(process: &Process, fault: Fault) -> (String, Cited) {
    let (source, stack) = (process.source(fault.source).cloned(), process.stack(fault.source).to_vec());
    let place = source.as_ref().map(|source| format!(", at {source}")).unwrap_or_default();
    let address = fault.address.map(|address| format!(", which used the address {address:#x}")).unwrap_or_default();
    let at = Cited { start_ns: process.clock.at(fault.ticks), source, stack, ..Cited::default() };
    (format!(" in the host's own code{place}{address}"), at)
}

/// `timeline` is of the whole recording.
pub fn check(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let ending = run.ending.as_ref()?;
    let stopped = timeline
        .processes()
        .filter(|(_, process)| process.folder.parent() == Some(&run.folder) && process.exit.is_none());
    let stopped = stopped.max_by_key(|(_, process)| (process.start.pid == ending.pid, process.start_ns()));
    // A shell gives the signal that its command died of as a status.
    let signal = ending
        .signal
        .or(ending.code.filter(|code| (129..160).contains(code) && stopped.is_some()).map(|code| code - 128))?;
    let (has_crashed, is_proved) = (is_crash(signal), ending.signal.is_some());
    let explain = |(index, process)| match fault_in_host(process, signal) {
        Some(fault) => in_host_code(process, fault),
        None => suspects(&timeline.only(index), has_crashed),
    };
    let (during, at) = stopped.map(explain).unwrap_or_default();
    let how = match (is_proved, has_crashed) {
        (true, true) => "crashed with",
        (true, false) => "was killed by",
        (false, _) => "seems by its status to have died of",
    };
    Some(Finding {
        rule: Rule::Crash,
        severity: Severity::of(has_crashed && is_proved),
        at,
        message: format!("the program {how} {}{during}", signal_name(signal)),
        pid: stopped.map_or(ending.pid, |(_, process)| process.start.pid),
        rank: run.start.rank,
        count: 1,
        history: Vec::new(),
        accesses: Vec::new(),
        cost_ns: None,
    })
}

/// For a process that has outlived its device: what to say of the work that was under way, and its oldest launch.
fn outlived(timeline: &Timeline, fault: &DeviceFault) -> Option<(String, Cited)> {
    let is_its = |process: &Process| (process.start.pid, process.start.rank) == (fault.pid, fault.rank);
    let (index, _) = timeline.processes().filter(|(_, process)| is_its(process)).last()?;
    let (launches, all) = unfinished::launches(&timeline.only(index));
    let launch = suspect(&launches)?;
    let text = match all {
        _ if launch.fault.is_some() => format!("It was lost in {}", name(launch)),
        1 => format!("The only work not known to have ended is {}", name(launch)),
        _ => format!(
            "{} are not known to have ended, of which {} is the oldest. `record --sync` names one",
            unfinished::counted(&launches, all),
            name(launch)
        ),
    };
    Some((text, Cited { what: "submitted", ..cited(launch) }))
}

/// A device's fault is an error even if the program goes on. If it crashes, the two are one finding.
fn of_device(timeline: &Timeline, fault: &DeviceFault, crash: Option<Finding>) -> Finding {
    let places = fault.places();
    let mut sentences = vec![fault.headline()];
    sentences.extend(places.iter().map(|(sentence, _)| sentence.clone()));
    let mut history = Vec::from_iter(places.into_iter().flat_map(|(_, history)| history).cloned());
    match &crash {
        Some(crash) => sentences.push(format!("Then {}", crash.message)),
        None => outlived(timeline, fault).into_iter().for_each(|(text, launch)| {
            sentences.push(text);
            history.push(launch);
        }),
    }
    sentences.extend(fault.memory.iter().filter(|memory| memory.is_nearly_full).map(|memory| memory.sentence()));
    Finding {
        rule: Rule::Crash,
        severity: Severity::Error,
        at: crash.map(|crash| crash.at).filter(|at| at.call > 0).unwrap_or_else(|| fault.at.clone()),
        message: sentences.join(". "),
        pid: fault.pid,
        rank: fault.rank,
        count: 1,
        history,
        accesses: Vec::new(),
        cost_ns: None,
    }
}

/// `timeline` is of the whole recording.
pub fn with_device_faults(timeline: &Timeline, mut crashes: Vec<Finding>, faults: &[DeviceFault]) -> Vec<Finding> {
    let explain = |fault: &DeviceFault| {
        let crash = crashes.iter().position(|crash| (crash.pid, crash.rank) == (fault.pid, fault.rank));
        of_device(timeline, fault, crash.map(|position| crashes.remove(position)))
    };
    [faults.iter().map(explain).collect(), crashes].concat()
}
