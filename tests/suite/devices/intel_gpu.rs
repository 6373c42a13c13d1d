//! Intel's real GPU driver in its simulation mode. It takes all work and executes none, so no result is looked at.

use super::*;
use crate::builds::altered::altered_copy;
use crate::debugging::{inside, wrong};
use crate::every_function::{caller, stand_in};
use std::{env, fs, os::unix::fs::symlink, path::Path, process::Command};
use ur_trace::{Recording, format::notes::NoCode};
use xtask::compile::GPU_RELEASE;
use xtask::{intel_gpu::Simulator, level_zero::pti};

pub const PROGRAM: &str = "level_zero/gpu.cpp";
const KERNELS: &str = "tests/programs/level_zero/kernels.cl";

pub struct Gpu {
    pub lab: Lab,
    driver: Simulator,
    /// Such as `pvc`.
    family: &'static str,
}

impl Gpu {
    /// Its lab has the kernels of [`PROGRAM`].
    pub fn new(release: &str) -> Option<Self> {
        let (lab, driver) = (Lab::new(release), needs(Simulator::install())?);
        driver.ocloc(KERNELS, &lab.path(""), "-device pvc -spv_only").unwrap();
        Some(Self { lab, driver, family: "pvc" })
    }

    fn select(&self, mut command: Command) -> Command {
        self.driver.select(&mut command, &self.lab.runtime, self.family).unwrap();
        command
    }

    fn record_program(&self, flags: &str, program: &Path) -> Command {
        self.select(self.lab.record(flags, program))
    }

    /// A case of [`PROGRAM`].
    pub fn record(&self, flags: &str, case: &str) -> Command {
        let mut command = self.record_program(flags, &self.lab.sycl(PROGRAM));
        command.arg(case);
        command
    }

    fn check(&self) -> Value {
        self.lab.urscope("check rec --format json").ran().json()
    }

    /// The recording is of the case `tour`. Returns its report.
    fn check_tour(&self) -> Value {
        let (outcome, report) = (self.check(), self.lab.report());
        assert_eq!(outcome["findings"], json!([]));
        assert_eq!([&outcome["checked"]["launches"], &outcome["checked"]["whole"]], [3, 3]);
        for kind in ["device", "shared", "host", "buffer"] {
            assert_eq!(
                report["memory"][kind],
                json!({"allocations": 1, "peak_bytes": 4096, "final_bytes": 0}),
                "{kind}"
            );
        }
        assert_eq!((&report["failures"], &report["device"]["kernels"]), (&json!([]), &json!([])));
        assert_eq!(of_kind(&self.lab.events("rec"), "device"), [] as [&Value; 0]);
        report
    }
}

/// Each finding's rule.
fn rules(outcome: &Value) -> Vec<&str> {
    items(&outcome["findings"]).iter().map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn each_entrance_sees_all_the_work_and_invents_no_times() {
    let Some((old, new)) = Gpu::new(GPU_RELEASE).zip(Gpu::new("2026.2")) else { return };
    let (altered, alone) = (altered_copy(&new.lab, "install", "libsycl.so.9"), new.lab.path("alone/libsycl.so.9"));
    symlink(new.lab.runtime.prefix.join("include"), new.lab.path("install/include")).unwrap();
    fs::create_dir(new.lab.path("alone")).unwrap();
    for library in fs::read_dir(new.lab.runtime.lib()).unwrap().map(Result::unwrap) {
        if !library.file_name().to_string_lossy().contains("ur_loader") {
            symlink(library.path(), alone.with_file_name(library.file_name())).unwrap();
        }
    }
    for (gpu, entrance, sycl) in [
        (&old, "symbols", None),
        (&new, "adapter", None),
        (&new, "detour", Some(altered)),
        (&new, "stream", Some(alone)),
    ] {
        let mut command = gpu.record("", "tour");
        let (_, folders) = command.get_envs().find(|(name, _)| *name == "LD_LIBRARY_PATH").unwrap();
        let folders = sycl.map(|sycl| sycl.with_file_name("")).into_iter().chain(env::split_paths(folders.unwrap()));
        command.env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
        command.ok();
        let report = gpu.check_tour();
        assert_eq!([&report["processes"][0]["entrance"], &report["api"][0]["backend"]], [entrance, "level_zero"]);
        if entrance != "stream" {
            assert_eq!(report["device"]["unmeasured_because"], json!(["the driver cannot read the device's clock"]));
            assert_eq!(report["completeness"]["complete"], false);
        }
    }
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn the_nodes_of_a_graph_are_checked_at_each_replay() {
    for release in entrances() {
        let Some(gpu) = Gpu::new(release) else { return };
        gpu.record("", "graph").ok();
        let outcome = gpu.check();
        assert_eq!((rules(&outcome), &outcome["checked"]["whole"]), (vec![], &json!(6)));
    }
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn pti_is_used_only_with_a_clock_and_then_gives_the_drivers_calls() {
    for (release, version) in [(GPU_RELEASE, "0.17.0"), ("2026.2", "1.2.0")] {
        let Some(gpu) = Gpu::new(release) else { return };
        let mut command = gpu.record("--driver", "tour");
        let said = command.env("URSCOPE_PTI", pti(version).unwrap()).ok().err;
        assert_has(&said, "not from PTI: the driver cannot read the device's clock");

        assert_eq!(command.env("ZE_ENABLE_ALT_DRIVERS", gpu.driver.with_clock().unwrap()).ok().err, "");
        assert_eq!(gpu.check_tour()["device"]["sources"][0][1], "pti");
        let events = gpu.lab.events("rec");
        let call = |id: &Value| of_kind(&events, "call").into_iter().find(|call| call["id"] == *id).unwrap();
        let launches = named(&events, "zeCommandListAppendLaunchKernel");
        let kernels: Value = launches.iter().map(|launch| call(&launch["call"])["kernel"].clone()).collect();
        assert_eq!(kernels, json!(["twice", "twice", "stamp"]));
    }
}

#[test]
#[ignore = "needs Intel's GPU driver and DuckDB: cargo xtask test --all"]
fn a_high_address_is_the_same_in_every_export_and_in_no_diff() {
    for (family, prefix) in [("pvc", "0xff00"), ("dg2", "0xffff")] {
        let Some(gpu) = Gpu::new("2026.2").map(|gpu| Gpu { family, ..gpu }) else { return };
        let lab = &gpu.lab;
        gpu.record("", "tour").ok();
        gpu.check_tour();
        let address = named(&lab.calls(), "urUSMDeviceAlloc")[0]["args"]["ppMem"].as_str().unwrap().to_owned();
        assert!(address.starts_with(prefix) && address.len() == 18, "{address}");
        assert_has(&lab.urscope("print rec").ok().out, &address);
        lab.urscope("export rec -o trace.json").ok();
        assert_has(&lab.json("trace.json").to_string(), &address);
        lab.urscope("export rec -o trace.parquet").ok();
        let mut duckdb = lab.command(xtask::tools::analysts().unwrap().join("bin/python"));
        let query = "select args from 'trace.parquet/calls/*/*.parquet' where name = 'urUSMDeviceAlloc'";
        assert_has(
            &duckdb.args(["-c", "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall())", query]).ok().out,
            &address,
        );

        fs::rename(lab.path("rec"), lab.path("before")).unwrap();
        gpu.record("", "tour").ok();
        assert_has(&lab.urscope("diff before rec").ok().out, "The runs are equal");
    }
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn each_mistake_with_memory_and_each_slow_pattern_is_found() {
    let Some(gpu) = Gpu::new("2026.2") else { return };
    for (rule, words) in [
        ("usm-leak", "100 bytes of device memory at 0xff00"),
        ("double-free", "100 bytes of device memory at 0xff00"),
        ("invalid-free", "16 bytes into 4096 bytes of device memory at 0xff00"),
        ("use-after-free", "argument 0 of stamp is 0 bytes into the freed 4096 bytes"),
        ("out-of-bounds", "4096 bytes at offset 4 of 4096 bytes"),
        ("kernel-out-of-bounds", "in work-item 1023"),
        ("free-while-pending", "4096 bytes of device memory at 0xff00"),
        ("host-race", "with no wait for stamp"),
        ("hot-allocation", "150 times"),
        ("wait-per-launch", "150 of 150 launches"),
        ("tiny-copies", "150 copies"),
        ("repeated-build", "built 5 times"),
    ] {
        gpu.record("--watch --tables", rule).ran();
        let outcome = gpu.check();
        assert_eq!(rules(&outcome), [rule], "{}", outcome["findings"]);
        assert_has(outcome["findings"][0]["message"].as_str().unwrap(), words);
    }
    let direct = gpu.lab.direct("direct_mistakes.cpp");
    for rule in ["handle-leak", "none"] {
        gpu.record_program("", &direct).arg(rule).ok();
        assert_eq!(gpu.lab.report()["api"][0]["backend"], "level_zero");
        assert_eq!(rules(&gpu.check()), Vec::from_iter((rule != "none").then_some(rule)));
    }
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn a_pointer_that_the_driver_refuses_is_named() {
    for release in entrances() {
        let Some(gpu) = Gpu::new(release) else { return };
        for (case, rule, words) in [
            ("bad-pointer", "bad-pointer", "in no USM, so the driver refused it"),
            ("fault-in-freed", "use-after-free", "into the freed"),
        ] {
            assert_has(&gpu.record("", case).exits(3).out, "INVALID_KERNEL_ARGUMENT_SIZE");
            let outcome = gpu.check();
            assert_eq!(rules(&outcome), [rule, "unlisted-result"]);
            assert_has(outcome["findings"][0]["message"].as_str().unwrap(), words);
        }
    }
}

/// Its binary is in the older container, that of Intel's OpenCL.
#[test]
#[ignore = "needs a SYCL compiler and Intel's GPU driver: cargo xtask test --all"]
fn races_and_unwritten_reads_are_found_in_code_compiled_ahead_of_time() {
    let Some(gpu) = Gpu::new(GPU_RELEASE) else { return };
    let program = gpu.driver.compile("tests/programs/wrong.cpp", "-device pvc --format patchtokens").unwrap();
    // The driver refuses the pointer of the first, and the second would poll for ever.
    wrong::judge_all(&gpu.lab, || gpu.record_program("--device off", &program), &["heap", "polled"]);
    assert!(named(&gpu.lab.calls(), "urProgramCreateWithIL").is_empty());
}

#[test]
#[ignore = "needs a SYCL compiler and Intel's GPU driver: cargo xtask test --all"]
fn faults_inside_kernels_are_found_in_a_zebin() {
    let Some(gpu) = Gpu::new(GPU_RELEASE) else { return };
    let program = gpu.driver.compile("tests/programs/inside.cpp", "-device pvc --format zebin").unwrap();
    let record = |case: &str| _ = gpu.record_program("--tables", &program).args(case.split(' ')).ok();
    // The driver refuses a pointer to the end of an allocation.
    inside::judge_all(&gpu.lab, record, &["fine-backwards"]);
}

#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn each_kind_of_binary_gives_its_spirv_and_a_cut_one_gives_none() {
    let Some(Gpu { lab, driver, .. }) = Gpu::new("2026.2") else { return };
    let spirv = fs::read(lab.path("kernels.spv")).unwrap();
    stand_in(&lab, &ur_abi::RELEASES.last().unwrap().schema(), "");
    // The binary is at an odd address.
    let code = r#"int main() {
        static char room[1 << 20];
        void *device = 72, *program = 128, *kernel = 136, *code = room + 1;
        size_t size = fread(code, 1, sizeof room - 1, fopen("kernels", "r"));
        urProgramCreateWithBinary(64, 1, &device, &size, &code, 0, &program);
        urKernelCreate(program, "stamp", &kernel);
    }"#;
    let kept = || {
        lab.record("--device off", caller(&lab, code)).ok();
        let kernel = Recording::open(&lab.path("rec")).unwrap().processes[0].objects[&136][0].object.clone();
        (kernel.code.len(), kernel.no_code)
    };
    for options in ["pvc --format zebin", "pvc --format patchtokens", "pvc,tgllp"] {
        driver.ocloc(KERNELS, &lab.path(""), &format!("-device {options}")).unwrap();
        assert_eq!(kept(), (1, None), "{options}");
        let binary = fs::read(lab.path("kernels")).unwrap();
        fs::write(lab.path("kernels"), &binary[..spirv.len() / 2]).unwrap();
        assert_eq!(kept(), (0, Some(NoCode::MachineCode)), "{options}");
    }
    driver.ocloc(KERNELS, &lab.path(""), "-device pvc -exclude_ir").unwrap();
    assert_eq!(kept(), (0, Some(NoCode::MachineCode)));
}

/// `record` is to record a program whose one kernel writes past its array, unless it is given an argument.
fn check_overrun(lab: &Lab, record: impl Fn() -> Command, words: &str) {
    record().ok();
    let outcome = lab.urscope("check rec --format json").exits(1).json();
    assert_eq!(rules(&outcome), ["kernel-out-of-bounds"]);
    assert_has(outcome["findings"][0]["message"].as_str().unwrap(), words);
    record().arg("mended").ok();
    let outcome = lab.urscope("check rec --format json").ok().json();
    assert_eq!((rules(&outcome), &outcome["checked"]["whole"]), (vec![], &json!(1)), "{}", outcome["checked"]);
}

#[test]
#[ignore = "needs a SYCL compiler and Intel's GPU driver: cargo xtask test --all"]
fn an_esimd_kernel_is_checked_in_a_binary_for_several_models() {
    let Some(gpu) = Gpu::new(GPU_RELEASE) else { return };
    let program = gpu.driver.compile("tests/programs/level_zero/esimd.cpp", "-device pvc,tgllp").unwrap();
    check_overrun(&gpu.lab, || gpu.record_program("", &program), "in work-item 63");
}

/// The real driver's compiler is older than the instructions for joint matrices.
#[test]
#[ignore = "needs a SYCL compiler and Level Zero's loader: cargo xtask test --all"]
fn a_joint_matrix_is_checked_on_the_stand_in() {
    let lab = Lab::new(GPU_RELEASE);
    let program = xtask::compile::for_spirv("tests/programs/level_zero/matrix.cpp", "-O2").unwrap();
    let record = || level_zero::on_stand_in(&lab, lab.record("", &program), 2, "0.17.0");
    if record().is_some() {
        check_overrun(&lab, || record().unwrap(), "Multiply writes");
    }
}

/// A capture reads the device's memory, which takes a driver that really copies.
#[test]
#[ignore = "needs Intel's GPU driver: cargo xtask test --all"]
fn a_capture_of_high_addresses_opens_and_replays() {
    let Some(Gpu { lab, .. }) = Gpu::new("2026.2") else { return };
    let on_stand_in = |command| level_zero::on_stand_in(&lab, command, 2, "1.2.0").unwrap();
    on_stand_in(lab.record("--data", lab.sycl(PROGRAM))).arg("tour").ok();
    assert!(named(&lab.calls(), "urUSMDeviceAlloc")[0]["args"]["ppMem"].as_str().unwrap().starts_with("0xff00"));
    let replayed = on_stand_in(lab.urscope("replay rec --format json")).ok().json();
    assert_eq!(Vec::from_iter(items(&replayed["launches"]).iter().map(|launch| &launch["verdict"])), ["identical"; 3]);
}
