//! Each kernel's traffic, and advice on what slows it from within.

use crate::devices::cuda::Gpu;
use crate::support::*;
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use xtask::compile::{GPU_RELEASE, for_debugging, for_nvidia};

const SOURCE: &str = "tests/programs/limited.cpp";
const RULES: [&str; 5] = ["strided-access", "bank-conflict", "double-precision", "small-launch", "many-launches"];

/// A case, and its rule if it is a fault on the device.
type Case = (&'static str, Option<&'static str>);

/// With `has_lines`, its kernels have debug information.
fn judge(lab: &Lab, program: &Path, command: impl Fn(Command) -> Command, has_lines: bool, cases: &[Case]) {
    for &(case, rule) in cases {
        let [wrong, mended] = ["wrong", "mended"].map(|how| {
            command(lab.record("--stacks", program)).args([case, how]).ok();
            let mut advice = items(&lab.report()["advice"]).to_vec();
            advice.retain(|advice| RULES.iter().any(|&rule| advice["rule"] == rule));
            Value::from_iter(
                advice.iter().map(|advice| json!([advice["rule"], has_lines.then(|| &advice["source"]["line"])])),
            )
        });
        let expected =
            Value::from_iter(rule.map(|rule| json!([rule, has_lines.then(|| line_in(SOURCE, &format!("// {case}")))])));
        assert_eq!((case, wrong, mended), (case, expected, json!([])));
    }
}

fn traffic(report: &Value, kernel: &str) -> Value {
    named(items(&report["device"]["kernels"]), kernel)[0]["traffic"].clone()
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_fault_gets_advice_at_its_line_and_its_twin_gets_none() {
    let cases = [
        ("swapped", Some("strided-access")),
        ("divided", Some("strided-access")),
        ("doubles", Some("double-precision")),
        ("edges", Some("many-launches")),
        ("banks", None),
    ];
    judge(&Lab::new(GPU_RELEASE), &for_debugging(SOURCE).unwrap(), |command| command, true, &cases);
}

#[test]
#[ignore = "needs an NVIDIA GPU: cargo xtask test --all"]
fn so_it_does_on_cuda_which_tells_its_peak() {
    let Some(gpu) = Gpu::find() else { return };
    let cases = [
        ("swapped", Some("strided-access")),
        ("banks", Some("bank-conflict")),
        ("doubles", Some("double-precision")),
        ("few", Some("small-launch")),
        ("launches", Some("many-launches")),
        ("divided", None),
    ];
    judge(&gpu.lab, &for_nvidia(SOURCE).unwrap(), |command| gpu.select(command), false, &cases);
    let rows = traffic(&gpu.lab.report(), "by_row");
    assert_eq!(json!([rows["bytes_written"], rows["peak"]["from"]]), json!([200_u64 << 28, "device"]));
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn each_byte_counts_once_a_launch_and_a_share_needs_a_peak() {
    let lab = Lab::new(GPU_RELEASE);
    lab.record("", for_debugging(SOURCE).unwrap()).args(["counts", "wrong"]).ok();
    let with_cache = |line| lab.urscope(line).env("XDG_CACHE_HOME", lab.path("cache")).ok();
    let report = with_cache("report rec --format json").json();
    let counts = ["triad", "stencil", "gather"].map(|kernel| {
        let traffic = traffic(&report, kernel);
        let [read, written, flops] = ["bytes_read", "bytes_written", "flops"].map(|name| number(&traffic[name]) / 20);
        json!([read, written, flops, traffic["bytes_bound"], traffic["peak_percent"]])
    });
    let expected =
        json!([[8000, 4000, 2000, null, null], [4008, 4000, 2000, null, null], [8000, 4000, 0, "at_most", null]]);
    assert_eq!(json!(counts), expected);
    assert_has(&with_cache("report rec --all").out, "urscope bench --bandwidth");

    with_cache("bench --bandwidth");
    assert_has(&fs::read_to_string(lab.path("cache/urscope/peaks.json")).unwrap(), "\": ");
    let triad = traffic(&with_cache("report rec --format json").json(), "triad");
    let share = 100.0 * number(&triad["bytes_per_second"]) as f64 / number(&triad["peak"]["bytes_per_second"]) as f64;
    assert!(
        triad["peak"]["from"] == "bench" && (triad["peak_percent"].as_f64().unwrap() - share).abs() < 0.01,
        "{triad}"
    );
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn diff_pairs_a_kernel_whose_type_changed_and_says_what_is_gone() {
    let (lab, program) = (Lab::new(GPU_RELEASE), for_debugging(SOURCE).unwrap());
    let faster = |case| {
        for how in ["wrong", "mended"] {
            lab.urscope(&format!("record --force -o {how} --")).arg(&program).args([case, how]).ok();
        }
        let timing = lab.urscope("diff --timing --format json wrong mended").ok().json();
        let changes = ["faster", "slower"].into_iter().flat_map(|list| items(&timing[list]).to_vec());
        let long = changes.filter(|change| change["kind"] == "kernel" && change["name"] != "clear");
        Value::from_iter(long.map(|change| json!([change["totals"][0]["calls"], change["totals"][1]["calls"]])))
    };
    assert_eq!([faster("doubles"), faster("swapped")], [json!([[20, 20]]), json!([[20, 0], [0, 20]])]);
    assert_has(&lab.urscope("diff --timing wrong mended").ok().out, "gone");
}
