//! What a capture holds, what it takes on disk, and how it ends.

use super::*;
use std::fs;

#[test]
fn a_program_runs_as_it_did_and_its_launches_replay() {
    for lab in entrances().map(Lab::new) {
        let program = lab.sycl("devices.cpp");
        let (untraced, traced) =
            (lab.command(&program).arg("plain").ok(), lab.record("--data", &program).arg("plain").ok());
        assert_eq!((traced.out, traced.err), (untraced.out, untraced.err));
        let launches = lab
            .calls()
            .iter()
            .filter(|call| call["kernel"].is_string() && call["name"].to_string().contains("Enqueue"))
            .count();
        let (all, replayed) = verdicts(&mut lab.urscope("replay rec"));
        assert!(replayed.len() == launches && replayed.iter().all(|launch| launch["verdict"] == "identical"), "{all}");
        assert_has(&lab.urscope("check rec").ok().out, "0 errors");
        // `--force` knows the capture's files as its own.
        lab.record("", &program).arg("plain").ok();
        assert_has(&lab.urscope("replay rec").exits(2).err, "record the program with --data");
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_solver_takes_less_than_three_times_its_input_and_idle_memory_is_not_read() {
    let lab = captured("", "jacobi");
    let size = lab.command("du").args(["-sb", "rec"]).ok().out;
    let size: u64 = size.split_whitespace().next().unwrap().parse().unwrap();
    assert!(size < 3 << 20, "{size}");
    assert_eq!(fs::read_to_string(file_of_process(&lab, "steps")).unwrap().matches(r#""step":"memory""#).count(), 2);
    assert_eq!(verdicts(&mut lab.urscope("replay rec")).0, all_identical(&["relax"; 100].join(", ")));
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn at_its_limit_or_on_a_full_disk_it_stops_and_the_program_goes_on() {
    let lab = Lab::new(GPU_RELEASE);
    let expected = lab.command(for_spirv(SOURCE, "-O2").unwrap()).arg("jacobi").ok().out;
    let mut on_small_disk = lab.command("prlimit");
    let plain = capture(&lab, "--data-results", "jacobi");
    on_small_disk.arg("--fsize=5000000").arg(plain.get_program()).args(plain.get_args());
    for (mut command, why) in [
        (capture(&lab, "--data-results --data-limit 5MiB", "jacobi"), "its limit of 5"),
        (on_small_disk, "could not be written"),
    ] {
        let ran = command.ok();
        assert_eq!(ran.out, expected);
        assert_has(&ran.err, why);
        let (_, launches) = verdicts(&mut lab.urscope("replay rec"));
        let captured = launches.iter().take_while(|launch| launch["verdict"] == "identical").count();
        assert!((1..6).contains(&captured) && launches.len() == 100, "{captured} of {}", launches.len());
        assert!(launches[captured..].iter().all(|launch| launch["verdict"] == "not-run"));
        assert_has(launches[99]["reason"].as_str().unwrap(), why);
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn kernels_and_positions_choose_the_launches() {
    for (flags, chosen) in [
        ("--only ROOT,sc*", "scale, root"),
        ("--data-launches 1,4-9", "shift, wave"),
        ("--skip s*e", "shift, root, wave"),
    ] {
        let lab = captured(flags, "factor");
        assert_eq!(verdicts(&mut lab.urscope("replay rec")).0, all_identical(chosen), "{flags}");
    }
    let lab = Lab::new(GPU_RELEASE);
    assert_has(&capture(&lab, "--only nothing", "factor").ok().err, "chose none of the 4 launches");
    assert_has(&lab.urscope("replay rec").exits(2).err, "no launch to replay");
    assert_has(&capture(&lab, "--data-launches 0", "factor").exits(2).err, "count from 1");
}

#[test]
fn ranges_and_pauses_choose_the_launches() {
    let lab = Lab::latest();
    // It launches `second` in a pause, and then `first` three times in the range `step`.
    for flags in ["--data", "--data --only step"] {
        lab.record(flags, lab.sycl("annotated.cpp")).ok();
        assert_eq!(verdicts(&mut lab.urscope("replay rec")).0, all_identical("first, first, first"), "{flags}");
    }
    assert_has(&lab.record("--data --only worker", lab.sycl("annotated.cpp")).ok().err, "chose none of the 3 launches");
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn it_holds_the_launch_that_crashed() {
    let lab = captured("", "crash");
    let (all, launches) = verdicts(&mut lab.urscope("replay rec"));
    assert_eq!(all, "fine identical, wild different");
    assert_has(launches[1]["reason"].as_str().unwrap(), "SIGSEGV");
}

#[test]
fn damage_to_a_capture_is_named() {
    let lab = Lab::latest();
    lab.record("--data", lab.sycl("devices.cpp")).arg("plain").ok();
    let mut random = fastrand::Rng::with_seed(19);
    for name in ["steps", "blocks"] {
        let (path, whole) = (file_of_process(&lab, name), fs::read(file_of_process(&lab, name)).unwrap());
        let flipped = (0..6).map(|_| {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] ^= 0x11;
            bytes
        });
        let whole_lines = whole[..whole.len() - 1].iter().rposition(|&byte| byte == b'\n').map_or(9, |end| end + 1);
        for damaged in flipped.chain([0, whole.len() / 2, whole_lines].map(|len| whole[..len].to_vec())) {
            fs::write(&path, damaged).unwrap();
            let said = lab.urscope("replay rec").exits(2).err;
            assert!(said.contains("the capture is damaged") && said.contains(name), "{said}");
            lab.urscope("check rec").ok();
        }
        fs::write(path, whole).unwrap();
    }
}
