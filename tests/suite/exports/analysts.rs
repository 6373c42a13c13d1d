//! Parquet in DuckDB, and Kineto's JSON in HolisticTraceAnalysis.

use crate::support::*;
use serde_json::{Value, json};
use xtask::tools;

pub fn analyse(lab: &Lab, arguments: &[&str]) -> Vec<Value> {
    let mut python = lab.command(tools::analysts().unwrap().join("bin/python"));
    python.env_remove("LD_LIBRARY_PATH").arg(python_script("analyse.py")).args(arguments).ok().lines()
}

/// Two ranks of `annotated.cpp`.
fn job() -> Lab {
    let lab = Lab::latest();
    for rank in ["0", "1"] {
        lab.record("", lab.sycl("annotated.cpp")).env("PMI_RANK", rank).ok();
    }
    lab
}

#[test]
#[ignore = "needs DuckDB and pandas: cargo xtask test --all"]
fn duckdb_answers_the_queries_in_the_docs() {
    let lab = job();
    lab.urscope("export rec --format parquet -o tables").ok();
    let (events, blocks) = (lab.events("rec"), code_blocks("exports.md", "sql"));
    let mut arguments = vec!["duckdb"];
    arguments.extend(blocks.iter().map(String::as_str));
    arguments.extend([
        "select count(*), sum(end_ns - start_ns)::bigint, count(distinct id), count(distinct rank) from calls",
        "select name, count(*) from ranges where rank = 1 group by name order by name",
    ]);
    let answers = analyse(&lab, &arguments);
    let of_rank = |rank: u32| named(&events, "first").into_iter().filter(move |span| span["rank"] == rank);
    let kernels = [0, 1].map(|rank| json!([rank, "first", 3, of_rank(rank).map(duration).sum::<u64>()]));
    assert_eq!(answers[1], json!(kernels));
    let calls = of_kind(&events, "call");
    let delay = |span: &&Value| {
        number(&span["start_ns"]) - number(&calls.iter().find(|call| call["id"] == span["call"]).unwrap()["start_ns"])
    };
    assert_eq!(answers[2], json!([["first", named(&events, "first").iter().map(delay).max()]]));
    assert_eq!(answers[3], json!([["16", 6]]));
    let time: u64 = calls.iter().copied().map(duration).sum();
    assert_eq!(answers[4], json!([[calls.len(), time, calls.len(), 2]]));
    assert_eq!(answers[5], json!([["middle", 1], ["say \"done\"\n", 3], ["step", 3], ["worker", 800]]));
}

#[test]
fn the_docs_list_every_column() {
    let read = |page| std::fs::read_to_string(xtask::root().join("docs").join(page)).unwrap();
    // The counters have the same names in JSON, and are listed there.
    let page = read("exports.md") + read("json.md").split("\n#").find(|part| part.starts_with("## Counters")).unwrap();
    for (_, columns) in ur_trace::export::parquet::TABLES {
        columns
            .split(' ')
            .for_each(|column| assert_has(&page, &format!("`{}`", column.trim_start_matches(['$', '%']))));
    }
}

#[test]
#[ignore = "needs DuckDB and pandas: cargo xtask test --all"]
fn holistic_trace_analysis_agrees_with_the_recording() {
    let lab = Lab::latest();
    for rank in ["0", "1"] {
        lab.record("", lab.sycl("mistakes.cpp")).arg("wait-per-launch").env("PMI_RANK", rank).ok();
    }
    lab.urscope("export rec --format kineto -o kineto").ok();
    assert_eq!(lab.list("kineto"), ["rank-0.json", "rank-1.json"]);
    let answers = analyse(&lab, &["hta", "kineto"]);
    for rank in 0..2 {
        let events = lab.events(&format!("rec --rank {rank}"));
        let (spans, launches) = (named(&events, "axpy"), named(&events, "urEnqueueKernelLaunchWithArgsExp"));
        // It rounds each end of a slice to a whole microsecond.
        let assert_near =
            |us: f64, ns: u64| assert!((us - ns as f64 / 1e3).abs() <= 2.0 * spans.len() as f64, "{us} {ns}");
        let busy: u64 = spans.iter().copied().map(duration).sum();
        let whole = number(&spans[150]["end_ns"]) - number(&spans[0]["start_ns"]);
        let row = |table: usize| items(&answers[table]).iter().find(|row| row["rank"] == rank).unwrap();
        assert_near(row(0)["compute_time(us)"].as_f64().unwrap(), busy);
        assert_near(row(0)["idle_time(us)"].as_f64().unwrap(), whole - busy);
        assert_eq!(row(1)["name"], "axpy");
        assert_near(row(1)["sum (us)"].as_f64().unwrap(), busy);
        let sum = |column: &str| items(&answers[2 + rank]).iter().map(|row| row[column].as_f64().unwrap()).sum();
        assert_eq!(items(&answers[2 + rank]).len(), 151);
        assert_near(sum("gpu_duration"), busy);
        assert_near(sum("cpu_duration"), launches.into_iter().map(duration).sum());
    }
}

#[test]
#[ignore = "needs DuckDB and pandas: cargo xtask test --all"]
fn kineto_has_bandwidths_and_grids() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("slow.cpp")).args(["pageable-copy", "wrong"]).ok();
    lab.urscope("export rec --format kineto -o kineto").ok();
    let summary = analyse(&lab, &["bandwidth", "kineto"]).remove(0);
    assert!(
        items(&summary).iter().any(|row| row["name"] == "Memcpy HtoD" && row["mean"].as_f64() > Some(0.0)),
        "{summary}"
    );
    let trace = lab.json("kineto/rank-0.json");
    let kernel = &named(items(&trace["traceEvents"]), "add_one")[0]["args"];
    assert_eq!(json!([kernel["grid"], kernel["block"]]), json!([[1 << 14, 1, 1], [256, 1, 1]]));
}

#[test]
#[ignore = "needs Chromium and Perfetto: cargo xtask test --all"]
fn flags_cut_every_export_alike() {
    let lab = job();
    let steps: Vec<_> = named(&lab.events("rec --rank 1"), "step").into_iter().cloned().collect();
    let cut = format!(
        "--rank 1 --from {}ns --to {}ns --only urEnqueue* --skip *Fill",
        steps[1]["start_ns"], steps[2]["end_ns"]
    );
    assert_eq!(of_kind(&lab.events(&format!("rec {cut}")), "call").len(), 2);
    assert_eq!(
        lab.urscope(&format!("report rec {cut} --format json")).ok().json()["api"][0]["functions"][0]["calls"],
        2
    );
    for (format, category) in [("chrome", "ur.call"), ("kineto", "cuda_runtime")] {
        lab.urscope(&format!("export rec {cut} --format {format} -o cut.json")).ok();
        let trace = lab.json("cut.json");
        assert_eq!(items(&trace["traceEvents"]).iter().filter(|event| event["cat"] == category).count(), 2);
        assert_eq!(named(items(&trace["traceEvents"]), "worker").len(), 0);
    }
    lab.urscope(&format!("export rec {cut} --format parquet -o cut")).ok();
    assert_eq!(analyse(&lab, &["duckdb", "select rank from 'cut/calls/*/*.parquet'"]), [json!([[1], [1]])]);
    lab.urscope(&format!("export rec {cut} -o cut.pftrace")).ok();
    let Some(answers) = lab.perfetto("cut.pftrace", &["select count(*) from slice where category = 'ur.call'"]) else {
        return;
    };
    assert_eq!(answers[0], json!([[2]]));
}
