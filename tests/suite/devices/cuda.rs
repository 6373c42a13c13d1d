//! A real NVIDIA GPU. `URSCOPE_TEST_CUDA_ADAPTER` names upstream's CUDA adapter, built for 2025.3.

use super::*;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, path::Path, path::PathBuf, process::Command};
use xtask::compile::{GPU_RELEASE, for_nvidia};

pub struct Gpu {
    pub lab: Lab,
    pub adapter: PathBuf,
    /// Processes that share a GPU interrupt one another's kernels.
    _alone: MutexGuard<'static, ()>,
}

impl Gpu {
    pub fn find() -> Option<Self> {
        let adapter = env::var_os("URSCOPE_TEST_CUDA_ADAPTER")
            .map(PathBuf::from)
            .filter(|_| Path::new("/dev/nvidiactl").exists());
        if adapter.is_none() {
            skip_anywhere("it needs an NVIDIA GPU, and URSCOPE_TEST_CUDA_ADAPTER set to libur_adapter_cuda.so.0");
        }
        static TURN: Mutex<()> = Mutex::new(());
        adapter.map(|adapter| Self {
            lab: Lab::new(GPU_RELEASE),
            adapter,
            _alone: TURN.lock().unwrap_or_else(PoisonError::into_inner),
        })
    }

    pub fn select(&self, mut command: Command) -> Command {
        command.env("UR_ADAPTERS_FORCE_LOAD", &self.adapter).env("ONEAPI_DEVICE_SELECTOR", "cuda:*");
        command
    }

    pub fn program() -> PathBuf {
        for_nvidia("tests/programs/devices.cpp").unwrap()
    }

    fn record(&self, flags: &str) -> Command {
        self.select(self.lab.record(flags, Self::program()))
    }
}

/// The kernel runs for 10 ms by the GPU's own timer.
fn check_known_length(traced: &Traced) {
    let measured = duration(named(&traced.spans, "known")[0]);
    eprintln!("a kernel of 10 ms was timed at {measured} ns");
    assert!(measured.abs_diff(10_000_000) < 200_000, "{measured}");
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn cupti_ties_every_launch() {
    let Some(gpu) = Gpu::find() else { return };
    let ran = gpu.record("").ok();
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("30 16843009\n", ""));
    let traced = Traced::read(&gpu.lab, "cupti");
    traced.check_plain_work();
    traced.check_nodes();
    check_known_length(&traced);
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn graphs_can_be_whole() {
    let Some(gpu) = Gpu::find() else { return };
    gpu.record("--graphs whole").ok();
    let traced = Traced::read(&gpu.lab, "cupti");
    assert_eq!((named(&traced.spans, "plain").len(), traced.check_whole_graphs().len()), (20, 5));
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn driver_calls_have_their_arguments() {
    let Some(gpu) = Gpu::find() else { return };
    gpu.record("--driver").ok();
    let traced = Traced::read(&gpu.lab, "cupti");
    traced.check_nodes();
    for launch in traced.check_driver("cuLaunchKernel") {
        assert_eq!(json!([launch["args"]["gridDimX"], launch["args"]["blockDimZ"]]), json!([1, 1]));
    }
    let copy = named(&traced.driver, "cuMemcpyAsync")[0];
    let asked = &traced.call(&copy["call"])["args"];
    assert_eq!(copy["args"], json!({"dst": asked["pDst"], "src": asked["pSrc"], "ByteCount": 1 << 18}));
    assert!(
        named(&traced.driver, "cuMemAlloc_v2")
            .iter()
            .any(|call| number(&call["args"]["bytesize"]) >= 1 << 18 && call["args"]["dptr"] != "0x0")
    );
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn without_cupti_events_take_over() {
    let Some(gpu) = Gpu::find() else { return };
    assert_has(&gpu.record("").env("URSCOPE_CUPTI", "/missing").ok().err, "come from UR events, and not from CUPTI");
    let traced = Traced::read(&gpu.lab, "events");
    traced.check_plain_work();
    traced.check_whole_graphs();
    // An event also spans the loading of a kernel at its first launch.
    assert!(duration(named(&traced.spans, "known")[0]) >= 10_000_000);
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn a_cupti_that_fails_is_named_and_the_next_is_tried() {
    let Some(gpu) = Gpu::find() else { return };
    let faulty = gpu.lab.path("libcupti.so.13");
    std::fs::copy(gpu.lab.build("faulty_cupti.c", xtask::compile::SHARED), &faulty).unwrap();
    let said = gpu.record("").env("URSCOPE_CUPTI", &faulty).ok().err;
    assert_has(&said, &format!("cuptiSubscribe in {} gave CUPTI_ERROR_NOT_INITIALIZED", faulty.display()));
    Traced::read(&gpu.lab, "events").check_plain_work();
    let folders = [gpu.lab.path("")].into_iter().chain(gpu.lab.runtime.library_path().unwrap());
    assert_eq!(gpu.record("").env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap()).ok().err, "");
    Traced::read(&gpu.lab, "cupti").check_plain_work();
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn work_from_outside_keeps_its_device_and_stream() {
    let Some(gpu) = Gpu::find() else { return };
    gpu.select(gpu.lab.record("", for_nvidia("tests/programs/outside.cpp").unwrap())).ok();
    let events = gpu.lab.events("rec");
    let fill = named(&events, "fill")[0];
    assert_eq!(json!([fill["call"], fill["bytes"], fill["device"]]), json!([null, 4096, "device#1"]), "{fill}");
    assert!(number(&fill["driver_stream"]) > 0 && fill["driver_device"] == 0, "{fill}");
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn another_client_keeps_cupti() {
    let Some(gpu) = Gpu::find() else { return };
    let cupti = ur_host::CUPTI.candidates(&[]).into_iter().find(|path| path.exists()).expect("CUPTI is installed");
    let client = gpu.lab.build("cupti_client.c", xtask::compile::SHARED);
    for (flags, reason) in [("", "may need it"), ("--device cupti", "another profiler holds it")] {
        // `env` keeps the client out of the urscope command.
        let mut command = gpu.select(gpu.lab.record(flags, "env"));
        command.arg(format!("LD_PRELOAD={LAYER}:{}", client.display())).arg(Gpu::program());
        let ran = command.env("CLIENT_CUPTI", &cupti).env("CLIENT_SUBSCRIBES", "1").ok();
        assert_has(&ran.err, reason);
        assert_has(&ran.err, "the client got 36 kernels");
        Traced::read(&gpu.lab, "events").check_plain_work();
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn driver_calls_go_to_xpti_too() {
    let Some(gpu) = Gpu::find() else { return };
    let subscriber = crate::xpti::subscriber(&gpu.lab, "../../examples/subscriber.cpp");
    let mut command = crate::xpti::subscribe(gpu.select(gpu.lab.preloaded(Gpu::program())), subscriber);
    let printed = command.env("URSCOPE_SINK", "xpti").env("URSCOPE_DRIVER", "1").ok().out;
    assert_eq!(["cuLaunchKernel = 0\n", "cuGraphLaunch = 0\n"].map(|line| printed.matches(line).count()), [21, 5]);
    assert_has(&printed, "urEnqueueUSMMemcpy = 0, 8192 bytes");
    assert_eq!(gpu.lab.list(""), [""; 0]);
}
