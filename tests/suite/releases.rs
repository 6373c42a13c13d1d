//! On each release, the recording agrees with UR's own log of the same process.

use crate::support::*;
use regex::Regex;
use serde_json::{Value, json};
use std::sync::LazyLock;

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

/// Returns how many parameters could be compared.
fn compare(call: &Value, logged: &str) -> usize {
    let args = call["args"].as_object().unwrap();
    let (mut rest, mut compared) = (logged, 0);
    for (name, value) in args.iter().rev() {
        let (before, shown) =
            rest.rsplit_once(&format!(".{name} = ")).unwrap_or_else(|| panic!("no {name} in {logged}"));
        let shown = shown.trim_end_matches(", ");
        rest = before;
        let only_address = ADDRESS.is_match(shown) && !value.as_str().is_some_and(|it| it.starts_with("0x"));
        let unset = value.is_null() && (call["result"] != "UR_RESULT_SUCCESS" || shown == "{}");
        if only_address || unset {
            continue;
        }
        let mut ours = String::new();
        flatten(value, &mut ours);
        // The log shows native handles in decimal.
        let decimal = |token: &str| u64::from_str_radix(token.strip_prefix("0x")?, 16).ok().map(|it| it.to_string());
        let mut theirs = tokens(shown);
        assert!(
            tokens(&ours).all(|token| theirs.any(|it| it == token || decimal(token).as_deref() == Some(it))),
            "{}: {name} is {value}, and logged as {shown}",
            call["name"]
        );
        compared += 1;
    }
    compared
}

fn agrees_with_the_log(release: &str) {
    let lab = Lab::new(release);
    let log = lab.record("--device off", lab.sycl("tour.cpp")).arg("1.5").env("SYCL_UR_TRACE", "2").ok();
    assert!(!log.err.contains("urscope"), "{}", log.err);
    let logged: Vec<_> = CALL.captures_iter(&log.out).collect();
    let mut calls = lab.calls();
    // The log leaves out the loader's own functions.
    calls.retain(|call| !call["name"].as_str().unwrap().starts_with("urLoader"));
    let (same, shutdown) = calls.split_at(logged.len());
    assert_eq!(names(same), logged.iter().map(|call| &call[1]).collect::<Vec<_>>());
    assert!(names(shutdown).iter().all(|name| ["urDeviceRelease", "urAdapterRelease"].contains(name)), "{shutdown:?}");
    assert_eq!(calls.last().unwrap()["name"], "urAdapterRelease");
    let mut compared = 0;
    for (call, logged) in same.iter().zip(&logged) {
        assert_eq!(call["result"], logged[3]);
        compared += compare(call, &logged[2]);
    }
    assert!(same.len() > 80 && compared > 250, "{} calls, {compared} values", same.len());

    // What the log hides: the scalar's value, and which kernel is launched.
    let launch = calls.iter().find(|call| call["name"].as_str().unwrap().starts_with("urEnqueueKernelLaunch")).unwrap();
    assert_eq!((&launch["kernel"], &launch["args"]["pGlobalWorkSize"]), (&json!("axpy"), &json!([512])));
    let scalar = named(&calls, "urKernelSetArgValue")
        .first()
        .map_or(&launch["args"]["pArgs"][2]["value"], |it| &it["args"]["pArgValue"]);
    assert_eq!(scalar, "0000c03f");

    let report = lab.report();
    assert_eq!(report["processes"][0]["release"], release);
    assert_eq!(report["processes"][0]["entrance"], if release < "2026.2" { "symbols" } else { "adapter" });
    assert_eq!((&report["api"][0]["backend"], &report["completeness"]["complete"]), (&json!("opencl"), &json!(true)));
}

#[test]
fn up_to_2025_3() {
    releases().filter(|release| *release < "2026").for_each(agrees_with_the_log);
}

#[test]
fn from_2026_0() {
    releases().filter(|release| *release >= "2026").for_each(agrees_with_the_log);
}
