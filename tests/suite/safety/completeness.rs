//! "Complete" needs evidence.

use super::*;
use std::fs;

#[track_caller]
fn assert_every_reader_says(lab: &Lab, gap: &str) {
    assert_eq!(lab.report()["completeness"]["complete"], false);
    for reader in ["report rec", "print rec", "check rec", "diff rec rec", "export rec -o t.json"] {
        let ran = lab.urscope(reader).ran();
        assert!(ran.out.contains(gap) || ran.err.contains(gap), "{reader} lacks {gap:?}: {}", ran.err);
    }
}

#[test]
fn a_lost_folder_or_file_is_a_gap() {
    for (lost, gap) in [
        ("PROCESS", "the folder of this process is missing"),
        ("PROCESS/status", "status: it is missing"),
        ("notes", "notes: it is missing"),
    ] {
        for has_command in [true, false] {
            let lab = Lab::latest();
            let mut command = if has_command { lab.record("", "sh") } else { lab.preloaded("sh") };
            command.env("URSCOPE_SINK", "record").env("URSCOPE_OUTPUT", "rec");
            command.args(["-c", "$0; $0"]).arg(lab.direct("direct.cpp")).ok();
            assert_eq!(lab.report()["completeness"]["complete"], true);
            let process = lab.list("rec").into_iter().find(|name| name.ends_with(".process")).unwrap();
            let path = lab.path("rec").join(lost.replace("PROCESS", &process));
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
            assert_every_reader_says(&lab, gap);
        }
    }
}

#[test]
fn a_launch_with_no_record_is_a_gap() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("stuck.cpp")).arg("killed").exits(137);
    assert_every_reader_says(&lab, "the device's time is missing for");
}

#[test]
fn sycl_is_recorded_past_a_stale_dispatcher_or_is_a_gap() {
    for lab in entrances().map(Lab::new) {
        let record =
            |dispatcher| lab.record("--sycl", lab.sycl("tour.cpp")).env("XPTI_FRAMEWORK_DISPATCHER", dispatcher).ok();
        record("/gone/libxptifw.so");
        assert!(!of_kind(&lab.events("rec"), "node").is_empty());
        assert_eq!(lab.report()["completeness"]["complete"], true);
        record("libm.so.6");
        assert_every_reader_says(&lab, "--sycl recorded nothing");
    }
}
