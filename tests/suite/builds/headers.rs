//! Finding a header, and refusing one that is not the loader's.

use super::altered::altered_copy;
use crate::support::*;
use std::fs;
use ur_abi::SHARED_LOADER;

#[test]
fn one_that_cannot_be_read_stops_the_command_before_the_program() {
    let lab = Lab::latest();
    fs::write(lab.path("other.h"), "int main();\n").unwrap();
    fs::File::create(lab.path("huge.h")).unwrap().set_len(1 << 40).unwrap();
    let causes = [
        ("missing.h", "missing.h: No such file"),
        ("other.h", "other.h is not UR's ur_api.h: it does not declare urLoaderInit"),
        ("huge.h", "it is larger than 16 MiB"),
        ("/dev/zero", "it is not a file"),
        (".", "has no ur_api.h"),
    ];
    for (header, cause) in causes {
        assert_has(&lab.record(&format!("--ur-header {header}"), "touch").arg("ran").exits(2).err, cause);
        assert_eq!(lab.list(""), ["huge.h", "other.h"]);
    }
}

#[test]
fn it_may_be_named_and_saved_in_any_usual_way() {
    let lab = Lab::latest();
    let (header, loader) = (lab.runtime.api_header().unwrap(), lab.runtime.lib().join(SHARED_LOADER));
    let schema = |typed: &str| lab.urscope("schema").arg(&loader).args(["--ur-header", typed]).ok().out;
    let clean = schema(header.to_str().unwrap());
    let text = fs::read_to_string(&header).unwrap().replace('\n', "\r\n");
    fs::write(lab.path("ur_api.h"), format!("\u{feff}{text}")).unwrap();
    fs::copy(header.with_file_name("ur_ddi.h"), lab.path("ur_ddi.h")).unwrap();
    for typed in [&format!("{}/", lab.runtime.prefix.display()), " ur_api.h ", "./"] {
        assert!(schema(typed) == clean, "{typed:?}");
    }
}

#[test]
fn one_that_does_not_fit_is_refused_with_the_difference() {
    let lab = Lab::latest();
    let text = fs::read_to_string(lab.runtime.api_header().unwrap()).unwrap();
    let loader = altered_copy(&lab, "whole", SHARED_LOADER);
    let stripped = altered_copy(&lab, "stripped", SHARED_LOADER);
    lab.command("strip").arg(&stripped).ok();
    let more = " urQueueFinish(\n    /// [in] first\n    uint32_t flags,\n";
    let changes = [
        (&loader, " urQueueFinish(\n", more, "urQueueFinish takes 1 arguments, and the header has 2"),
        (&stripped, " urQueueFinish(\n", more, "urQueueFinish has (hQueue), and the header has (flags, hQueue)"),
        (
            &loader,
            "size_t patternSize,",
            "uint32_t patternSize,",
            "is `unsigned long`, and the header has `unsigned int`",
        ),
        (&loader, " urQueueFlush(", " urQueueFlash(", "the loader has urQueueFlush, which the header lacks"),
        (&loader, "  bool isUpdatable;", "  size_t more;\n  bool isUpdatable;", "ur_exp_command_buffer_desc_t has ("),
        (
            &loader,
            "UR_QUEUE_INFO_EMPTY =",
            "UR_QUEUE_INFO_FULL =",
            "UR_QUEUE_INFO_EMPTY where the header has UR_QUEUE_INFO_FULL",
        ),
    ];
    for (loader, old, new, cause) in changes {
        fs::write(lab.path("ur_api.h"), text.replace("ur_bool_t isUpdatable", "bool isUpdatable").replace(old, new))
            .unwrap();
        assert_has(&lab.urscope("schema --ur-header ur_api.h").arg(loader).exits(2).err, cause);
    }

    // A known build is still traced.
    fs::write(lab.path("ur_api.h"), text.replace(" urQueueFinish(\n", more)).unwrap();
    let ran = lab.record("--ur-header ur_api.h", lab.sycl("tour.cpp")).ok();
    assert_eq!(ran.err.matches("is traced as UR 2026.2, since").count(), 1, "{}", ran.err);
    assert_eq!(lab.report()["processes"][0]["entrance"], "adapter");
}

#[test]
fn it_is_found_in_a_build_tree() {
    let lab = Lab::latest();
    let loader = altered_copy(&lab, "build", SHARED_LOADER);
    let doctor = || lab.urscope("doctor").arg(&loader).ok().out;
    // The one beside the program's other libraries will do, since the loader's symbols agree with it.
    assert_has(&doctor(), "which is in the install of another of the program's libraries");
    lab.command("strip").arg(&loader).ok();
    assert_has(&doctor(), "none, so calls are recorded without arguments: its ur_api.h was not found");
    let source = format!("unified-runtime_SOURCE_DIR:STATIC={}\n", lab.runtime.prefix.display());
    fs::write(lab.path("build/CMakeCache.txt"), source).unwrap();
    assert_has(&doctor(), "which is that of its build tree, declares the same functions, agrees with its printer");
}

#[test]
fn that_of_another_install_is_not_taken_for_its_signatures_alone() {
    let lab = Lab::latest();
    let sycl = altered_copy(&lab, "own", "libsycl.so.9");
    fs::create_dir_all(lab.path("other/lib")).unwrap();
    std::os::unix::fs::symlink(lab.runtime.prefix.join("include"), lab.path("other/include")).unwrap();
    let schema = || lab.urscope("schema").arg(&sycl).env("LD_LIBRARY_PATH", lab.path("other/lib")).ran();
    assert_has(&schema().err, "its ur_api.h was not found");
    fs::write(lab.path("other/lib/libur_loader.a"), "").unwrap();
    assert_has(&schema().out, r#""release":"build-"#);
}
