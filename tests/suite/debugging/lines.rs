//! Reports and findings name the line that the user wrote, and only what the user can mend.

use crate::support::*;
use serde_json::{Value, json};
use std::process::Command;
use xtask::{cache, compile, tools};

const PROGRAM: &str = "tests/programs/wrapped.cpp";

fn line(comment: &str) -> usize {
    line_in(PROGRAM, comment)
}

fn recorded(flags: &str, part: &str) -> Lab {
    let lab = Lab::new(compile::GPU_RELEASE);
    lab.record(flags, compile::for_debugging(PROGRAM).unwrap()).arg(part).ok();
    lab
}

fn findings(lab: &Lab) -> Vec<Value> {
    items(&lab.urscope("check rec --format json").ran().json()["findings"]).to_vec()
}

/// From the end of the first kernel, since the start and the build would hide any gain.
fn warm_report(lab: &Lab) -> Command {
    let events = lab.events("rec --only urEnqueueKernelLaunch");
    lab.urscope(&format!("report rec --from {}ns", of_kind(&events, "device")[0]["end_ns"]))
}

/// Sorted, the rule and the maker of each piece of advice that is on a library's calls, with its line.
fn library_advice(lab: &Lab) -> Value {
    let mut all = items(&lab.urscope("check rec --format json").ok().json()["library_advice"]).to_vec();
    all.sort_by_key(|advice| advice["rule"].to_string());
    all.retain(|advice| advice["rule"] != "wait-per-launch");
    all.iter().map(|advice| json!([advice["rule"], advice["made_by"], advice["source"]["line"]])).collect()
}

fn with_rule<'a>(all: &'a [Value], rule: &str) -> Vec<&'a Value> {
    all.iter().filter(|item| item["rule"] == rule).collect()
}

/// Sorted, each kernel's name with its line.
fn kernel_lines(lab: &Lab) -> Value {
    let mut kernels = items(&lab.report()["device"]["kernels"]).to_vec();
    kernels.sort_by_key(|kernel| kernel["name"].to_string());
    kernels.iter().map(|kernel| json!([kernel["name"], kernel["source"]["line"]])).collect()
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_kernel_is_where_its_body_was_written() {
    let expected = |second: &str, functor: &str| {
        let mut lambdas = [line(second), line("first kernel")];
        lambdas.sort();
        let [first, second] = lambdas.map(|line| json!([format!("advect:{line}"), line]));
        let typed = ["typed<half>", "typed<unsigned long long>"].map(|name| json!([name, line("typed")]));
        json!([first, second, ["forall<Halve>", line(functor)], typed[0], typed[1]])
    };
    let lab = recorded("", "kernels");
    assert_eq!(kernel_lines(&lab), expected("written early", "functor"));
    let text = lab.urscope("report rec --all").ok().out;
    assert_has(&text, &format!("wrapped.cpp:{}", line("functor")));
    assert!(text.lines().all(|line| line.chars().count() <= 120 || line.contains(": ")), "{text}");
    for name in [&format!("advect:{}", line("written early")), "forall<advect>::lambda#1"] {
        assert_eq!(of_kind(&lab.events(&format!("rec --only {name}")), "device").len(), 1, "{name}");
    }
    let early = format!("advect:{}", line("written early"));
    let captured = recorded(&format!("--data --only {early}"), "kernels");
    let replayed = captured.urscope("replay rec --format json").ok().json();
    assert_eq!(Vec::from_iter(items(&replayed["launches"]).iter().map(|launch| &launch["kernel"])), [&json!(early)]);
    // With no code to go by, it is where it was launched.
    assert_eq!(kernel_lines(&recorded("--stacks --no-code", "kernels")), expected("launched late", "functor's launch"));
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn calls_are_placed_outside_wrappers_and_helpers() {
    for flags in ["--stacks", "--stacks --sycl"] {
        let lab = recorded(flags, "kernels");
        let calls = lab.calls();
        let lines = |start: &str| {
            let calls = calls.iter().filter(|call| call["name"].as_str().unwrap().starts_with(start));
            calls
                .filter(|call| call["result"] == "UR_RESULT_SUCCESS")
                .map(|call| call["source"]["line"].clone())
                .collect::<Value>()
        };
        let launches = ["first kernel", "launched late", "functor's launch", "typed", "typed"].map(line);
        assert_eq!(
            [lines("urEnqueueKernelLaunch"), lines("urEventWait")],
            [json!(launches), json!(launches)],
            "{flags}"
        );
        assert_eq!(lines("urProgramBuild"), json!([launches[0]]));
        assert_eq!(lines("urUSMSharedAlloc"), json!(["first array", "second array"].map(line)));
    }
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn advice_is_at_the_lines_with_the_largest_shares() {
    let lab = recorded("--stacks", "loop");
    let found = findings(&lab);
    for (rule, comment) in [("wait-per-launch", "hot launch"), ("tiny-copies", "hot copy")] {
        assert_eq!(with_rule(&found, rule)[0]["source"]["line"], line(comment));
    }
    let (report, copy) = (warm_report(&lab).args(["--format", "json"]).ok().json(), line("hot copy"));
    let lines = items(&with_rule(items(&report["advice"]), "tiny-copies")[0]["lines"]);
    let shares =
        lines.iter().take(2).map(|line| json!([line["source"]["line"], line["percent"].as_f64().unwrap().round()]));
    assert_eq!(shares.collect::<Value>(), json!([[copy, 50.0], [copy + 1, 50.0]]));
    assert_has(&warm_report(&lab).ok().out, &format!("at wrapped.cpp:{copy} (50%), wrapped.cpp:{} (50%)", copy + 1));
    let text = lab.urscope("check rec").ok().out;
    assert!(!text.contains("warning[") && text.lines().count() <= 5, "{text}");
    assert_has(text.lines().last().unwrap(), "Advice on speed: 2 warnings (tiny-copies, wait-per-launch)");
    assert_has(&lab.urscope("check rec --deny tiny-copies").exits(1).out, "error[tiny-copies]");
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_leak_is_one_finding_at_the_users_line() {
    let lab = recorded("--stacks", "leaks");
    let found: Value =
        findings(&lab).iter().map(|finding| json!([finding["source"]["line"], finding["count"]])).collect();
    let leaks = [("vector's", 1), ("event's", 1), ("instances'", 25), ("first helper's", 1), ("second helper's", 1)];
    assert_eq!(found, json!(leaks.map(|(whose, count)| (line(&format!("{whose} leak")), count))));
    let text = lab.urscope("check rec").exits(1).out;
    assert_has(&text, &format!("through wrapped.cpp:{} in app::array\n", line("helper")));
    assert!(text.lines().count() < 30 && !text.contains("sycl::"), "{text}");
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn what_a_static_object_holds_is_no_leak() {
    let lab = recorded("", "statics");
    let outcome = lab.urscope("check rec --format json").exits(1).json();
    let [lost, far] = items(&outcome["findings"]) else { panic!("{}", outcome["findings"]) };
    assert_has(lost["message"].as_str().unwrap(), "777 bytes");
    assert!(far["severity"] == "warning" && far["message"].to_string().contains("1000 bytes"), "{far}");
    assert!(outcome["kept"]["allocations"] == 201 && number(&outcome["kept"]["handles"]) > 0, "{}", outcome["kept"]);
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn a_reductions_memory_is_not_the_users_to_mend() {
    for flags in ["", "--stacks"] {
        let lab = recorded(flags, "reductions");
        assert!(with_rule(&findings(&lab), "hot-allocation").is_empty(), "{flags}");
        let line = (!flags.is_empty()).then(|| line("reduction"));
        assert_eq!(library_advice(&lab), json!([["hot-allocation", "sycl::reduction", line]]));
        assert_has(lab.urscope("check rec").ok().out.lines().last().unwrap(), "the use of sycl::reduction");
    }
}

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn a_correct_script_gets_no_warning_and_a_wrong_one_gets_its_stack() {
    let (lab, line) = (Lab::with(tools::dpnp().unwrap()), |comment| line_in("tests/python/views.py", comment));
    let record = |flags| {
        let mut command = lab.record_python(flags, "views.py");
        command.env("SYCL_CACHE_PERSISTENT", "1").env("SYCL_CACHE_DIR", lab.path("cache"));
        command
    };
    for flags in ["", "--stacks"] {
        record(flags).ok();
        assert_eq!(findings(&lab), [] as [Value; 0], "{flags}");
        let advice = Vec::from_iter(items(&library_advice(&lab)).iter().map(|advice| json!([advice[0], advice[1]])));
        assert_eq!(json!(advice), json!([["hot-allocation", "dpnp"], ["tiny-copies", "dpnp"]]), "{flags}");
    }
    assert!(items(&lab.report()["device"]["kernels"]).iter().any(|kernel| kernel["source"]["line"] == line("sum")));
    record("--stacks").arg("wrong").ok();
    let text = lab.urscope("check rec").exits(1).out;
    assert_has(
        &text,
        &format!("views.py:{} in copy_too_much\n    from views.py:{} in <module>\n", line("overrun"), line("caller")),
    );
    let stack = with_rule(&findings(&lab), "out-of-bounds")[0]["stack"].to_string();
    assert!(stack.contains("views.py") && !stack.contains("PyEval") && !stack.contains("ceval.c"), "{stack}");
}

#[test]
#[ignore = "needs CPython 3.13: cargo xtask test --all"]
fn a_librarys_constructor_hides_no_line() {
    let Some(python) = needs(cache::conda("python-3.13", &["python=3.13", "python-gil"])) else { return };
    let lab = Lab::new(entrances()[0]);
    lab.record("--stacks", python.join("bin/python")).arg(python_script("constructs.py")).ok();
    let [constructs, calls] = ["constructs", "calls"].map(|comment| line_in("tests/python/constructs.py", comment));
    let script = [
        "config.py:5 in __init__".into(),
        format!("constructs.py:{constructs} in construct"),
        format!("constructs.py:{calls} in <module>"),
    ];
    let all = lab.calls();
    assert_eq!(all.len(), 100);
    for call in all {
        assert_eq!(call["source"]["line"], constructs);
        assert!(items(&call["stack"]).ends_with(&script.clone().map(Value::from)), "{call}");
    }
}
