//! A real program's trace, in the real Perfetto.

use crate::support::*;
use serde_json::json;
use xtask::{root, tools};

#[test]
fn a_dpnp_trace_loads_with_no_slice_dropped() {
    let lab = Lab::with(tools::dpnp().unwrap());
    let mut command = lab.urscope("run -o rec --");
    assert_eq!(
        command.arg(lab.runtime.prefix.join("bin/python")).arg(root().join("tests/python/arrays.py")).ok().out,
        "2000\n"
    );
    let calls = lab.calls();
    let launches: Vec<_> = calls.iter().filter(|call| call["name"] == "urEnqueueKernelLaunchWithArgsExp").collect();
    assert!(launches.len() > 40);
    for launch in &launches {
        let (short, full) = (launch["kernel"].as_str().unwrap(), launch["full_name"].as_str().unwrap());
        assert!(
            short.len() < 60 && !short.starts_with("_Z") && full.contains("::") && full.contains(short),
            "{short} for {full}"
        );
    }
    let time: u64 = calls.iter().map(|call| number(&call["end_ns"]) - number(&call["start_ns"])).sum();
    let queries = [
        "select count(*), sum(dur) from slice where category = 'ur.call'",
        "select count(*) from slice where name glob 'urEnqueueKernel*' and extract_arg(arg_set_id, 'args.kernel') is not null",
        "select count(*) from process where name = 'python'",
    ];
    let Some(answers) = lab.perfetto("rec.json", &queries) else { return };
    assert_eq!(json!(answers), json!([[[calls.len(), time]], [[launches.len()]], [[1]]]));
}
