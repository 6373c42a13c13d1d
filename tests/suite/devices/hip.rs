//! Upstream's real HIP adapter, on a stand-in for HIP's runtime. `URSCOPE_TEST_HIP_ADAPTER` names the adapter, built
//! for 2025.3.

use super::*;
use object::{Object, ObjectSymbol};
use std::{env, fs, path::Path, path::PathBuf, process::Command};
use xtask::compile::{GPU_RELEASE, for_amd};

const KERNEL_NS: u64 = 23_000;

struct Hip {
    lab: Lab,
    adapter: PathBuf,
}

impl Hip {
    fn find() -> Option<Self> {
        let (adapter, lab) = (upstream_adapter("hip")?, Lab::new(GPU_RELEASE));
        let bytes = fs::read(&adapter).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        // The adapter may be bound in full when it is loaded. Whatever the stand-in lacks is `hipErrorNotSupported`.
        let imports =
            file.dynamic_symbols().filter(|symbol| symbol.is_undefined()).filter_map(|symbol| symbol.name().ok());
        let lacking = imports.filter(|name| name.starts_with("hip"));
        let stubs = lacking.map(|name| format!("extern \"C\" [[gnu::weak]] int {name}() {{ return 801; }}\n"));
        fs::write(lab.path("lacking.cpp"), stubs.collect::<String>()).unwrap();
        let mut compiler = lab.command("g++");
        compiler.args(["-std=c++17", "-O1", "-shared", "-fPIC", "lacking.cpp", "-o", "libamdhip64.so.7"]);
        compiler.arg(xtask::root().join("tests/programs/hip/runtime.cpp")).ok();
        Some(Self { lab, adapter })
    }

    fn select(&self, mut command: Command) -> Command {
        let folders = [self.lab.path("")].into_iter().chain(self.lab.runtime.library_path().unwrap());
        command.env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap()).env("ONEAPI_DEVICE_SELECTOR", "hip:*");
        command.env("UR_ADAPTERS_FORCE_LOAD", &self.adapter);
        command
    }

    fn record(&self, source: &str) -> Command {
        self.select(self.lab.record("", for_amd(Path::new("tests/programs").join(source)).unwrap()))
    }
}

#[test]
#[ignore = "needs a build of upstream's source: cargo xtask test --all"]
fn kernels_copies_and_graphs_are_as_exact_after_a_day() {
    let Some(hip) = Hip::find() else { return };
    let untraced = hip.select(hip.lab.command(for_amd("tests/programs/devices.cpp").unwrap())).ok().out;
    for age in ["0", "600", "86400"] {
        let ran = hip.record("devices.cpp").env("HIP_STAND_IN_AGE", age).ok();
        assert_eq!((ran.out.as_str(), ran.err.as_str()), (untraced.as_str(), ""));
        let traced = Traced::read(&hip.lab, "events");
        assert_eq!(traced.report["api"][0]["backend"], "hip");
        traced.check_plain_work();
        // An event is recorded a little before its work is given to the stream, and a little after.
        let shortest = |spans: Vec<&Value>| spans.into_iter().map(duration).min().unwrap();
        let lengths = [shortest(named(&traced.spans, "plain")), shortest(traced.check_whole_graphs())];
        eprintln!("after {age} s: {lengths:?}");
        assert!(lengths[0].abs_diff(KERNEL_NS) < 5000 && lengths[1].abs_diff(3 * KERNEL_NS) < 5000, "{lengths:?}");
        assert_has(&hip.lab.urscope("check rec").ok().out, "0 errors");
    }
}

#[test]
#[ignore = "needs a build of upstream's source: cargo xtask test --all"]
fn a_failure_has_its_message_and_a_mistake_is_found() {
    let Some(hip) = Hip::find() else { return };
    let untraced = hip.select(hip.lab.command(for_amd("tests/programs/hip/mistakes.cpp").unwrap())).ok().out;
    assert_eq!(hip.record("hip/mistakes.cpp").ok().out, untraced);
    assert_has(&hip.lab.urscope("report rec").ok().out, "the adapter said: Excessive allocation of local memory");
    assert_has(&hip.lab.urscope("check rec").exits(1).out, "error[use-after-free]");
}
