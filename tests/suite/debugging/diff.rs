//! `urscope diff`.

use crate::support::*;
use std::fs;
use xtask::tools;

/// Moves the lab's latest recording to where others can be compared with it.
fn keep(lab: &Lab, name: &str) -> String {
    fs::rename(lab.path("rec"), lab.path(name)).unwrap();
    lab.path(name).display().to_string()
}

#[test]
fn one_program_is_equal_on_every_release_and_a_changed_scalar_is_found() {
    let latest = Lab::latest();
    latest.record("", latest.sycl("tour.cpp")).ok();
    let base = keep(&latest, "base");
    for lab in releases().map(Lab::new) {
        lab.record("", lab.sycl("tour.cpp")).ok();
        assert_has(&lab.urscope(&format!("diff {base} rec")).ok().out, "The runs are equal");
        lab.record("", lab.sycl("tour.cpp")).arg("1.5").ok();
        let text = lab.urscope(&format!("diff {base} rec")).exits(1).out;
        assert_has(&text, "arg2 of axpy: <0000803f>");
        assert_has(&text, "became <0000c03f>");
        assert_has(&text, "1 step in all differs");
    }
}

#[test]
fn a_lost_order_is_found() {
    for lab in entrances().map(Lab::new) {
        let program = lab.sycl("order.cpp");
        for how in ["nothing", "event", "wait", "in-order", "urgent", "quick-task", "slow-task"] {
            lab.record("", &program).arg(how).ok();
            keep(&lab, how);
            lab.record("", &program).arg(how).ok();
            assert_has(&lab.urscope(&format!("diff {how} rec")).ok().out, "The runs are equal");
        }
        assert_has(&lab.urscope("diff quick-task slow-task").ok().out, "came from another thread");
        for (runs, cause) in [
            ("event nothing", "urEnqueueUSMMemcpy: it no longer comes after step 5 (plain)"),
            ("nothing event", "urEnqueueUSMMemcpy: it now comes after step 5 (plain)"),
            ("wait nothing", "the host no longer waits for step 5 (plain) before it"),
            ("in-order nothing", "OUT_OF_ORDER"),
            ("event urgent", "PRIORITY_HIGH"),
        ] {
            assert_has(&lab.urscope(&format!("diff {runs}")).exits(1).out, cause);
        }
    }
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn threads_and_back_ends_do_not_matter() {
    let lab = Lab::latest();
    let program = lab.sycl("devices.cpp");
    lab.record("", &program).arg("plain").ok();
    keep(&lab, "cpu");
    lab.record("", &program).ok();
    assert_has(&lab.urscope("diff cpu rec").exits(1).out, "first differs at step");
    let Some(mut command) = crate::devices::level_zero::record(&lab, "--device off", 2, "1.2.0") else { return };
    command.arg("plain").ok();
    assert_has(&lab.urscope("diff cpu rec").ok().out, "The runs are equal");
}

/// Its kernels take structs that hold pointers and padding, and it polls from other threads.
#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn dpnp_is_equal_to_itself_and_a_changed_number_is_found() {
    let lab = Lab::with(tools::dpnp().unwrap());
    lab.record_python("", "arrays.py").ok();
    keep(&lab, "base");
    lab.record_python("", "arrays.py").ok();
    assert_has(&lab.urscope("diff base rec").ok().out, "The runs are equal");
    lab.record_python("", "arrays.py").arg("0.25").ok();
    assert_has(&lab.urscope("diff base rec").exits(1).out, "float 0.25");

    lab.record_python("", "relaxation.py").ok();
    keep(&lab, "solved");
    lab.record_python("", "relaxation.py").ok();
    assert_has(&lab.urscope("diff solved rec").ok().out, "The runs are equal");
    // The indexer of a strided power starts with an int, and then has a long.
    let recording = ur_trace::Recording::open(&lab.path("rec")).unwrap();
    let mut kernels =
        recording.processes.iter().flat_map(|process| process.objects.values().flatten()).map(|noted| &noted.object);
    let power = kernels.find(|kernel| kernel.name.as_ref().is_some_and(|name| name.contains("pow_strided"))).unwrap();
    assert!(
        power.padding.iter().any(|padding| padding.argument == 3 && padding.gaps[0] == (4..8)),
        "{:?}",
        power.padding
    );
}

#[test]
fn timing_ranks_what_got_slower_and_can_fail() {
    let lab = Lab::latest();
    let program = lab.sycl("mistakes.cpp");
    lab.record("", &program).arg("none").ok();
    keep(&lab, "base");
    lab.record("", &program).arg("tiny-copies").ok();
    let timing = |more| lab.urscope(&format!("diff --timing --only urEnqueueUSMMemcpy {more}"));
    assert_has(&timing("base rec").ok().out, "urEnqueueUSMMemcpy");
    assert_has(&timing("base rec --threshold 10% --min-time 1ns").exits(1).out, "too slow");
    timing("rec base --threshold 10% --min-time 1ns").ok();
    timing("base rec --threshold 10 --min-time 100s").ok();
    assert_has(&timing("base rec --threshold 0.1").exits(2).err, "write 0.1% or 10%");
}

#[test]
fn a_bad_folder_for_scratch_files_is_named() {
    let lab = Lab::latest();
    lab.unpack("format-1");
    let said = lab.urscope("diff rec rec").env("TMPDIR", "/gone").exits(2).err;
    assert_has(&said, "cannot write a scratch file in /gone, the folder that TMPDIR chooses");
}
