//! With SYCL's cache on disk warm, UR is given only machine code. That hides nothing.

use crate::support::*;
use std::{collections::BTreeMap, fs, process::Command};
use ur_trace::format::notes::{NoCode, Object};
use ur_trace::{Event, Filter, Recording, Timeline};
use xtask::compile::{GPU_RELEASE, for_spirv, library_for_spirv};

fn cached(lab: &Lab, mut command: Command) -> Command {
    command.env("SYCL_CACHE_PERSISTENT", "1").env("SYCL_CACHE_DIR", lab.path("cache"));
    command
}

/// Each kernel in a recording, with its modules.
fn kernels(lab: &Lab, name: &str) -> BTreeMap<String, (Object, Vec<Vec<u8>>)> {
    let process = &Recording::open(&lab.path(name)).unwrap().processes[0];
    let kernels = process.objects.values().flatten().filter(|noted| noted.object.kind == "kernel");
    let modules = |kernel: &Object| {
        let mut modules: Vec<_> = kernel.code.iter().map(|&number| process.module(number).unwrap()).collect();
        modules.sort();
        modules
    };
    kernels.map(|noted| (noted.name().unwrap().short.clone(), (noted.object.clone(), modules(&noted.object)))).collect()
}

fn is_warm(lab: &Lab, name: &str) -> bool {
    !lab.events(name).iter().any(|event| event["name"] == "urProgramCreateWithIL")
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_warm_run_has_the_code_and_the_constants_of_a_cold_one() {
    for (flag, linked) in [("-fsycl-allow-device-image-dependencies", 2), ("--offload-compress", 1)] {
        let (lab, library) = (Lab::new(GPU_RELEASE), library_for_spirv("tests/programs/cached.cpp", flag).unwrap());
        let host = lab.build("plugin_host.c", &["-ldl"]);
        let record = |name: &str, flags: &str, factor: &str| {
            let out = cached(&lab, lab.record(flags, &host)).arg(&library).arg(factor).ok().out;
            assert!(out.ends_with("\nunloaded\n"), "{out}");
            fs::rename(lab.path("rec"), lab.path(name)).unwrap();
        };
        // The default is 1.
        for (name, factor) in [("cold1", "1"), ("cold3", "3"), ("warm1", "1"), ("warm3", "3")] {
            record(name, "", factor);
        }
        assert_eq!(["cold1", "cold3", "warm1", "warm3"].map(|name| is_warm(&lab, name)), [false, false, true, true]);
        let (cold, warm) = (kernels(&lab, "cold1"), kernels(&lab, "warm3"));
        assert_eq!(warm.len(), 3);
        for (name, (kernel, modules)) in &warm {
            assert!(*modules == cold[name].1 && modules.len() == if name == "linked" { linked } else { 1 }, "{name}");
            assert_eq!((kernel.no_code, kernel.constants_unknown), (None, false), "{name}");
        }
        let values: Vec<_> = warm["scale"].0.constants.iter().map(|(_, value)| &value[..]).collect();
        assert_eq!(values, [&0.25_f64.to_le_bytes()[..], &3_i16.to_le_bytes(), &3_i32.to_le_bytes()]);

        record("bare3", "--no-code", "3");
        assert_eq!(kernels(&lab, "bare3")["scale"].0.no_code, Some(NoCode::LeftOut));
        for equal in ["cold1 warm1", "cold3 warm3", "cold3 bare3"] {
            assert_has(&lab.urscope(&format!("diff {equal}")).ok().out, "The runs are equal");
        }
        for different in ["cold1 cold3", "warm1 warm3", "cold1 warm3", "cold3 warm1", "warm1 bare3"] {
            assert_has(&lab.urscope(&format!("diff {different}")).exits(1).out, "constant3");
        }

        cached(&lab, lab.record("", &host)).env("SYCL_PROGRAM_COMPILE_OPTIONS", "-w").arg(&library).arg("3").ok();
        assert_has(&lab.urscope("diff warm3 rec").exits(1).out, "a build with -w");

        record("data", "--data", "3");
        let process = &ur_trace::recording::process_folders(&lab.path("data")).unwrap()[0];
        assert!(!fs::read_to_string(process.join("steps")).unwrap().contains(r#""is_binary":true"#));
        let replayed = lab.urscope("replay data --format json").ok().json();
        let verdicts: Vec<_> = items(&replayed["launches"]).iter().map(|launch| &launch["verdict"]).collect();
        assert_eq!(verdicts, ["identical"; 3]);
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn the_address_of_a_device_global_in_usm_is_recorded() {
    let lab = Lab::new(GPU_RELEASE);
    lab.record("", for_spirv("tests/programs/captured.cpp", "-O2").unwrap()).arg("kinds").ok();
    let (recording, mut allocations, mut sent) = (Recording::open(&lab.path("rec")).unwrap(), BTreeMap::new(), vec![]);
    let see = |event: Event| {
        if let Event::Call(call) = event {
            allocations
                .extend(call.args().value(&call.declaration().effects.allocates).zip(call.args().allocated_bytes()));
            sent.extend(call.written_pointer.map(|address| allocations.get(&address).copied()));
        }
        anyhow::Ok(())
    };
    Timeline::new(&recording, &Filter::default()).for_each(see).unwrap();
    // SYCL writes it for each program that it builds, and the case has one with constants and one without.
    assert_eq!(sent, [Some(size_of::<[i32; 4]>() as u64); 2]);
}

#[test]
fn a_kernel_from_outside_ur_says_so() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("tour.cpp")).ok();
    assert_eq!(kernels(&lab, "rec")["axpy"].0.no_code, Some(NoCode::BuiltOutside));
}
