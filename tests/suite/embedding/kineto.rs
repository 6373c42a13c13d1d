//! The plugin, in stock PyTorch.

use crate::support::*;
use serde_json::{Value, json};
use xtask::{root, tools};

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn torch_profiler_holds_the_calls_and_kernels_of_each_session() {
    let lab = Lab::with(tools::dpnp().unwrap());
    let Some(python) = needs(tools::pytorch()) else { return };
    let cmake = || lab.command(tools::builders().unwrap().join("bin/cmake"));
    let chosen = format!("-DPython3_EXECUTABLE={}", python.display());
    cmake().args(["-B", "build", &chosen, "-S"]).arg(root().join("kineto")).ok();
    cmake().args(["--build", "build"]).ok();
    let arguments = [python_script("profiled.py"), lab.path("build/liburscope_kineto.so")];

    let seen = lab.record("--paused", &python).args(&arguments).ok().lines();
    assert_eq!(seen, [1, 2, 3].map(|count| json!({"sines": count})));
    assert_eq!(named(&lab.calls(), "urEnqueueKernelLaunchWithArgsExp").len(), 6);
    for session in 1..=3 {
        let trace = lab.json(&format!("session-{session}.json"));
        let events = items(&trace["traceEvents"]);
        let (cause, launches) = (named(events, "sines")[0], named(events, "urEnqueueKernelLaunchWithArgsExp"));
        let kernels: Vec<_> = events.iter().filter(|event| event["cat"] == "kernel").collect();
        assert_eq!((launches.len(), kernels.len()), (session, session));
        let start = |event: &Value| event["ts"].as_f64().unwrap();
        let end = |event: &Value| start(event) + event["dur"].as_f64().unwrap();
        for (launch, kernel) in launches.into_iter().zip(kernels) {
            assert_has(kernel["name"].as_str().unwrap(), "sin");
            assert!(start(cause) <= start(launch) && start(launch) <= start(kernel) && end(kernel) <= end(cause));
            assert_eq!(
                (&launch["tid"], &launch["args"]["correlation"]),
                (&cause["tid"], &kernel["args"]["correlation"])
            );
            assert_eq!(
                [&launch["args"]["External id"], &kernel["args"]["External id"]],
                [&cause["args"]["External id"]; 2]
            );
        }
        assert_eq!(named(events, "ac2g").len(), 2 * session);
    }

    let untraced = lab.command(&python).args(&arguments).ok();
    assert_eq!(untraced.out, "{}\n".repeat(3));
    assert_has(&untraced.err, "this profile will hold no UR calls");
}
