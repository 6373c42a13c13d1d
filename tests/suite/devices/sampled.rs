//! `--device sampled`.

use super::cuda::Gpu;
use super::*;
use xtask::compile::for_nvidia;

/// Of `periodic.cpp`, with this many launches. Returns the row of its loop's kernel.
fn check_counts(lab: &Lab, launches: u64) -> Value {
    let (report, events) = (lab.report(), lab.events("rec"));
    let (activity, spans) = (&report["device"], of_kind(&events, "device"));
    assert_eq!(
        json!([activity["sources"][0][1], activity["unmeasured"], activity["devices"]]),
        json!(["sampled", 0, []])
    );
    let [spin, rare] = ["spin", "first"].map(|name| named(items(&activity["kernels"]), name)[0]);
    let timed: Vec<_> = spans.iter().filter(|span| span["name"] == "spin").collect();
    assert_eq!(json!([spin["calls"], spin["estimate"]["timed"]]), json!([launches, timed.len()]));
    let stood_for: u64 = timed.iter().map(|span| number(&span["weight"])).sum();
    assert!((launches / 2..launches * 2).contains(&stood_for), "{stood_for}");
    assert_eq!(json!([rare["calls"], rare["estimate"]]), json!([1, {"timed": 1, "error_ns": 0}]));
    let copies = &activity["transfers"][0];
    assert_eq!(json!([copies["calls"], copies["bytes"]]), json!([launches / 10, 64 * launches / 10]));
    spin.clone()
}

#[test]
fn counts_are_exact_and_every_reader_marks_its_estimates() {
    for release in entrances() {
        let lab = Lab::new(release);
        assert_eq!(
            lab.record("--device sampled", lab.sycl("periodic.cpp")).args(["20000", "2", "0", "1"]).ok().err,
            ""
        );
        let spin = check_counts(&lab, 20_000);
        assert!(number(&spin["estimate"]["timed"]) < 10_000 && number(&spin["estimate"]["error_ns"]) > 0, "{spin}");
        let read = |command| lab.urscope(command).ok().out;
        for command in ["report rec", "report rec --by source"] {
            let text = read(command);
            assert!(
                text.lines().any(|line| line.starts_with("  spin") && line.contains(" ~") && line.contains(" ± ")),
                "{text}"
            );
            assert_has(&text, "of 22001 launches were timed. Counts are exact.");
        }
        let csv = read("report rec --format csv");
        let row = csv.lines().find(|line| line.starts_with("kernel,spin,")).unwrap();
        assert!(
            csv.lines().next().unwrap().ends_with(",error_ns")
                && row.ends_with(&spin["estimate"]["error_ns"].to_string())
        );
        assert_has(&read("print rec --only spin"), "sampled 1 in ");
        assert_has(&read("export rec -o -"), "\"weight\":");
        assert_has(&read("diff rec rec"), "qual");
        assert_has(&read("check rec"), "0 errors");
    }
}

#[test]
fn a_ring_keeps_the_counts_of_the_calls_that_it_holds() {
    let lab = Lab::latest();
    lab.record("--device sampled --ring 2M", lab.sycl("periodic.cpp")).args(["100000", "2", "0", "0"]).ok();
    let launches = lab
        .calls()
        .iter()
        .filter(|call| call["kernel"] == "spin" && call["name"].to_string().contains("Launch"))
        .count();
    let report = lab.report();
    assert!(
        launches < 100_000 && named(items(&report["device"]["kernels"]), "spin")[0]["calls"] == launches,
        "{report}"
    );
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_no_period_fools_it_and_cupti_stays_out() {
    let Some(gpu) = Gpu::find() else { return };
    let program = for_nvidia("tests/programs/periodic.cpp").unwrap();
    for period in ["2", "16"] {
        let record = |flags| gpu.select(gpu.lab.record(flags, &program));
        let arguments = ["10000", period, "100", "300"];
        record("").args(arguments).ok();
        let full = number(&named(items(&gpu.lab.report()["device"]["kernels"]), "spin")[0]["total_ns"]);
        let loaded = record("--device sampled").args(arguments).env("LD_DEBUG", "files").ok().err;
        assert!(loaded.contains("libcuda") && !loaded.contains("libcupti") && !loaded.contains("urscope:"));
        let spin = check_counts(&gpu.lab, 10_000);
        eprintln!("with a period of {period}, CUPTI gave {full} ns, and samples {spin}");
        assert!(number(&spin["total_ns"]).abs_diff(full) < full / 20, "{full} against {spin}");
    }
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_the_first_launches_of_each_kind_are_timed() {
    let Some(gpu) = Gpu::find() else { return };
    let ran = gpu.select(gpu.lab.record("--device sampled", Gpu::program())).ok();
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("30 16843009\n", ""));
    let traced = Traced::read(&gpu.lab, "sampled");
    traced.check_work_with(10);
    traced.check_whole_graphs();
}

#[test]
#[ignore = "needs a SYCL compiler and a GPU: cargo xtask test --all"]
fn on_cuda_the_adapter_may_have_any_name() {
    let Some(gpu) = Gpu::find() else { return };
    let renamed = gpu.lab.path("libmine.so");
    std::fs::copy(&gpu.adapter, &renamed).unwrap();
    for (flags, source) in [("--device sampled", "sampled"), ("--device events", "events"), ("", "cupti")] {
        let ran = gpu.select(gpu.lab.record(flags, Gpu::program())).env("UR_ADAPTERS_FORCE_LOAD", &renamed).ok();
        assert_eq!(ran.err, "", "{flags}");
        Traced::read(&gpu.lab, source).check_work_with(if source == "sampled" { 10 } else { 20 });
    }
}
