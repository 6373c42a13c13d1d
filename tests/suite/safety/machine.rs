//! The machine refuses what the layer needs. The program runs on, and the trace counts what it lost.

use super::*;
use crate::every_function::{caller, stand_in};
use std::{fs, path::Path};

/// Runs a script in a mount namespace of its own, with the command as `$0` and the program as `$1`.
fn with_mounts(lab: &Lab, program: &Path, script: &str) -> Option<Ran> {
    let unshare = || {
        let mut command = lab.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec"]);
        command
    };
    if !unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
        skip("it needs `unshare`, and user namespaces");
        return None;
    }
    Some(unshare().args([script, URSCOPE]).arg(program).ok())
}

/// What was recorded and what was lost add up to a whole run.
fn check_losses(lab: &Lab, program: &Path, ran: &Ran, cause: &str) {
    assert_eq!((ran.out.as_str(), ran.err.matches("Calls are lost").count()), ("counted\n", 1), "{}", ran.err);
    assert_has(&ran.err, cause);
    let lossy = lab.report();
    assert_has(lossy["completeness"]["gaps"][0].as_str().unwrap(), cause);
    assert!(number(&lossy["completeness"]["lost_calls"]) > 0);
    assert!(marks(&lab.calls()).is_sorted_by(|a, b| a < b));
    lab.record("", program).args(["count", "300000"]).ok();
    assert_eq!(number(&lossy["calls"]) + number(&lossy["completeness"]["lost_calls"]), number(&lab.report()["calls"]));
}

#[test]
fn a_full_disk() {
    for (lab, program) in ordeals() {
        let script = "mkdir disk; mount -t tmpfs -o size=600k none disk; $0 record -o disk/rec -- $1 count 300000; cp -r disk/rec rec";
        let Some(ran) = with_mounts(&lab, &program, script) else { return };
        check_losses(&lab, &program, &ran, "No space left on device");
    }
}

#[test]
#[ignore = "is slow: cargo xtask test --all"]
fn a_limit_on_the_size_of_files() {
    for (lab, program) in ordeals() {
        // In blocks of 512 bytes. The smallest extent fits under the first limit, and not under the second.
        let limited = |blocks| {
            lab.record("", "sh").args(["-c", &format!("ulimit -f {blocks}; exec $0 count 300000")]).arg(&program).ok()
        };
        assert_eq!(limited(64).out, "counted\n");
        assert_marks(&lab.calls(), 300_000);
        check_losses(&lab, &program, &limited(16), "File too large");
    }
}

#[test]
fn a_read_only_folder() {
    for (lab, program) in ordeals() {
        let script = "mkdir disk; mount -t tmpfs -o ro none disk; cd disk; $0 record -- true || echo status $?
            LD_PRELOAD=$($0 layer-path) UR_ENABLE_LAYERS=UR_LAYER_URSCOPE $1 count 10";
        let Some(ran) = with_mounts(&lab, &program, script) else { return };
        assert_eq!(
            (ran.out.as_str(), ran.err.matches("Read-only file system").count()),
            ("status 2\ncounted\n", 2),
            "{}",
            ran.err
        );
        assert_eq!(ran.err.lines().count(), 2);
    }
}

#[test]
fn a_deleted_folder() {
    for (lab, program) in ordeals() {
        let child = started(lab.record("", &program).arg("pause"));
        fs::remove_dir_all(lab.path("rec")).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!(ran.code, Some(0));
        assert_has(&ran.err, "No such file or directory (os error 2). Calls are lost");
        assert!(!ran.err.contains("made no UR call"), "{}", ran.err);
    }
}

#[test]
fn a_noexec_cache_and_no_cycle_counter() {
    for (lab, program) in ordeals() {
        let script = "mkdir cache run; mount -t tmpfs -o noexec none cache; export XDG_CACHE_HOME=$PWD/cache XDG_RUNTIME_DIR=$PWD/run
            echo hpet >sources; mount --bind sources /sys/devices/system/clocksource/clocksource0/available_clocksource
            $0 doctor | grep -E '^(Layer|Clock)'; $0 record -o rec -- $1 end _exit || true";
        let Some(ran) = with_mounts(&lab, &program, script) else { return };
        assert_has(&ran.out, "/run/urscope-0/");
        assert_has(&ran.out, "CLOCK_MONOTONIC_RAW");
        let calls = lab.calls();
        assert_marks(&calls, 5000);
        // The program blocks for 400 ms before it ends.
        assert!(number(&lab.report()["run_ns"]) - number(&calls.last().unwrap()["start_ns"]) > 300_000_000);
    }
}

#[test]
fn errno_is_the_callees_even_when_our_writes_fail() {
    // The real runtime changes `errno` as it likes.
    let lab = Lab::latest();
    stand_in(&lab, &ur_abi::RELEASES.last().unwrap().schema(), "");
    let code = r#"
        #include <errno.h>
        static void swap(void) { if (errno != EDOM) abort(); errno = ERANGE; }
        int main() {
            hook = swap;
            for (long count = 0; count < 200000; count++) {
                ur_queue_handle_t queue = (void *)count;
                errno = EDOM;
                if (count % 1000) urQueueFinish(queue); else urQueueCreate(0, 0, 0, &queue);
                if (errno != ERANGE) abort();
            }
        }"#;
    let program = caller(&lab, code);
    for limit in ["unlimited", "16"] {
        let said = lab.record("", "sh").args(["-c", &format!("ulimit -f {limit}; exec $0")]).arg(&program).ok().err;
        assert_eq!(said.contains("File too large"), limit == "16");
    }
}
