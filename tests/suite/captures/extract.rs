//! Reproducers.

use super::*;
use std::fs;

/// Builds the program in a folder with the command in its README.
pub fn built(lab: &Lab, folder: &str) -> PathBuf {
    let readme = fs::read_to_string(lab.path(folder).join("README.md")).unwrap();
    let command = readme.lines().find(|line| line.starts_with("c++ ")).unwrap();
    assert_eq!(lab.command("sh").args(["-c", &format!("{command} -Wall")]).current_dir(lab.path(folder)).ok().err, "");
    lab.path(folder).join("reproducer")
}

fn calls(lab: &Lab, recording: &str) -> Vec<u64> {
    verdicts(lab.urscope("replay").arg(recording)).1.iter().map(|launch| number(&launch["call"])).collect()
}

#[test]
fn every_kind_of_launch_runs_alone_on_every_release() {
    let lab = Lab::latest();
    lab.unpack("capture-1");
    let (calls, kernels) = (calls(&lab, "capture"), KINDS.split(", ").collect::<Vec<_>>());
    for at in if is_full_run() { &[1, 2, 3, 4, 5, 7, 9][..] } else { &[2] } {
        let (call, folder) = (calls[*at], format!("out/{at}"));
        lab.urscope(&format!("extract capture --call #{call} -o {folder}/")).ok();
        let (all, launches) = verdicts(&mut lab.urscope(&format!("replay {folder}")));
        assert_eq!((all, number(&launches[0]["call"])), (all_identical(kernels[*at]), call));
        let program = built(&lab, &folder);
        for other in if *at == 2 { releases().collect() } else { entrances().to_vec() } {
            let said = Lab::new(other).command(&program).ok().out;
            assert!(said.starts_with("Captured on") && said.ends_with("The results match.\n"), "{said}");
            // The first two releases of 2026 have the same functions, and take the same calls.
            assert_has(&said, &format!("with UR {}", if other == "2026.0" { "2026.1.0" } else { other }));
        }
    }
    assert_has(
        &lab.urscope("extract capture --call 1 -o new").exits(2).err,
        &format!("The nearest are #{} three_kinds", calls[0]),
    );
    assert_has(
        &lab.urscope(&format!("extract capture --call {} -o out", calls[0])).exits(2).err,
        "is not an empty folder",
    );
    assert_eq!(lab.list(""), ["capture", "out"]);
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn inputs_that_were_not_stored_are_made_again_and_a_wrong_result_is_named() {
    let lab = captured("", "jacobi");
    lab.urscope(&format!("extract rec --call {} -o late", calls(&lab, "rec")[70])).ok();
    let program = built(&lab, "late");
    assert_has(&lab.command(&program).ok().out, "The results match.");
    let result = lab.list("late/data").into_iter().find(|name| name.ends_with(".out")).unwrap();
    let mut bytes = fs::read(lab.path("late/data").join(&result)).unwrap();
    bytes[4000..4004].copy_from_slice(&7.5_f32.to_le_bytes());
    fs::write(lab.path("late/data").join(&result), bytes).unwrap();
    let said = lab.command(&program).exits(1).out;
    assert!(said.contains("element 1000 is 1.") && said.contains("and was 7.5. 1 of 262144 elements differ"), "{said}");
    // Where the results were not kept, their hash is compared.
    let source = fs::read_to_string(lab.path("late/reproducer.cpp")).unwrap();
    fs::write(lab.path("late/reproducer.cpp"), source.replace(&format!("data/{result}"), "")).unwrap();
    assert_has(&lab.command(built(&lab, "late")).ok().out, "The results match.");
}

#[test]
fn a_reproducer_is_private_and_a_signal_leaves_none_of_it() {
    let lab = Lab::latest();
    lab.unpack("capture-1");
    let extract = format!("extract capture --call {} -o", calls(&lab, "capture")[0]);
    lab.urscope(&format!("{extract} out")).ok();
    assert_eq!(lab.command("find").args(["out", "-perm", "/077"]).ok().out, "");
    // It reads the capture's steps once it has begun the folder, and a pipe in their place holds it there.
    let steps = ur_trace::recording::process_folders(&lab.path("capture")).unwrap()[0].join("steps");
    fs::remove_file(&steps).unwrap();
    lab.command("mkfifo").arg(&steps).ok();
    crate::exports::files::interrupt(&lab, lab.urscope(&format!("{extract} new/folder")));
    assert_eq!(lab.list(""), ["capture", "out"]);
}
