//! Each stack is stored once, however many calls have it.

use crate::support::*;
use serde_json::{Value, json};
use std::{collections::HashMap, fs};

fn record(lab: &Lab, flags: &str) {
    lab.record(flags, lab.sycl("periodic.cpp")).args(["5000", "2", "0", "0"]).ok();
}

#[test]
fn stacks_enlarge_no_export_by_a_tenth() {
    let lab = Lab::latest();
    let sizes = |flags| {
        record(&lab, flags);
        lab.urscope("export rec --format kineto -o kineto").ok();
        lab.urscope("export rec -o trace.json").ok();
        ["trace.json", "kineto/rank-0.json"].map(|file| fs::metadata(lab.path(file)).unwrap().len())
    };
    let (plain, stacked) = (sizes(""), sizes("--stacks"));
    assert!(plain.iter().zip(stacked).all(|(plain, stacked)| stacked < plain / 10 * 11), "{plain:?} and {stacked:?}");
}

#[test]
fn a_slice_has_its_line_and_the_number_of_a_stack_that_is_drawn_once() {
    let lab = Lab::latest();
    record(&lab, "--stacks");
    lab.urscope("export rec -o trace.json").ok();
    let (trace, calls) = (lab.json("trace.json"), lab.calls());
    let of = |category: &'static str| items(&trace["traceEvents"]).iter().filter(move |event| event["cat"] == category);
    let stacks: HashMap<_, &Value> =
        of("stack").map(|event| (event["name"].as_str().unwrap(), &event["args"])).collect();
    assert!(stacks.len() == of("stack").count() && (3..100).contains(&stacks.len()), "{:?}", stacks.keys());
    assert_eq!(of("ur.call").count(), calls.len());
    for (slice, call) in
        of("ur.call").map(|event| &event["args"]).zip(&calls).filter(|(_, call)| call["stack"].is_array())
    {
        let stack = stacks[&*format!("stack {}", slice["stack"])];
        assert_eq!(json!([stack["frames"], stack["source"]]), json!([call["stack"], call["source"]]));
        assert_eq!(slice["source"]["line"], call["source"]["line"]);
    }
    assert!(of("device").all(|event| event["args"]["source"]["line"].is_u64()));
}

#[test]
#[ignore = "needs Chromium: cargo xtask test --all"]
fn perfetto_leads_from_a_call_to_its_stack() {
    let lab = Lab::latest();
    record(&lab, "--stacks");
    let query = "select count(*) from slice call join slice stack
        on stack.name = 'stack ' || extract_arg(call.arg_set_id, 'debug.stack')
        where call.name = 'urEnqueueUSMMemcpy' and extract_arg(stack.arg_set_id, 'debug.frames[0]') is not null";
    let Some(answers) = lab.perfetto("rec", &[query]) else { return };
    assert_has(&answers[0].to_string(), "500");
}

#[test]
fn a_stack_that_is_known_again_is_the_one_that_the_call_has() {
    let lab = Lab::latest();
    let program = lab.build("trails.cpp", &[xtask::compile::DIRECT, &["-O2", "-g", "-pthread"]].concat());
    lab.record("--stacks", program).ok();
    let calls = lab.calls();
    let made = named(&calls, "urMemBufferCreate");
    assert_eq!(made.len(), 63 * 4 * 4);
    for call in made {
        let frames = items(&call["stack"]).iter().map(|frame| frame.as_str().unwrap());
        let turns = frames.take_while(|frame| !frame.ends_with(" rounds")).map(|frame| frame.ends_with(" growing"));
        // The outermost is always `plain`, and stands for no bit.
        let way = turns.fold(1, |way, is_growing| way * 2 + u64::from(is_growing)) / 2;
        assert_eq!(call["args"]["size"], way, "{call}");
    }
}
