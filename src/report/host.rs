//! The verdict's sentences on the host's own time.

use ur_analysis::breakdown::HostState;
use ur_analysis::report::{HostFunction, HostLibrary, HostTime};
use ur_trace::export::text::duration;
use ur_trace::samples::Api;

/// What has less than this part of the host's running and blocked time is not named.
const SMALL: u64 = 25;
const MOST_NAMED: usize = 3;
/// A line with this share of a function's time stands for the whole function.
const NEARLY_ALL_PERCENT: u64 = 90;

/// Its line with the most time, and what that calls: `main.cpp:12, in fread`, or `40% at main.cpp:12`.
pub fn place(function: &HostFunction) -> Option<String> {
    let first = function.lines.first()?;
    let percent = first.ns.saturating_mul(100) / function.own_ns().max(1);
    let share = if percent < NEARLY_ALL_PERCENT { format!("{percent}% at ") } else { String::new() };
    let callee = first.calls.as_ref().map(|callee| format!(", in {callee}")).unwrap_or_default();
    Some(format!("{share}{}{callee}", first.source.file_and_line()))
}

fn functions(lead: &str, functions: &[HostFunction], least_ns: u64) -> Option<String> {
    let mut large: Vec<_> = functions.iter().filter(|function| function.own_ns() > least_ns).collect();
    large.sort_by_key(|function| std::cmp::Reverse(function.own_ns()));
    let named = large.iter().take(MOST_NAMED).map(|function| {
        let place = place(function).map(|place| format!(" ({place})")).unwrap_or_default();
        format!("{} {}{place}", function.name, duration(function.own_ns()))
    });
    (!large.is_empty()).then(|| format!("  {lead}: {}.", Vec::from_iter(named).join(", ")))
}

fn library(library: &HostLibrary) -> String {
    let (title, total) = (library.library.title(), duration(library.ns + library.blocked_ns));
    // SYCL's functions have names that few users would know.
    let call = library.calls.first().filter(|_| library.library != Api::Sycl).map(|call| {
        let place = call.source.as_ref().map(|source| format!(" at {}", source.file_and_line())).unwrap_or_default();
        format!(" ({} in {}{place})", duration(call.ns), call.name)
    });
    format!("{title} {total}{}", call.unwrap_or_default())
}

/// They follow the sentence on the part `host`.
pub fn sentences(host: &HostTime) -> Vec<String> {
    let least_ns = (host.ns_in(HostState::Running) + host.ns_in(HostState::Blocked)) / SMALL;
    let [running, blocked, preempted] = HostState::ALL.map(|state| duration(host.ns_in(state)));
    let unsampled =
        (host.host_unsampled_ns > 0).then(|| format!(". {} was not sampled", duration(host.host_unsampled_ns)));
    let states = format!(
        "  It was running for {running}, blocked for {blocked} and preempted for {preempted}{}.",
        unsampled.unwrap_or_default()
    );
    let large = host.host_libraries.iter().filter(|library| library.ns + library.blocked_ns > least_ns);
    let apart = Some(Vec::from_iter(large.map(library))).filter(|all| !all.is_empty());
    let sentences = [
        Some(states),
        functions("Running", &host.host_functions, least_ns),
        functions("Blocked", &host.host_blocked, least_ns),
        apart.map(|all| format!("  Apart from those: {}.", all.join(", "))),
    ];
    sentences.into_iter().flatten().collect()
}

/// What the samples lack, if anything.
pub fn shortfall(host: &HostTime) -> Option<String> {
    let sampling = &host.host_sampling;
    let lost = || format!("{} of the host's samples and switches were lost, so its shares are rough.", sampling.lost);
    let refusal =
        sampling.refusal.as_ref().map(|refusal| format!("The host's running time has no functions, since {refusal}."));
    refusal.or_else(|| (sampling.lost > 0).then(lost))
}

#[test]
fn a_line_is_not_given_the_time_of_its_whole_function() {
    let source =
        ur_trace::format::notes::Source { file: Some("a.py".into()), line: Some(9), column: None, function: None };
    let place = |line_ns| {
        let line = ur_analysis::report::HostLine { source: source.clone(), ns: line_ns, calls: Some("import".into()) };
        place(&HostFunction { ns: 1000, lines: vec![line], ..HostFunction::default() }).unwrap()
    };
    assert_eq!([place(950), place(400)], ["a.py:9, in import", "40% at a.py:9, in import"]);
}
