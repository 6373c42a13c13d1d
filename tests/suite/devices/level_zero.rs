//! Intel's real Level Zero adapters and PTI, on a stand-in driver.

use super::*;
use std::process::Command;
use xtask::level_zero::{StandIn, pti};

/// How long the stand-in takes for a kernel, or a prefetch.
pub const KERNEL_NS: u64 = 200_000;

/// Records `devices.cpp` through this version of the adapter.
pub fn record(lab: &Lab, flags: &str, adapter: u8, pti_version: &str) -> Option<Command> {
    on_stand_in(lab, lab.record(flags, lab.sycl("devices.cpp")), adapter, pti_version)
}

pub fn on_stand_in(lab: &Lab, mut command: Command, adapter: u8, pti_version: &str) -> Option<Command> {
    let stand_in = needs(StandIn::install())?;
    stand_in.select(&mut command, &lab.runtime, adapter).unwrap();
    command.env("URSCOPE_PTI", pti(pti_version).unwrap());
    eprintln!("adapter v{adapter}, PTI {pti_version}");
    Some(command)
}

fn check_lengths(traced: &Traced) {
    let mut lengths: Vec<_> = traced.spans.iter().filter(|span| span["type"] == "kernel").map(duration).collect();
    lengths.sort();
    assert!((KERNEL_NS..KERNEL_NS + KERNEL_NS / 50).contains(&lengths[0]), "{lengths:?}");
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn pti_ties_each_node_of_each_replay() {
    for (release, adapter, version) in
        [("2026.2", 1, "1.2.0"), ("2026.2", 2, "1.2.0"), ("2025.3", 1, "0.17.0"), ("2025.3", 2, "0.17.0")]
    {
        let lab = Lab::new(release);
        let Some(mut command) = record(&lab, "", adapter, version) else { return };
        let ran = command.ok();
        // The stand-in runs no kernel.
        assert_eq!((ran.out.as_str(), ran.err.as_str()), ("0 16843009\n", ""));
        let traced = Traced::read(&lab, "pti");
        assert_eq!(traced.report["api"][0]["backend"], "level_zero");
        traced.check_plain_work();
        traced.check_nodes();
        check_lengths(&traced);
    }
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn an_old_pti_gives_way_to_events() {
    let lab = Lab::new("2025.3");
    let Some(mut command) = record(&lab, "", 1, "0.12.3") else { return };
    assert_has(&command.ok().err, "is too old");
    Traced::read(&lab, "events").check_plain_work();
}

#[test]
#[ignore = "needs Chromium and Perfetto: cargo xtask test --all"]
fn driver_calls_nest_under_their_ur_call() {
    let lab = Lab::latest();
    let Some(mut command) = record(&lab, "--driver", 2, "1.2.0") else { return };
    command.ok();
    let traced = Traced::read(&lab, "pti");
    traced.check_driver("zeCommandListAppendLaunchKernel");
    assert!(
        named(&traced.driver, "zeMemAllocDevice")
            .iter()
            .any(|call| traced.call(&call["call"])["name"] == "urUSMDeviceAlloc")
    );
    lab.urscope("export rec -o trace.json").ok();
    let query = "select count(*) from slice s join slice parent on parent.id = s.parent_id
        where s.name = 'zeCommandListAppendLaunchKernel' and parent.name glob 'urEnqueueKernel*'";
    let Some(answers) = lab.perfetto("trace.json", &[query, "select count(*) from slice where category = 'driver'"])
    else {
        return;
    };
    assert_eq!(json!(answers), json!([[[21]], [[traced.driver.len()]]]));
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn without_pti_events_take_over() {
    for adapter in [1, 2] {
        let lab = Lab::latest();
        let Some(mut command) = record(&lab, "", adapter, "1.2.0") else { return };
        let said = command.env("URSCOPE_PTI", lab.path("libpti_view.so.1")).ok().err;
        assert_has(&said, "device times on level_zero come from UR events, and not from PTI: ");
        assert_eq!(said.lines().count(), 1);
        let traced = Traced::read(&lab, "events");
        assert_has(traced.report["completeness"]["messages"][0].as_str().unwrap(), "not from PTI");
        traced.check_plain_work();
        check_lengths(&traced);
        assert!(traced.check_whole_graphs().iter().all(|graph| duration(graph) >= 3 * KERNEL_NS));
    }
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn another_profiler_is_left_its_library_unless_forced() {
    let lab = Lab::latest();
    lab.command("gcc").args(["-shared", "-xc", "/dev/null", "-o", "libkineto.so"]).ok();
    for (flags, source) in [("", "events"), ("--device pti", "pti"), ("--graphs whole", "events")] {
        let Some(mut command) = record(&lab, flags, 2, "1.2.0") else { return };
        let said = command.env("LD_PRELOAD", lab.path("libkineto.so")).ok().err;
        assert_eq!(said.contains("libkineto.so may need it"), flags.is_empty(), "{said}");
        Traced::read(&lab, source).check_plain_work();
    }
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn launches_are_still_batched() {
    let lab = Lab::latest();
    let submissions = |command| {
        let mut command = on_stand_in(&lab, command, 1, "1.2.0")?;
        command.arg("batch").env("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "0").env("STAND_IN_COUNTS", "1");
        // Otherwise it makes no batch for a device that keeps up, as the stand-in always does.
        command.env("UR_L0_BATCH_SIZE", "8");
        Some(command.ok().out.matches("submission").count())
    };
    let program = lab.sycl("launches.cpp");
    let Some(untraced) = submissions(lab.command(&program)) else { return };
    let traced = submissions(lab.record("--device events", &program)).unwrap();
    eprintln!("500 launches took {untraced} submissions untraced, and {traced} traced");
    // A batch that stays open for 40 ms, as on a busy machine, is closed early.
    assert!(untraced < 100 && traced < 2 * untraced);
    assert_eq!(named(&lab.events("rec"), "plain").len(), 500);
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn the_devices_clock_may_wrap() {
    for adapter in [1, 2] {
        let lab = Lab::latest();
        let command = lab.record("--device events", lab.sycl("launches.cpp"));
        let Some(mut command) = on_stand_in(&lab, command, adapter, "1.2.0") else { return };
        // A lap takes 2.1 s.
        let count: usize = command.arg("long").env("STAND_IN_CLOCK_BITS", "31").ok().out.trim().parse().unwrap();
        let events = lab.events("rec --only plain --only urQueueFinish");
        let (spans, waits) = (of_kind(&events, "device"), named(&events, "urQueueFinish"));
        assert_eq!(spans.len(), count);
        for (round, wait) in spans.chunks(50).zip(waits) {
            for span in round {
                assert!(span["suspect"].is_null() && duration(span) >= KERNEL_NS, "{span}");
                assert!(number(&span["call"]) < number(&wait["id"]), "{span} is too early for {wait}");
                assert!(number(&span["end_ns"]) < number(&wait["end_ns"]) + 50_000_000, "{span} ends after {wait}");
            }
        }
    }
}
