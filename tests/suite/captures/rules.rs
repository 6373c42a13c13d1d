//! `nan`, `kernel-out-of-bounds`, and `diff` of two captures.

use super::*;
use serde_json::json;

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn the_first_nan_and_stray_writes_are_named() {
    let (launch, copy) = ("urEnqueueKernelLaunch", "urEnqueueUSMMemcpy");
    let cases = [
        ("factor -1", "nan", launch, "root made a NaN from inputs that had none, in element 0 (f32) of argument 0"),
        ("factor nan", "nan", launch, "the host gave scale a NaN as argument 2"),
        ("seed nan", "nan", copy, "the host wrote a NaN with this call. It is element 9 (f32) of argument 1 of shift"),
        ("host-nan", "nan", launch, "element 11 (f32) of argument 0 of in_place was a NaN before the launch"),
        ("overrun 3", "kernel-out-of-bounds", launch, "outside writes element 4096 of argument 0"),
    ];
    let findings = |case| {
        let outcome = captured("", case).urscope("check rec --format json").ran().json();
        let is_of_data = |finding: &&Value| finding["rule"] == "nan" || finding["rule"] == "kernel-out-of-bounds";
        items(&outcome["findings"]).iter().filter(is_of_data).cloned().collect::<Vec<_>>()
    };
    for (case, rule, function, message) in cases {
        let [found] = &findings(case)[..] else { panic!("{case}: {:?}", findings(case)) };
        assert_eq!(json!([found["rule"], found["function"]]), json!([rule, function]), "{case}");
        assert_has(found["message"].as_str().unwrap(), message);
    }
    // With no code to follow, the guards tell.
    for (case, message) in [("overrun 3", "12 bytes past the end"), ("overrun -1", "4 bytes before the start")] {
        let lab = Lab::new(GPU_RELEASE);
        let mut command = lab.preloaded(for_spirv(SOURCE, "-O2").unwrap());
        let settings = [("OUTPUT", "rec"), ("SINK", "record"), ("DATA", "1"), ("NO_CODE", "1")];
        command.envs(settings.map(|(name, value)| (format!("URSCOPE_{name}"), value))).args(case.split(' ')).ok();
        let text = lab.urscope("check rec").exits(1).out;
        assert_has(&text, &format!("outside wrote {message} of argument 0"));
    }
    for case in ["integers", "kinds", "overrun 0"] {
        assert_eq!(json!(findings(case)), json!([]), "{case}");
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn diff_names_the_first_launch_whose_results_differ() {
    let lab = Lab::new(GPU_RELEASE);
    for (name, case) in
        [("base", "factor 2"), ("factor", "factor 3"), ("seed", "seed 1.25"), ("kinds", "kinds"), ("again", "kinds")]
    {
        capture(&lab, "", case).ok();
        std::fs::rename(lab.path("rec"), lab.path(name)).unwrap();
    }
    assert_has(&lab.urscope("diff kinds again").ok().out, "in the data of 10 launches");
    let data = |other| lab.urscope(&format!("diff base {other} --format json")).exits(1).json()["data"].take();
    let first = |data: &Value| {
        json!([data["results"][0]["kernel"], data["results"][0]["input"], data["copied"][0]["is_first"]])
    };
    assert_eq!(first(&data("factor")), json!(["scale", "argument 2", false]));
    assert_eq!(first(&data("seed")), json!(["shift", "argument 1: element 9 (f32) is 1.25, and was 1.5", true]));
    assert_has(
        &lab.urscope("diff base seed").exits(1).out,
        "The first data that differs is in a copy of 4 B to the device",
    );
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn diff_knows_an_allocation_that_is_passed_twice_and_counts_what_it_did_not_compare() {
    let lab = Lab::new(GPU_RELEASE);
    let keep = |name, flags, case| {
        capture(&lab, flags, case).ok();
        std::fs::rename(lab.path("rec"), lab.path(name)).unwrap();
    };
    keep("one", "", "twice 1");
    keep("two", "", "twice 2");
    assert_has(
        &lab.urscope("diff two one").exits(1).out,
        "argument 0 and argument 1 are in one allocation, and were in two",
    );
    assert_has(
        &lab.urscope("diff one two").exits(1).out,
        "argument 0 and argument 1 are in two allocations, and were in one",
    );
    keep("whole", "", "jacobi");
    keep("cut", "--data-results --data-limit 5MiB", "jacobi");
    for pair in ["whole cut", "cut whole", "cut cut"] {
        let data = lab.urscope(&format!("diff {pair} --format json")).ran().json()["data"].take();
        assert_has(&data["limits"].to_string(), &format!("of {} launches is not", 100 - number(&data["launches"])));
    }
}
