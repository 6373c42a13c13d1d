//! Holds the adapter's answers against what the release's header says.

use super::findings::Findings;
use crate::rules::{Rule, Severity};
use rustc_hash::FxHashMap;
use ur_abi::Type;
use ur_model::Mark;
use ur_trace::args::Leaf;
use ur_trace::timeline::CallView;

/// The spec lets any function return the first three. The last is explained as a failed allocation.
const GENERAL: [&str; 4] = ["UNSUPPORTED_FEATURE", "ADAPTER_SPECIFIC", "UNKNOWN", "OUT_OF_DEVICE_MEMORY"];
const PROFILING: &str = "UR_PROFILING_INFO_COMMAND_";
const TIMES: [&str; 5] = ["QUEUED", "SUBMIT", "START", "END", "COMPLETE"];
/// Past this many events, their times are forgotten.
const MAX_EVENTS: usize = 1 << 18;

#[derive(Default)]
pub struct Adapter {
    /// By event, in the order of [`TIMES`]. 0 is not known.
    times: FxHashMap<u64, [u64; 5]>,
}

fn check_failure(call: &CallView, at: Mark, result: u32, findings: &mut Findings) {
    let name = call.process.release.result(result);
    let listed = &call.declaration().results;
    if !listed.is_empty() && !listed.contains(&result) && !GENERAL.iter().any(|ending| name.ends_with(ending)) {
        // The lists are short of what drivers report, so only a result that UR does not have is surely a fault.
        let severity = if name.starts_with("UR_") { Severity::Warning } else { Severity::Error };
        findings.breach(Rule::UnlistedResult, severity, (call, at), result.into(), || {
            format!("the spec does not list {name} for this function")
        });
    }
}

fn check_refusals(call: &CallView, at: Mark, findings: &mut Findings) {
    let (function, args) = (call.declaration(), call.args());
    let Some((refusal, case)) =
        function.refusals.iter().zip(0..).find(|(refusal, _)| refusal.applies(|word| args.word(word)))
    else {
        return;
    };
    // SYCL's own calls rely on adapters that leave validation to UR's layer.
    let severity = if call.process.runtime.through_sycl { Severity::Warning } else { Severity::Error };
    findings.breach(Rule::MustFail, severity, (call, at), case, || {
        let mut names: Vec<_> = refusal
            .words()
            .filter_map(|word| Some(&*function.params.iter().rfind(|param| param.offset <= word)?.name))
            .collect();
        names.dedup();
        format!("the spec demands {} for this {}", call.process.release.result(refusal.0), names.join(" and "))
    });
}

fn check_outputs(call: &CallView, at: Mark, findings: &mut Findings) {
    let args = call.args();
    args.leaves(|param, leaf| {
        let is_asked_for = param.out && matches!(param.ty, Type::Pointer(_)) && args.word(param.offset) != 0;
        if is_asked_for && matches!(leaf, Leaf::Null) && param.ty.handle().is_some() {
            // Without an event, a queue that discards them has nothing to return.
            let severity = if param.optional { Severity::Warning } else { Severity::Error };
            findings.breach(Rule::NullOutput, severity, (call, at), param.offset as u64, || {
                format!("it succeeded, and {} is null", param.name)
            });
        }
    });
}

/// For a query about a size or a time: its name, and the last number among its outputs.
fn check_query<'a>(call: &CallView<'a>, at: Mark, findings: &mut Findings) -> Option<(&'a str, u64)> {
    let (args, schema) = (call.args(), &call.process.release.schema);
    let (constant, size) = (args.asked()?, args.function.question()?.written);
    if size.is_none_or(|sibling| args.word(sibling.offset) == 0) && !constant.name.starts_with(PROFILING) {
        return None;
    }
    let (mut written, mut answer) = (None, 0);
    args.leaves(|param, leaf| match leaf {
        Leaf::Unsigned(value) if size.is_some_and(|sibling| std::ptr::eq(sibling, param)) => written = Some(value),
        Leaf::Unsigned(value) if param.out => answer = value,
        _ => {}
    });
    if let Some((ty, written)) = constant.ty.as_ref().filter(|ty| !matches!(ty, Type::Text)).zip(written) {
        let (expected, is_list) = (schema.size_of(ty) as u64, matches!(ty, Type::Array { len: None, .. }));
        if if is_list { !written.is_multiple_of(expected) } else { written != expected } {
            findings.breach(Rule::InfoSize, Severity::Error, (call, at), constant.value.into(), || {
                format!(
                    "{} takes {}{expected} bytes, and not {written}",
                    constant.name,
                    if is_list { "a multiple of " } else { "" }
                )
            });
        }
    }
    Some((&constant.name, answer))
}

impl Adapter {
    /// `is_whole` says that no call that makes an event is missing.
    pub fn see(&mut self, call: &CallView, at: Mark, is_whole: bool, findings: &mut Findings) {
        match call.result {
            Some(0) if call.args().outputs.is_some() => {}
            Some(0) | None => return,
            Some(result) => return check_failure(call, at, result, findings),
        }
        check_refusals(call, at, findings);
        if call.declaration().returned_handles().next().is_some() {
            let mut has_null = false;
            call.args().visit_outputs(&mut |leaf: Leaf| match leaf {
                Leaf::Handle(_, handle) => _ = self.times.remove(&handle),
                _ => has_null |= matches!(leaf, Leaf::Null),
            });
            if has_null {
                check_outputs(call, at, findings);
            }
        }
        let Some((query, time)) = check_query(call, at, findings).filter(|&(_, time)| time > 0 && is_whole) else {
            return;
        };
        let Some(asked) = TIMES.iter().position(|time| query.strip_prefix(PROFILING) == Some(time)) else {
            return;
        };
        if self.times.len() > MAX_EVENTS {
            self.times.clear();
        }
        let times = self.times.entry(call.args().word(0)).or_default();
        times[asked] = time;
        let is_reversed = |&other: &usize| times[other] > 0 && times[other.min(asked)] > times[other.max(asked)];
        if let Some((early, late)) =
            (0..TIMES.len()).find(is_reversed).map(|other| (other.min(asked), other.max(asked)))
        {
            findings.breach(Rule::ProfilingOrder, Severity::Error, (call, at), (early * 8 + late) as u64, || {
                format!(
                    "the event's {} time is {} ns before its {} time",
                    TIMES[late],
                    times[early] - times[late],
                    TIMES[early]
                )
            });
        }
    }
}
