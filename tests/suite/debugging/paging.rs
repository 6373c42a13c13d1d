//! With the default flags, the report says when to run with `--migrations`.

use crate::devices::cuda::Gpu;
use crate::support::*;
use xtask::compile::for_nvidia;

/// The arguments of `slow.cpp`, and the sign that the advice names.
const CASES: [(&str, &str, Option<&str>); 5] = [
    ("page-migration", "wrong", Some("page faults")),
    ("page-migration", "mended", None),
    ("first-touch", "wrong", Some("the first to touch it")),
    ("first-touch", "mended", None),
    ("small-work-group", "wrong", None),
];

fn check(lab: &Lab, recording: &str, sign: Option<&str>) {
    let text = lab.urscope(&format!("report {recording}")).ok().out;
    assert_eq!(text.contains("--migrations"), sign.is_some(), "{recording}: {text}");
    sign.inspect(|sign| assert_has(&text.lines().take(12).collect::<String>(), sign));
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_only_a_program_that_waits_for_pages_is_told_to() {
    let Some(gpu) = Gpu::find() else { return };
    for (rule, how, sign) in CASES {
        gpu.select(gpu.lab.record("", for_nvidia("tests/programs/slow.cpp").unwrap())).args([rule, how]).ok();
        check(&gpu.lab, "rec", sign);
    }
}

/// The archive has a recording of each case but the last, made on an NVIDIA GPU.
#[test]
fn recordings_from_a_gpu_give_the_same_advice() {
    let lab = Lab::latest();
    lab.unpack("gpu-paging");
    CASES[..4].iter().for_each(|(rule, how, sign)| check(&lab, &format!("{rule}-{how}.rec"), *sign));
}
