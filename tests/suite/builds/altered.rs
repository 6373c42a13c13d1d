//! Intel's real runtime, with one byte changed so that urscope does not know it.

use crate::devices::Traced;
use crate::releases::tour_agrees_with_the_log;
use crate::support::*;
use std::{env, fs, os::unix::fs::symlink, path::Path, path::PathBuf, process::Command};
use ur_abi::SHARED_LOADER;

/// Copies one of the runtime's libraries to `prefix/lib`, and links the others there.
pub fn altered_copy(lab: &Lab, prefix: &str, library: &str) -> PathBuf {
    let (lib, mut bytes) = (lab.path(prefix).join("lib"), fs::read(lab.runtime.lib().join(library)).unwrap());
    let message = regex::bytes::Regex::new("failed to load adapter").unwrap().find(&bytes).unwrap().start();
    bytes[message] = b'F';
    fs::create_dir_all(&lib).unwrap();
    fs::write(lib.join(library), bytes).unwrap();
    for other in
        fs::read_dir(lab.runtime.lib()).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != library)
    {
        symlink(other.path(), lib.join(other.file_name())).unwrap();
    }
    lib.join(library)
}

/// The library that has the loader of this runtime's SYCL.
fn altered_sycl(lab: &Lab) -> PathBuf {
    altered_copy(lab, "install", if lab.runtime.release().as_str() < "2026.2" { SHARED_LOADER } else { "libsycl.so.9" })
}

fn record(lab: &Lab, library: &Path, flags: &str, source: &str) -> Command {
    let (mut command, [_, cpu]) = (lab.record(flags, lab.sycl(source)), lab.runtime.library_path().unwrap());
    command.env("LD_LIBRARY_PATH", env::join_paths([library.with_file_name(""), cpu]).unwrap());
    command
}

fn add_headers(lab: &Lab) {
    symlink(lab.runtime.prefix.join("include"), lab.path("install/include")).unwrap();
}

#[test]
fn with_its_header_it_is_traced_in_full() {
    for (lab, entrance) in entrances().map(Lab::new).into_iter().zip(["symbols", "detour"]) {
        let library = altered_sycl(&lab);
        add_headers(&lab);
        // Without that file, the log also has the layer's own calls.
        if lab.runtime.api_header().unwrap().with_file_name("ur_ddi.h").exists() {
            tour_agrees_with_the_log(&lab, record(&lab, &library, "--device off", "tour.cpp"));
        }

        let untraced = lab.command(lab.sycl("devices.cpp")).arg("plain").ok().out;
        assert_eq!(record(&lab, &library, "", "devices.cpp").arg("plain").ok().out, untraced);
        Traced::read(&lab, "events").check_plain_work();
        let report = lab.report();
        assert!(report["processes"][0]["release"].as_str().unwrap().starts_with("build-"));
        assert_eq!(report["processes"][0]["entrance"], entrance);
        assert_eq!(report["completeness"]["complete"], true);
        assert_has(&lab.urscope("check rec").ok().out, "0 errors");
        fs::rename(lab.path("rec"), lab.path("imported")).unwrap();
        lab.record("", lab.sycl("devices.cpp")).arg("plain").ok();
        assert_has(&lab.urscope("diff imported rec").ok().out, "The runs are equal");
    }
}

#[test]
fn with_none_it_has_the_same_calls() {
    for lab in entrances().map(Lab::new) {
        let library = altered_sycl(&lab);
        // Or its header would be found by way of the other libraries.
        for link in fs::read_dir(library.with_file_name("")).unwrap().map(|entry| entry.unwrap().path()) {
            if let Ok(file) = fs::read_link(&link).map(|target| Some(target).filter(|target| target.is_file())) {
                fs::remove_file(&link).unwrap();
                file.inspect(|target| {
                    fs::hard_link(target, &link).or_else(|_| fs::copy(target, &link).map(drop)).unwrap()
                });
            }
        }
        let mut command = record(&lab, &library, "", "tour.cpp");
        assert_has(&command.ok().err, "arguments are not recorded");
        let outline = || {
            let calls = lab.calls().into_iter().filter(|call| !call["name"].as_str().unwrap().starts_with("urLoader"));
            calls
                .map(|call| format!("{} {}", call["name"], call["result"]))
                .filter(|line| !line.contains("urEvent"))
                .collect::<Vec<_>>()
        };
        let bare = outline();
        lab.record("--device off", lab.sycl("tour.cpp")).ok();
        assert_eq!(bare, outline());
    }
}

#[test]
fn a_built_in_loader_that_is_stripped_is_overheard() {
    let lab = Lab::latest();
    let library = altered_sycl(&lab);
    lab.command("strip").arg(&library).ok();
    for has_header in [false, true] {
        has_header.then(|| add_headers(&lab));
        assert_has(
            &record(&lab, &library, "", "tour.cpp").ok().err,
            "has no symbol table, so calls are recorded through",
        );
        let calls = lab.calls();
        let launch = named(&calls, "urEnqueueKernelLaunchWithArgsExp")[0];
        assert_eq!(launch["kernel"] == "axpy" && launch["args"]["workDim"] == 1, has_header, "{launch}");
    }
}
