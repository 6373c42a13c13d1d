//! Queues and contexts end as they do untraced, and their work is still timed.

use super::{cuda::Gpu, *};
use std::process::Command;

fn check_fills(lab: &Lab, count: u64) {
    let device = &lab.report()["device"];
    assert_eq!(json!([device["transfers"][0]["calls"], device["unmeasured"]]), json!([count, 0]), "{device}");
}

fn check_growth(untraced: &mut Command, traced: &mut Command) {
    let [untraced, traced] =
        [untraced, traced].map(|command| command.arg("queues").ok().out.trim().parse::<i64>().unwrap());
    eprintln!("10,000 queues added {untraced} KiB untraced, and {traced} traced");
    assert!(traced < untraced + 8192);
}

#[test]
fn only_the_last_release_of_a_context_ends_its_timing() {
    for lab in releases().map(Lab::new) {
        assert_eq!(lab.record("", lab.direct("lifetimes.cpp")).arg("context").ok().out, "10\n");
        check_fills(&lab, 10);
    }
}

#[test]
fn short_lived_queues_leave_nothing_behind() {
    for lab in entrances().map(Lab::new) {
        let program = lab.direct("lifetimes.cpp");
        check_growth(&mut lab.command(&program), &mut lab.record("", &program));
        check_fills(&lab, 11_000);
    }
}

#[test]
#[ignore = "takes both cores: cargo xtask test --all"]
fn the_last_replay_has_its_span_on_a_busy_machine() {
    let run = || {
        let lab = Lab::latest();
        for _ in 0..5 {
            lab.record("", lab.sycl("launches.cpp")).arg("replays").ok();
            assert_eq!(of_kind(&lab.events("rec"), "device").len(), 5);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(run)));
}

#[test]
#[ignore = "needs a GPU: cargo xtask test --all"]
fn cuda_queues_end_and_captures_hold_as_they_do_untraced() {
    let Some(gpu) = Gpu::find() else { return };
    let (lab, program) = (&gpu.lab, gpu.lab.direct("lifetimes.cpp"));
    for flags in ["--device events", "--device cupti"] {
        for what in ["context", "queue", "capture"] {
            assert_eq!(gpu.select(lab.record(flags, &program)).arg(what).ok().out, "10\n", "{flags} {what}");
            check_fills(lab, 10);
        }
    }
    check_growth(&mut gpu.select(lab.command(&program)), &mut gpu.select(lab.record("--device events", &program)));
    check_fills(lab, 11_000);
}
