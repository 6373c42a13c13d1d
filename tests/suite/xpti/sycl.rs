//! `--sycl`, and living beside other subscribers.

use super::*;
use serde_json::{Value, json};
use xtask::level_zero::{StandIn, pti};

/// The line of `lines.cpp` that ends with this comment.
fn line(comment: &str) -> usize {
    1 + include_str!("../../programs/lines.cpp")
        .lines()
        .position(|line| line.ends_with(&format!("// {comment}")))
        .unwrap()
}

fn lines<'a>(events: impl IntoIterator<Item = &'a Value>) -> Value {
    events.into_iter().map(|event| event["source"]["line"].clone()).collect()
}

fn check_nodes(events: &[Value]) {
    let nodes = of_kind(events, "node");
    let transfers =
        nodes.iter().filter(|node| node["type"] == "memory_transfer_node" && node["metadata"]["operation"].is_string());
    let keys = |node: &Value| ["value_set", "src_memory_ptr"].map(|key| !node["metadata"][key].is_null());
    let transfers: Vec<_> = transfers
        .map(|transfer| json!([transfer["metadata"]["operation"], transfer["metadata"]["memory_size"], keys(transfer)]))
        .collect();
    let (set, copy) = ([true, false], [false, true]);
    assert_eq!(
        json!(transfers),
        json!([["memset", 100, set], ["memcpy", 40, copy], ["memset", 200, set], ["memcpy", 80, copy]])
    );

    let groups: Vec<_> =
        nodes.iter().filter(|node| node["type"] == "command_group_node").map(|node| &node["node"]).collect();
    assert_eq!(groups.len(), 4);
    let edges: Vec<_> = of_kind(events, "edge").iter().map(|edge| [&edge["from"], &edge["to"]]).collect();
    let between_groups: Vec<_> = edges.iter().filter(|edge| edge.iter().all(|node| groups.contains(node))).collect();
    assert_eq!(json!(between_groups), json!(groups.windows(2).collect::<Vec<_>>()));
}

#[test]
fn calls_spans_and_nodes_know_their_lines() {
    for release in releases() {
        let lab = Lab::new(release);
        assert_eq!(lab.record("--sycl", lab.sycl("lines.cpp")).ok().err, "");
        let events = lab.events("rec");
        let [first, second, memset, memcpy] = ["first", "second", "memset", "memcpy"].map(line);
        let launches =
            events.iter().filter(|event| event["name"].as_str().unwrap().starts_with("urEnqueueKernelLaunch"));
        assert_eq!(lines(launches), json!([first, second, first, second]));
        assert_eq!(lines(named(&events, "urEnqueueUSMFill")), json!([memset, memset]));
        assert_eq!(lines(named(&events, "urUSMDeviceAlloc")), json!([line("malloc")]));
        assert_eq!(
            lines(of_kind(&events, "device").into_iter().take(8)),
            json!([memset, memcpy, memset, memcpy, first, second, first, second])
        );
        assert!(of_kind(&events, "wait").iter().any(|wait| wait["source"]["line"] == line("wait")));
        let source = &named(&events, "second")[0]["source"];
        assert!(source["file"].as_str().unwrap().ends_with("/lines.cpp") && source["function"] == "main", "{source}");
        check_nodes(&events);

        assert_has(
            &lab.urscope("print rec --only urEnqueueUSMFill").ok().out,
            &format!("> at lines.cpp:{memset} in main\n"),
        );
        let report: Value =
            serde_json::from_str(&lab.urscope("report rec --by source --format json").ok().out).unwrap();
        let row = named(items(&report["by"]["rows"]), &format!("lines.cpp:{first} in main"))[0];
        let time: u64 = named(&events, "first").iter().map(|span| duration(span)).sum();
        assert_eq!(json!([row["spans"], row["device_ns"]]), json!([2, time]));
    }
}

#[test]
fn an_ndebug_build_has_no_files_and_no_wrong_lines() {
    for release in among(SOME_RELEASES) {
        let lab = Lab::new(release);
        lab.record("--sycl", lab.build("lines.cpp", &[xtask::compile::SYCL, &["-DNDEBUG"]].concat())).ok();
        let events = lab.events("rec");
        assert!(events.iter().all(|event| event["source"]["file"].is_null()));
        for (name, comment) in
            [("fill", "memset"), ("copy host to device", "memcpy"), ("first", "first"), ("second", "second")]
        {
            // SYCL itself forgets the lines of some submissions.
            let found = &named(&events, name)[0]["source"]["line"];
            assert!(*found == line(comment) || (found.is_null() && name == comment), "{name} is at {found}");
        }
        check_nodes(&events);
        assert_has(&lab.urscope("report rec --by source").ok().out, &format!("line {} in main", line("memcpy")));
    }
}

#[test]
#[ignore = "needs Chromium and Perfetto: cargo xtask test --all"]
fn perfetto_shows_sources_and_dependencies() {
    let lab = Lab::latest();
    lab.urscope("run --sycl -o rec --").arg(lab.sycl("lines.cpp")).ok();
    let queries = [
        "select extract_arg(a.arg_set_id, 'args.source.line'), extract_arg(b.arg_set_id, 'args.source.line') from flow
         join slice a on a.id = slice_out join slice b on b.id = slice_in
         where a.name = 'task command_group_node' and b.name = a.name order by a.ts",
        "select count(*) from slice s join slice p on p.id = s.parent_id where s.name glob 'urEnqueueKernel*' and p.category = 'sycl'",
    ];
    let Some(answers) = lab.perfetto("rec.json", &queries) else { return };
    let (first, second) = (line("first"), line("second"));
    assert_eq!(json!(answers), json!([[[first, second], [second, first], [first, second]], [[4]]]));
}

#[test]
fn a_direct_clients_callback_gives_its_lines() {
    for release in among(SOME_RELEASES) {
        let lab = Lab::new(release);
        lab.record("", lab.direct("located.cpp")).ok();
        let calls = lab.calls();
        let retains = named(&calls, "urDeviceRetain");
        assert_eq!(retains[0]["source"], json!({"file": "dir/solver.c", "line": 20, "column": 3, "function": "solve"}));
        assert_eq!(lines(retains), json!([20, 21, 22]));
    }
}

#[test]
fn the_users_subscribers_keep_their_events() {
    for release in among(SOME_RELEASES) {
        let lab = Lab::new(release);
        let (program, theirs) = (lab.sycl("lines.cpp"), subscriber(&lab, "sycl_subscriber.cpp"));
        let untraced = subscribe(lab.command(&program), &theirs).ok().out;
        assert!(untraced.matches("node ").count() >= 8);
        // Through a shell, so that it is a child that has them.
        let mut traced = subscribe(lab.record("--sycl", "sh"), &theirs);
        assert_eq!(traced.args(["-c", "\"$0\"; true"]).arg(&program).ok().out, untraced);
        check_nodes(&lab.events("rec"));
        // Without the variable that enables them, they stay as quiet as they are untraced.
        assert_eq!(subscribe(lab.record("--sycl", &program), &theirs).env_remove("XPTI_TRACE_ENABLE").ok().out, "");
        let inherited = lab.record("--sycl", "env").ok().out;
        assert!(!inherited.contains("XPTI_") && !inherited.contains("UR_ENABLE_LAYERS"), "{inherited}");
    }
}

#[test]
#[ignore = "needs Level Zero's loader and PTI: cargo xtask test --all"]
fn pti_keeps_its_events_and_leaves_us_ours() {
    let Ok(stand_in) = StandIn::install() else { return skip("no Level Zero loader") };
    let lab = Lab::latest();
    let (program, client) = (lab.sycl("devices.cpp"), lab.build("pti_client.c", xtask::compile::SHARED));
    let run = |mut command: Command, variables: &[(&str, &OsStr)]| {
        stand_in.select(&mut command, &lab.runtime, 2).unwrap();
        command
            .envs(variables.iter().copied())
            .env("CLIENT_PTI", pti("1.2.0").unwrap().join("libpti_view.so.1"))
            .ok()
            .out
    };
    let located = || named(&lab.events("rec"), "task command_group_node").len() >= 20;

    // We load it.
    let theirs = subscriber(&lab, "sycl_subscriber.cpp");
    let nodes = |printed: String| printed.matches("node ").count();
    let ours =
        run(subscribe(lab.record("--sycl", &program), &theirs), &[("URSCOPE_PTI", pti("1.2.0").unwrap().as_ref())]);
    assert_eq!(nodes(ours), nodes(run(subscribe(lab.command(&program), &theirs), &[])));
    assert!(located() && lab.report()["device"]["sources"][0][1] == "pti");

    // The program loads it, and collects or does not. `env` keeps the client out of the urscope command.
    for collects in ["CLIENT_COLLECTS", "CLIENT_IDLES"] {
        let with_client = |mut command: Command, preload: String| {
            command.arg(format!("LD_PRELOAD={preload}")).arg(&program);
            run(command, &[(collects, "1".as_ref())])
        };
        let untraced = with_client(lab.command("env"), client.display().to_string());
        assert_eq!(untraced.contains("got 0 calls"), collects == "CLIENT_IDLES", "{untraced}");
        assert_eq!(with_client(lab.record("--sycl", "env"), format!("{LAYER}:{}", client.display())), untraced);
        assert!(located());
    }
}
