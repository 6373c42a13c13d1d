//! How the layer is switched on, and what it does beside other layers and adapters.

use crate::support::*;
use std::{collections::HashSet, fs};

#[test]
fn the_variable_alone_leaves_a_chrome_trace() {
    for release in entrances() {
        let lab = Lab::new(release);
        let tour = lab.sycl("tour.cpp");
        assert!(!lab.preloaded(&tour).ok().err.contains("urscope"));
        let [trace] = &lab.list("")[..] else { panic!("{:?}", lab.list("")) };
        assert!(trace.starts_with("urscope-") && trace.ends_with(".json"));
        let trace = lab.json(trace);
        let slices: Vec<_> =
            items(&trace["traceEvents"]).iter().filter(|event| event["cat"] == "ur.call").cloned().collect();
        lab.record("", &tour).ok();
        assert_eq!(names(&slices), names(&lab.calls()));
    }
}

#[test]
fn without_the_variable_nothing_is_written() {
    for release in entrances() {
        let lab = Lab::new(release);
        let tour = lab.sycl("tour.cpp");
        assert_eq!(lab.command(&tour).env("LD_PRELOAD", LAYER).ok().err, lab.command(&tour).ok().err);
        assert_eq!(lab.list(""), [""; 0]);
    }
}

#[test]
fn outputs_are_named_as_asked_and_never_overwritten() {
    let lab = Lab::latest();
    let program = lab.direct("direct.cpp");
    let run =
        |sink: &str, output: &str| lab.preloaded(&program).env("URSCOPE_SINK", sink).env("URSCOPE_OUTPUT", output).ok();
    run("", "out/a.json");
    let first = fs::read(lab.path("out/a.json")).unwrap();
    run("Chrome", "out/a.json");
    assert_eq!((fs::read(lab.path("out/a.json")).unwrap(), lab.list("out").len()), (first, 2));
    run("chrome", "folder/");
    assert!(lab.list("folder")[0].starts_with("urscope-"));
    run("record", "rec/");
    assert_eq!(named(&lab.calls(), "urQueueCreate").len(), 50);
    run(" record, chrome ", "both/t.json");
    assert_eq!(lab.list("both"), ["t.json", "t.json.rec"]);
    assert_has(&run("chroem", "b.json").err, "URSCOPE_SINK is ignored: \"chroem\" is not one of");
    assert!(lab.path("b.json").exists());
}

#[test]
fn other_layers_work_with_either_separator() {
    for release in releases() {
        let lab = Lab::new(release);
        for list in [
            "UR_LAYER_URSCOPE,UR_LAYER_PARAMETER_VALIDATION",
            "UR_LAYER_LEAK_CHECKING; ur_layer_urscope; UR_LAYER_PARAMETER_VALIDATION",
        ] {
            let mut command = lab.preloaded(lab.direct("direct.cpp"));
            command.env("UR_ENABLE_LAYERS", list).env("URSCOPE_SINK", "record").env("URSCOPE_OUTPUT", "rec");
            assert_eq!(command.ok().out, "1\n", "validation is off with {list}");
            assert_eq!(named(&lab.calls(), "urQueueCreate").len(), 50);
            fs::remove_dir_all(lab.path("rec")).unwrap();
        }
    }
}

#[test]
fn layers_run_once_when_posing() {
    let lab = Lab::latest();
    let logged = |mut command: std::process::Command, layers: &str| {
        let log = command.env("UR_ENABLE_LAYERS", layers).env("UR_LOG_TRACING", "level:info;output:stdout").ok().out;
        log.matches("<--- urEnqueueKernelLaunch").count()
    };
    let tour = lab.sycl("tour.cpp");
    assert_eq!(logged(lab.command(&tour), "UR_LAYER_TRACING"), 2);
    assert_eq!(logged(lab.preloaded(&tour), "UR_LAYER_TRACING;UR_LAYER_URSCOPE"), 2);
}

#[test]
#[ignore = "needs release 2025.3: cargo xtask test --all"]
fn the_users_choice_of_adapters_holds() {
    for release in entrances() {
        let lab = Lab::new(release);
        let tour = lab.sycl("tour.cpp");
        // With only Level Zero there is no CPU device, traced or not.
        let level_zero = lab.runtime.lib().join("libur_adapter_level_zero.so.0");
        let untraced = lab.command(&tour).env("UR_ADAPTERS_FORCE_LOAD", &level_zero).ran();
        let traced = lab.record("", &tour).env("UR_ADAPTERS_FORCE_LOAD", &level_zero).exits(134);
        assert_has(&untraced.err, "No device of requested type");
        assert_has(&traced.err, "No device of requested type");
        assert!(names(&lab.calls()).contains(&"urAdapterGet"));

        lab.record("", &tour).env("UR_ENABLE_LOADER_INTERCEPT", "1").ok();
        assert_eq!(named(&lab.calls(), "urEnqueueUSMMemcpy").len(), 2);
    }
    let lab = Lab::new("2025.3");
    let opencl = lab.runtime.lib().join("libur_adapter_opencl.so.0");
    lab.record("", lab.sycl("tour.cpp")).env("UR_ADAPTERS_FORCE_LOAD", opencl).ok();
    assert_eq!(named(&lab.calls(), "urEnqueueUSMMemcpy").len(), 2);
}

#[test]
fn direct_clients_can_enable_it_themselves() {
    for release in releases() {
        let lab = Lab::new(release);
        let mut command = lab.command(lab.direct("direct.cpp"));
        command
            .arg("UR_LAYER_URSCOPE")
            .env("LD_PRELOAD", LAYER)
            .env("URSCOPE_SINK", "record")
            .env("URSCOPE_OUTPUT", "rec");
        assert_eq!(command.ok().err, "");
        let calls = lab.calls();
        assert_eq!((names(&calls)[0], *names(&calls).last().unwrap()), ("urLoaderInit", "urLoaderConfigRelease"));
        let selected = named(&calls, "urDeviceGetSelected")[0];
        let inside =
            |call: &&serde_json::Value| call["depth"] == 1 && number(&call["end_ns"]) <= number(&selected["end_ns"]);
        assert!(named(&calls, "urDeviceGet").iter().any(inside));
    }
}

#[test]
fn a_reused_address_is_a_new_object() {
    let lab = Lab::latest();
    lab.record("", lab.direct("direct.cpp")).ok();
    let calls = lab.calls();
    for (function, parameter, kind) in [("urQueueRelease", "hQueue", "queue"), ("urMemRelease", "hMem", "mem")] {
        let addresses: HashSet<_> = named(&calls, function).iter().map(|call| &call["args"][parameter]).collect();
        assert!(addresses.len() < 50, "no address was reused");
        // The names do not depend on what the reader leaves out.
        let printed = lab.urscope(&format!("print rec --only {function}")).ok().out;
        assert_eq!(printed.lines().count(), 50);
        printed.lines().zip(1..).for_each(|(line, number)| assert_has(line, &format!("({parameter}={kind}#{number})")));
    }
}

const SANITIZERS: [&str; 3] = ["ASAN", "MSAN", "TSAN"];

/// The size of each allocation in `rec`, and whether it was freed.
fn allocations(lab: &Lab) -> Vec<(u64, bool)> {
    let calls = lab.calls();
    let is_freed = |address| named(&calls, "urUSMFree").iter().any(|free| &free["args"]["pMem"] == address);
    let allocations = named(&calls, "urUSMDeviceAlloc");
    allocations.iter().map(|call| (number(&call["args"]["size"]), is_freed(&call["args"]["ppMem"]))).collect()
}

#[test]
fn a_sanitizers_own_calls_do_not_pass_for_the_programs() {
    for (release, entrance) in entrances().into_iter().zip(["symbols", "stream"]) {
        let lab = Lab::new(release);
        let program = lab.sycl("sanitized.cpp");
        // The oldest release has only the first.
        for sanitizer in &SANITIZERS[..if release == "2025.0" { 1 } else { 3 }] {
            let mut command = lab.record("", &program);
            command.env("UR_ENABLE_LAYERS", format!("UR_LAYER_{sanitizer}"));
            let ran = command.env("UR_LOG_SANITIZER", "level:debug;output:stderr").ok();
            assert_eq!((ran.out.as_str(), allocations(&lab)), ("5\n", vec![(4099, true)]), "with {sanitizer}");
            // The sanitizer saw the allocation too.
            assert_has(&ran.err, "==== urUSMDeviceAlloc");
            assert_eq!(lab.report()["processes"][0]["entrance"], entrance);
            assert_eq!(ran.err.contains("gives no device times"), entrance == "stream", "{}", ran.err);
            lab.urscope("check rec").ok();
        }
    }
}

#[test]
fn the_recording_says_when_the_build_switches_a_sanitizer_on() {
    let lab = Lab::latest();
    let (program, warning) = (lab.sycl("sanitized.cpp"), "are the sanitizer's, and not the program's own");
    for sanitizer in SANITIZERS {
        assert_has(&lab.record("", &program).arg(sanitizer.to_lowercase()).ok().err, warning);
        let report = lab.report();
        assert_has(&report["completeness"].to_string(), warning);
        assert_eq!(report["processes"][0]["entrance"], "below_sanitizer");
        assert_eq!(report["completeness"]["complete"], false);
        assert_has(&lab.urscope("check rec").ok().out, "USM is not checked");

        // What the warning advises.
        let mut advised = lab.record("", &program);
        advised.arg(sanitizer.to_lowercase()).env("UR_ENABLE_LAYERS", format!("UR_LAYER_{sanitizer}"));
        assert!(!advised.ok().err.contains(warning));
        assert_eq!(allocations(&lab), [(4099, true)]);
    }
    assert_eq!(lab.record("", &program).ok().err, "");
}

#[test]
fn the_layers_path_may_have_a_comma() {
    for lab in entrances().map(Lab::new) {
        let tour = lab.sycl("tour.cpp");
        for folder in ["a,b", "a;b"] {
            fs::create_dir(lab.path(folder)).unwrap();
            fs::copy(LAYER, lab.path(folder).join("liburscope.so")).unwrap();
            let mut command = lab.preloaded(&tour);
            command.env("LD_PRELOAD", lab.path(folder).join("liburscope.so")).env("URSCOPE_SYCL", "1");
            let ran = command.env("URSCOPE_SINK", "record").env("URSCOPE_OUTPUT", "rec").ok();
            assert_eq!(ran.err, lab.command(&tour).ok().err);
            let events = lab.events("rec");
            assert!(named(&events, "urEnqueueUSMMemcpy").len() == 2 && !of_kind(&events, "node").is_empty());
            fs::remove_dir_all(lab.path("rec")).unwrap();
        }
        lab.record("", &tour).env("XDG_CACHE_HOME", lab.path("a,b")).ok();
        assert_eq!(named(&lab.calls(), "urEnqueueUSMMemcpy").len(), 2);
    }
}
