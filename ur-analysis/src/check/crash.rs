//! The rule on how a program ended.

use super::findings::{Cited, Finding};
use crate::count;
use crate::ending::{is_crash, signal_name};
use crate::rules::{Rule, Severity};
use crate::unfinished::{self, Launch};
use std::convert::Infallible;
use ur_model::Mark;
use ur_trace::recording::Run;
use ur_trace::{Event, Timeline};

fn name(launch: &Launch) -> &str {
    launch.kernel.as_deref().unwrap_or(&launch.function)
}

/// What to say of the work that was under way, and the call to name.
fn suspects(timeline: &Timeline, has_crashed: bool) -> (String, Cited) {
    let (launches, all) = unfinished::launches(timeline);
    if let Some(it) = launches.iter().find(|it| it.fault.is_some()).or(launches.first()) {
        let advice = if has_crashed { ". `record --sync` names one" } else { "" };
        let text = match all {
            _ if it.fault.is_some() => format!(" after a fault in {}", name(it)),
            1 => format!(" before {} was known to have ended", name(it)),
            _ => format!(
                " with {} not known to have ended, of which {} is the oldest{advice}",
                count(all, "launch"),
                name(it)
            ),
        };
        let (function, source) = (it.function.clone(), it.source.clone());
        return (text, Cited { call: it.call, function, start_ns: it.start_ns, source, ..Cited::default() });
    }
    let (mut last, mut is_in_flight) = (None, false);
    let Ok(_) = timeline.for_each(|event| {
        if let Event::Call(call) = event
            && (call.end.is_none() || !is_in_flight)
        {
            (last, is_in_flight) = (Some(Mark::new(&call, true)), call.end.is_none());
        }
        Ok::<_, Infallible>(())
    });
    let (_, process) = timeline.processes().next().expect("it has one");
    let place = if is_in_flight { " inside this call" } else { " after this call, its last" };
    last.map(|mark| (place.into(), Cited::new(process, "", mark))).unwrap_or_default()
}

/// `timeline` is of the whole recording.
pub fn check(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let ending = run.ending.as_ref()?;
    let stopped = timeline.processes().filter(|(_, it)| it.folder.parent() == Some(&run.folder) && it.exit.is_none());
    let stopped = stopped.max_by_key(|(_, it)| (it.start.pid == ending.pid, it.start_ns()));
    // A shell gives the signal that its command died of as a status.
    let signal = ending
        .signal
        .or(ending.code.filter(|code| (129..160).contains(code) && stopped.is_some()).map(|it| it - 128))?;
    let (has_crashed, is_proved) = (is_crash(signal), ending.signal.is_some());
    let (during, at) = stopped.map(|(index, _)| suspects(&timeline.only(index), has_crashed)).unwrap_or_default();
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
        pid: stopped.map_or(ending.pid, |(_, it)| it.start.pid),
        rank: run.start.rank,
        count: 1,
        history: Vec::new(),
        accesses: Vec::new(),
        cost_ns: None,
    })
}
