//! No change to a finished recording leaves it "complete".

use super::{damage::files, *};
use std::{fs, path::Path};
use ur_trace::Recording;
use xtask::compile::{GPU_RELEASE, for_spirv};

/// Before any call is decoded. A recording that cannot be opened is not complete either.
fn is_complete(folder: &Path) -> bool {
    Recording::open(folder).is_ok_and(|recording| recording.gaps().is_empty())
}

/// Removes, cuts and changes each file in turn. Returns their names.
fn spoil_each(folder: &Path) -> String {
    let (mut random, all) = (fastrand::Rng::with_seed(26), files(folder));
    assert_eq!(Recording::open(folder).unwrap().gaps(), [""; 0]);
    for file in &all {
        let intact = fs::read(file).unwrap();
        fs::remove_file(file).unwrap();
        assert!(!is_complete(folder), "without {file:?}");
        let line_ends = (1..intact.len()).filter(|&end| intact[end - 1] == b'\n');
        let cuts = [0, intact.len() / 2, intact.len() - 2].into_iter().chain(line_ends.rev().take(3));
        let mut spoilt: Vec<_> = cuts.map(|len| intact[..len].to_vec()).collect();
        for at in [0, intact.len() - 1, random.usize(..intact.len()), random.usize(..intact.len())] {
            let mut changed = intact.clone();
            changed[at] ^= 1 << random.u8(..8);
            spoilt.push(changed);
        }
        let second_line = intact.iter().position(|&byte| byte == b'\n').map_or(1, |end| end + 1);
        spoilt.extend([intact[second_line..].to_vec(), [&intact[..], b"more"].concat()]);
        for (way, bytes) in spoilt.iter().enumerate() {
            fs::write(file, bytes).unwrap();
            assert!(!is_complete(folder), "{file:?}, spoilt in way {way}");
        }
        fs::write(file, intact).unwrap();
    }
    assert!(is_complete(folder));
    format!("{all:?}")
}

#[test]
fn every_file_of_a_recording_counts() {
    let lab = Lab::latest();
    for (flags, part) in [("", "/packed"), ("--ring 4M", ".raw")] {
        lab.record(flags, "sh").args(["-c", "$0; $0"]).arg(lab.direct("direct.cpp")).ok();
        assert_has(&spoil_each(&lab.path("rec")), part);
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn so_do_its_code_and_its_data_and_code_that_could_not_be_written() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_spirv("tests/programs/captured.cpp", "-O2").unwrap());
    lab.record("--data", &program).arg("factor").ok();
    let names = spoil_each(&lab.path("rec"));
    ["/module-", "/steps", "/blocks"].iter().for_each(|part| assert_has(&names, part));

    let module = Recording::open(&lab.path("rec")).unwrap().processes[0].module(1).unwrap();
    lab.record("", "prlimit").arg(format!("--fsize={}", module.len() - 1)).arg(&program).arg("factor").ok();
    assert_has(&lab.report()["completeness"]["gaps"].to_string(), "could not write its device code");
}

#[test]
fn a_copy_that_was_taken_while_the_program_ran_is_not_complete() {
    for (has_command, gap) in [(true, "it has no seal"), (false, "has no exit")] {
        let lab = Lab::latest();
        let program = lab.sycl("ordeals.cpp");
        let mut command = if has_command { lab.record("", &program) } else { lab.preloaded(&program) };
        let child = started(command.envs([("URSCOPE_SINK", "record"), ("URSCOPE_OUTPUT", "rec")]).arg("pause"));
        lab.command("cp").args(["-r", "rec", "copy"]).ok();
        assert_has(&lab.urscope("report rec").ok().out, "The recording is complete so far.");
        assert_has(&lab.urscope("report copy").ok().out, gap);
        assert!(child.wait_with_output().unwrap().status.success());
        assert!(is_complete(&lab.path("rec")) && !is_complete(&lab.path("copy")));
    }
}

#[test]
fn the_files_that_macos_adds_change_nothing() {
    let lab = Lab::latest();
    lab.record("--ring 4M", lab.direct("direct.cpp")).ok();
    let before = lab.calls();
    let folders = ur_trace::recording::process_folders(&lab.path("rec")).unwrap();
    for path in files(&lab.path("rec")).into_iter().chain(folders) {
        fs::write(path.with_file_name(format!("._{}", path.file_name().unwrap().display())), b"\0\x05\x16\x07")
            .unwrap();
    }
    assert!(lab.calls() == before && is_complete(&lab.path("rec")));
}
