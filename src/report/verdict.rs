//! The report's first sentences, which say where the time went.

use ur_analysis::report::{Kernel, Limit, Summary};
use ur_analysis::{Line, advice::Advice, breakdown::Part};
use ur_trace::export::text::duration;

/// A part gets a sentence if it has this many hundredths of the run.
const LARGE: u64 = 15;
/// Our own time gets one if it has more than this many.
const OWN: u64 = 2;
/// Advice names one line alone if that has this many hundredths of its calls.
const NEARLY_ALL: f64 = 95.0;

pub fn percent(ns: u64, of_ns: u64) -> f64 {
    100.0 * ns as f64 / of_ns.max(1) as f64
}

/// Such as `: triad 1.20 s, add 1.10 s, and 3 more`.
fn list(items: impl Iterator<Item = (String, u64)>) -> String {
    let mut all: Vec<_> = items.map(|(name, ns)| format!("{name} {}", duration(ns))).collect();
    let more = all.split_off(all.len().min(3)).len();
    all.extend((more > 0).then(|| format!("and {more} more")));
    if all.is_empty() { String::new() } else { format!(": {}", all.join(", ")) }
}

fn sentence(summary: &Summary, part: Part, ns: u64) -> String {
    let causes = &summary.causes;
    let awaited = || {
        list(
            causes
                .waited_for
                .iter()
                .filter(|waited| waited.part == part && waited.ns >= ns / 100)
                .map(|waited| (waited.name.clone(), waited.ns)),
        )
    };
    let launches = summary.device.kernels.iter().map(|kernel| kernel.row.calls).sum::<u64>();
    let what = match part {
        Part::Kernel => format!("waiting for kernels{}", awaited()),
        Part::Transfer => format!("waiting for transfers{}", awaited()),
        Part::Host => {
            let parts = [
                (causes.before_first_call_ns, "before the first UR call"),
                (causes.host_overlap_ns, "while a device was busy"),
            ];
            let large = parts
                .iter()
                .filter(|part| part.0 >= ns / 5)
                .map(|(ns, when)| format!(", {} of it {when}", duration(*ns)));
            format!("in host code, outside UR{}", large.collect::<String>())
        }
        Part::Startup => "starting the runtime and the driver".into(),
        Part::Build => "building kernels".into(),
        Part::Allocation => "allocating and freeing memory".into(),
        Part::Submission if launches > 0 => {
            format!("submitting work and waiting for it to start, in {}", ur_analysis::count(launches, "launch"))
        }
        Part::Submission => "submitting work and waiting for it to start".into(),
        Part::Tracing => {
            format!("in urscope's own tracing. Of that, {} is an estimate", duration(causes.tracing_estimated_ns))
        }
        Part::Other if causes.not_running_ns > ns / 2 => format!(
            "elsewhere, {} of it before a rank had started or after it had ended",
            duration(causes.not_running_ns)
        ),
        Part::Other => "in other calls, or in calls that are not shown".into(),
    };
    format!("{:.0}% of the run, {}, was spent {what}.", percent(ns, summary.run_ns), duration(ns))
}

/// What holds a kernel back, by its counters.
fn limit(kernel: &Kernel) -> Option<String> {
    let counters = kernel.counters.as_ref()?;
    let evidence = match counters.limit {
        Limit::Memory if counters.memory_percent() > counters.dram_percent => {
            format!("a cache is at {:.0}% of its peak", counters.memory_percent())
        }
        Limit::Memory => format!(
            "it moves {:.0} GB/s, {:.0}% of the device's peak",
            counters.dram_bytes_per_second as f64 / 1e9,
            counters.dram_percent
        ),
        Limit::PageMigration => "for most of its time it waits for pages of shared memory".into(),
        Limit::Compute => format!("it computes at {:.0}% of the device's peak", counters.compute_percent),
        Limit::TooLittleWork => format!(
            "the multiprocessors have work {:.0}% of the time, and are then {:.0}% full",
            counters.sm_active_percent, counters.occupancy_percent
        ),
        Limit::Latency => format!(
            "the device is full, yet memory is at {:.0}% of its peak and compute at {:.0}%",
            counters.memory_percent(),
            counters.compute_percent
        ),
    };
    Some(format!("{} is limited by {}: {evidence}.", kernel.row.name, counters.limit.name()))
}

pub fn sentences(summary: &Summary) -> Vec<String> {
    let mut parts = summary.causes.breakdown.clone();
    let own = parts
        .extract_if(.., |share| share.part == Part::Tracing)
        .next()
        .filter(|share| share.ns > summary.run_ns / 100 * OWN);
    parts.sort_by_key(|share| std::cmp::Reverse(share.ns));
    let large = parts.iter().take(3).filter(|share| share.ns > 0 && share.ns >= summary.run_ns / 100 * LARGE);
    let mut all: Vec<_> =
        summary.device.kernels.iter().take(3).filter(|kernel| kernel.row.percent >= 5.0).filter_map(limit).collect();
    if !summary.disturbed_by.is_empty() {
        let flags = summary.disturbed_by.join(" and ");
        all.push(format!("With {flags}, each launch takes far longer, so the shares below are not the program's own."));
    }
    for share in large.chain(&own) {
        all.push(sentence(summary, share.part, share.ns));
        let host = summary.causes.host.iter().filter(|_| share.part == Part::Host);
        all.extend(host.flat_map(super::host::sentences));
    }
    all.extend(summary.causes.host.as_ref().and_then(super::host::shortfall));
    if summary.causes.breakdown_is_rough {
        all.push("Not all work was timed, so each wait is put down to the kind of work before it.".into());
    }
    if summary.causes.ranks.len() > 1 {
        all.push(format!("These are means over {} ranks.", summary.causes.ranks.len()));
    }
    all
}

/// Such as `solve.cpp:9 (60%), solve.cpp:14 (25%), halo.cpp:3 (5%) and 4 more lines`.
fn lines(all: &[Line]) -> String {
    let (named, rest) = all.split_at(all.iter().take(3).filter(|line| line.percent >= 1.0).count().max(1));
    let named = named.iter().map(|line| format!("{} ({:.0}%)", line.source.file_and_line(), line.percent));
    let more = (!rest.is_empty()).then(|| format!(" and {}", ur_analysis::count(rest.len() as u64, "more line")));
    Vec::from_iter(named).join(", ") + &more.unwrap_or_default()
}

/// What is slow and where, and what to do.
pub fn advice(advice: &Advice) -> (String, String) {
    let (what, remedy) = advice.message.rsplit_once(". ").unwrap_or((&advice.message, ""));
    let place = match (&advice.source, advice.call) {
        (Some(_), _) if advice.lines.first().is_some_and(|line| line.percent < NEARLY_ALL) => {
            format!(", at {}", lines(&advice.lines))
        }
        (Some(source), _) => format!(", at {source}"),
        (None, Some(call)) => format!(", from call #{call} (--stacks gives the line)"),
        (None, None) => String::new(),
    };
    (format!("{}: {what}{place}.", advice.rule), format!("{remedy}."))
}
