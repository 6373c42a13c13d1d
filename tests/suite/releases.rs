//! On each release, the recording agrees with UR's own log of the same process.

use crate::support::*;
use regex::Regex;
use serde_json::{Value, json};
use std::{process::Command, sync::LazyLock};

static CALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)(?:<---|--->) (ur\w+)\((.*?)\) -> (\w+);\n").unwrap());
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^0x\w+( \(\x01?\))?$").unwrap());
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").unwrap());

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    TOKEN.find_iter(text).map(|token| token.as_str()).map(|token| match token {
        "true" => "1",
        "false" => "0",
        _ => token,
    })
}

/// Our value in the log's words. It shows raw bytes only by their address.
fn flatten(value: &Value, out: &mut String) {
    match value {
        Value::Array(list) => list.iter().for_each(|item| flatten(item, out)),
        Value::Object(fields) => {
            let is_scalar = value["type"] == "UR_EXP_KERNEL_ARG_TYPE_VALUE";
            for (name, field) in fields.iter().filter(|(name, _)| !(is_scalar && *name == "value")) {
                *out += &format!(" {name}");
                flatten(field, out);
            }
        }
        Value::Null => *out += " nullptr",
        Value::String(text) => *out += &format!(" {text}"),
        _ => *out += &format!(" {value}"),
    }
}

/// Returns how many parameters could be compared. Those that `is_beyond_log` says so of are not.
fn compare(call: &Value, logged: &str, is_beyond_log: fn(&str, &Value) -> bool) -> usize {
    let args = call["args"].as_object().unwrap();
    // The log prints such a string up to a NUL, which it need not have.
    if logged.contains(".pString = ") {
        return 0;
    }
    // The log leaves a brace open there.
    let logged = logged.replace("<unknown>", "<unknown>}");
    let (mut rest, mut compared) = (&*logged, 0);
    for (name, value) in args.iter().rev() {
        let is_outermost =
            |&(at, _): &(usize, &str)| rest[at..].matches('{').count() == rest[at..].matches('}').count();
        let label = format!(".{name} = ");
        let (at, _) = rest.rmatch_indices(&label).find(is_outermost).unwrap_or_else(|| panic!("no {name} in {logged}"));
        // Old builds print a `ur_bool_t` as a byte.
        let shown = &rest[at + label.len()..].trim_end_matches(", ").replace("= \0", "= 0").replace("= \x01", "= 1");
        rest = &rest[..at];
        let only_address = ADDRESS.is_match(shown) && !value.as_str().is_some_and(|text| text.starts_with("0x"));
        let unset = value.is_null() && (call["result"] != "UR_RESULT_SUCCESS" || shown == "{}");
        if only_address || unset || shown.contains("unknown enumerator") || is_beyond_log(name, value) {
            continue;
        }
        let mut ours = String::new();
        flatten(value, &mut ours);
        // The log shows native handles in decimal.
        let decimal =
            |token: &str| u64::from_str_radix(token.strip_prefix("0x")?, 16).ok().map(|number| number.to_string());
        let mut theirs = tokens(shown);
        assert!(
            tokens(&ours)
                .all(|token| theirs.any(|theirs| theirs == token || decimal(token).as_deref() == Some(theirs))),
            "{}: {name} is {value}, and logged as {shown}",
            call["name"]
        );
        compared += 1;
    }
    compared
}

/// Returns the recorded calls that the log should have, and how many of them and of their values it did have.
pub fn hold_against_log(lab: &Lab, log: &str, is_beyond_log: fn(&str, &Value) -> bool) -> (Vec<Value>, usize, usize) {
    let logged: Vec<_> = CALL.captures_iter(log).collect();
    let mut calls = lab.calls();
    // The log leaves out the loader's own functions.
    calls.retain(|call| !call["name"].as_str().unwrap().starts_with("urLoader"));
    let (same, shutdown) = calls.split_at(logged.len());
    assert_eq!(names(same), logged.iter().map(|call| &call[1]).collect::<Vec<_>>());
    assert!(names(shutdown).iter().all(|name| ["urDeviceRelease", "urAdapterRelease"].contains(name)), "{shutdown:?}");
    let mut compared = 0;
    for (call, logged) in same.iter().zip(&logged) {
        assert_eq!(call["result"], logged[3]);
        compared += compare(call, &logged[2], is_beyond_log);
    }
    (calls, logged.len(), compared)
}

/// Of `tour.cpp`, which `record` runs. Returns the report.
pub fn tour_agrees_with_the_log(lab: &Lab, mut record: Command) -> Value {
    let log = record.arg("1.5").env("SYCL_UR_TRACE", "2").ok();
    assert!(!log.err.contains("urscope"), "{}", log.err);
    let (calls, logged, compared) = hold_against_log(lab, &log.out, |_, _| false);
    assert_eq!(calls.last().unwrap()["name"], "urAdapterRelease");
    assert!(logged > 80 && compared > 250, "{logged} calls, {compared} values");

    // What the log hides: the scalar's value, and which kernel is launched.
    let launch = calls.iter().find(|call| call["name"].as_str().unwrap().starts_with("urEnqueueKernelLaunch")).unwrap();
    assert_eq!((&launch["kernel"], &launch["args"]["pGlobalWorkSize"]), (&json!("axpy"), &json!([512])));
    let scalar = named(&calls, "urKernelSetArgValue")
        .first()
        .map_or(&launch["args"]["pArgs"][2]["value"], |call| &call["args"]["pArgValue"]);
    assert_eq!(scalar, "0000c03f");
    lab.report()
}

fn agrees_with_the_log(lab: Lab) {
    let (release, report) =
        (&*lab.runtime.release(), tour_agrees_with_the_log(&lab, lab.record("--device off", lab.sycl("tour.cpp"))));
    assert_eq!(report["processes"][0]["release"], release);
    assert_eq!(report["processes"][0]["entrance"], if release < "2026.2" { "symbols" } else { "adapter" });
    assert_eq!((&report["api"][0]["backend"], &report["completeness"]["complete"]), (&json!("opencl"), &json!(true)));
}

#[test]
fn up_to_2025_3() {
    releases().filter(|release| *release < "2026").map(Lab::new).for_each(agrees_with_the_log);
}

#[test]
fn from_2026_0() {
    releases().filter(|release| *release >= "2026").map(Lab::new).for_each(agrees_with_the_log);
}

/// It has the functions of 2026.0, and six more queries.
#[test]
#[ignore = "installs one more runtime: cargo xtask test --all"]
fn the_first_2026_1_has_a_schema_of_its_own() {
    agrees_with_the_log(Lab::with(Installation::of("2026.1.0").unwrap()));
    let has_query =
        |name| ur_abi::RELEASES.iter().any(|release| release.name == name && release.json.contains("XE_STACK_COUNT"));
    assert_eq!(["2026.0", "2026.1.0"].map(has_query), [false, true]);
}
