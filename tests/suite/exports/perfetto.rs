//! Both kinds of trace, in the real Perfetto.

use crate::support::*;
use serde_json::json;
use std::fs;
use xtask::tools;

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn a_dpnp_trace_loads_with_no_slice_dropped() {
    let lab = Lab::with(tools::dpnp().unwrap());
    let mut command = lab.urscope("run -o rec --");
    assert_eq!(command.arg(lab.runtime.prefix.join("bin/python")).arg(python_script("arrays.py")).ok().out, "2000\n");
    let (calls, events) = (lab.calls(), lab.events("rec"));
    let (launches, spans) = (named(&calls, "urEnqueueKernelLaunchWithArgsExp"), of_kind(&events, "device"));
    assert!(launches.len() > 40);
    for launch in &launches {
        let (short, full) = (launch["kernel"].as_str().unwrap(), launch["full_name"].as_str().unwrap());
        assert!(
            short.len() < 60 && !short.starts_with("_Z") && full.contains("::") && full.contains(short),
            "{short} for {full}"
        );
    }
    lab.urscope("export rec -o rec.pftrace").ok();
    let size = |file| fs::metadata(lab.path(file)).unwrap().len();
    assert!(size("rec.pftrace") * 5 < size("rec.json"), "{} and {}", size("rec.pftrace"), size("rec.json"));

    let time: u64 = calls.iter().map(duration).sum();
    let mut peaks = Vec::new();
    for (trace, prefix) in [("rec.json", "args"), ("rec.pftrace", "debug")] {
        let queries = [
            "select count(*), sum(dur) from slice where category = 'ur.call'",
            &format!(
                "select count(*) from slice where name glob 'urEnqueueKernel*' and extract_arg(arg_set_id, '{prefix}.kernel') is not null"
            ),
            "select count(*) from process where name = 'python'",
            "select count(*) from flow join slice on slice.id = slice_out where name glob 'urEnqueue*'",
            "select max(value) from counter",
        ];
        let Some(mut answers) = lab.perfetto(trace, &queries) else { return };
        peaks.push(answers.pop().unwrap()[0][0].as_f64().unwrap());
        assert_eq!(
            json!(answers),
            json!([[[calls.len(), time]], [[launches.len()]], [[1]], [[spans.len()]]]),
            "{trace}"
        );
    }
    assert!(peaks[0] >= 8000.0 && peaks[0] == peaks[1], "{peaks:?}");
}

#[test]
#[ignore = "needs Chromium and Perfetto: cargo xtask test --all"]
fn ranges_and_marks_hold_their_calls() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("annotated.cpp")).ok();
    let queries = [
        "select count(*) from slice where name = 'step'",
        "select count(*) from slice where name = 'middle' and dur = 0",
        "select count(*) from slice call join slice range on call.parent_id = range.id
         where call.name = 'urUSMGetMemAllocInfo' and range.name = 'worker'",
    ];
    for trace in ["rec.json", "rec.pftrace"] {
        lab.urscope(&format!("export rec -o {trace}")).ok();
        let Some(answers) = lab.perfetto(trace, &queries) else { return };
        assert_eq!(json!(answers), json!([[[3]], [[1]], [[808]]]), "{trace}");
    }
}

#[test]
fn run_chooses_the_compact_format_for_a_long_run() {
    let lab = Lab::latest();
    let ran = lab.urscope("run -o app.rec --").arg(lab.sycl("ordeals.cpp")).args(["count", "1000000"]).ok();
    assert_has(&ran.err, "would make JSON too large for the viewer");
    assert_has(&ran.err, "open app.pftrace");
    assert_eq!(lab.list(""), ["app.pftrace", "app.rec"]);
}
