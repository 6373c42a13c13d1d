//! Upstream's Native CPU adapter. `URSCOPE_TEST_NATIVE_CPU_ADAPTER` names it, built for 2025.3.

use super::*;
use std::process::Command;

#[test]
#[ignore = "needs a build of upstream's source: cargo xtask test --all"]
fn work_is_timed_where_its_end_can_be_seen() {
    let Some(adapter) = upstream_adapter("native_cpu") else { return };
    let lab = Lab::new(xtask::compile::GPU_RELEASE);
    let run = |mut command: Command| command.env("UR_ADAPTERS_FORCE_LOAD", &adapter).ok();
    let program = lab.direct("native_cpu.cpp");
    let untraced = run(lab.command(&program));
    assert_eq!(untraced.out, "1 3\n1 3\n");
    // The two launches that overlap on the second queue have no end of their own.
    for (flags, kernels) in [("", 4), ("--sync", 6)] {
        let ran = run(lab.record(flags, &program));
        assert_eq!((&ran.out, &ran.err), (&untraced.out, &untraced.err));
        let spans: Vec<_> = of_kind(&lab.events("rec"), "device").into_iter().cloned().collect();
        assert_eq!(named(&spans, "known").iter().filter(|span| duration(span) >= 9_900_000).count(), kernels);
        assert_eq!(["copy host to device", "copy device to host"].map(|name| named(&spans, name).len()), [2, 2]);
        let activity = &lab.report()["device"];
        assert_eq!(
            json!([activity["sources"], activity["unmeasured"]]),
            json!([[["native_cpu", "calls"]], 6 - kernels])
        );
        assert_has(&lab.urscope("check rec").ok().out, "0 errors");
    }
}
