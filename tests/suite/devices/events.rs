//! UR's event profiling, on the real CPU device.

use super::*;

#[test]
fn every_release_times_its_work() {
    for release in releases() {
        let lab = Lab::new(release);
        assert_eq!(lab.record("", lab.sycl("devices.cpp")).arg("plain").ok().err, "");
        Traced::read(&lab, "events").check_plain_work();
    }
}

#[test]
fn a_replay_is_one_span_that_lists_its_nodes() {
    for release in entrances() {
        let lab = Lab::new(release);
        assert_eq!(lab.record("", lab.sycl("devices.cpp")).ok().out, "30 16843009\n");
        let traced = Traced::read(&lab, "events");
        assert_eq!((named(&traced.spans, "plain").len(), traced.check_whole_graphs().len()), (20, 5));
    }
}

#[test]
fn the_report_adds_up_the_spans() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("devices.cpp")).ok();
    let Traced { spans, report, calls, .. } = Traced::read(&lab, "events");
    let (activity, plain) = (&report["device"], named(&spans, "plain"));
    let row = named(items(&activity["kernels"]), "plain")[0];
    let delay: u64 =
        plain.iter().map(|span| number(&span["start_ns"]) - number(&calls[&number(&span["call"])]["start_ns"])).sum();
    let total: u64 = plain.iter().map(|span| duration(span)).sum();
    assert_eq!(json!([row["calls"], row["total_ns"], row["average_delay_ns"]]), json!([20, total, delay / 20]));
    let copy = named(items(&activity["transfers"]), "host to device")[0];
    assert_eq!(number(&copy["bytes_per_second"]), (262_144e9 / duration(&spans[0]) as f64) as u64);

    let (mut busy, mut end) = (0, 0);
    for span in &spans {
        busy += number(&span["end_ns"]).saturating_sub(number(&span["start_ns"]).max(end));
        end = end.max(number(&span["end_ns"]));
    }
    let device = &activity["devices"][0];
    assert_eq!(
        json!([device["busy_ns"], device["idle_ns"]]),
        json!([busy, end - number(&spans[0]["start_ns"]) - busy])
    );
    assert_eq!(report["memory"]["device"], json!({"allocations": 1, "peak_bytes": 1 << 18, "final_bytes": 0}));
    assert_eq!(names(&lab.events("rec --only known --skip urKernel*")), ["urEnqueueKernelLaunchWithArgsExp", "known"]);
}

#[test]
#[ignore = "needs Chromium and Perfetto: cargo xtask test --all"]
fn perfetto_shows_queues_arrows_and_memory() {
    let lab = Lab::latest();
    lab.urscope("run -o rec --").arg(lab.sycl("devices.cpp")).ok();
    let queries = [
        "select count(*), count(distinct track_id) >= 3 from slice where category = 'device'",
        "select count(*) from flow join slice a on a.id = slice_out join slice b on b.id = slice_in
         where extract_arg(a.arg_set_id, 'args.id') = extract_arg(b.arg_set_id, 'args.call')",
        "select count(*) from thread where name glob 'queue#? on *' and name not glob '*lane*'",
        "select value from counter join counter_track t on t.id = track_id where t.name glob 'device memory*' order by ts",
    ];
    let Some(answers) = lab.perfetto("rec.json", &queries) else { return };
    assert_eq!(json!(answers), json!([[[29, 1]], [[29]], [[3]], [[1 << 18], [0]]]));

    // Each kernel of a graph has its own arrow, and none leads from one kernel to the next.
    lab.urscope("export rec --format perfetto -o rec.pftrace").ok();
    let on_device = "(select track_id from slice where category = 'device')";
    let arrows = ["slice_in", "slice_out"]
        .map(|end| format!("select count(*) from flow join slice on slice.id = {end} where track_id in {on_device}"));
    assert_eq!(json!(lab.perfetto("rec.pftrace", &[&arrows[0], &arrows[1]])), json!([[[29]], [[0]]]));
}

#[test]
fn the_program_cannot_tell() {
    for release in releases() {
        let lab = Lab::new(release);
        let program = lab.direct("observer.cpp");
        let untraced = lab.command(&program).ok().out;
        assert_eq!(lab.record("", &program).ok().out, untraced);
        let events = lab.events("rec");
        assert_eq!(events.iter().filter(|event| event["type"] == "fill").count(), 4);
        // Our own calls, flag and events are not in the trace.
        assert_eq!(named(&events, "urEventRetain").len(), 0);
        assert_eq!(named(&events, "urQueueCreate")[0]["args"]["pProperties"], Value::Null);
        assert_eq!(named(&events, "urEnqueueUSMFill")[1]["args"]["phEvent"], Value::Null);

        // The check keeps one count for each address. Up to 2025.1 it misses the making of a launch's event, so two
        // events give one line or two, as the heap reuses the address or not. The sums do not depend on that.
        let leaks = |mut command: std::process::Command| {
            let log = command
                .env("UR_ENABLE_LAYERS", "UR_LAYER_LEAK_CHECKING")
                .env("UR_LOG_VALIDATION", "level:error;output:stdout");
            let log = log.ok().out;
            let counts =
                log.split("Retained ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<i64>().unwrap());
            let (leaked, excess): (Vec<i64>, Vec<i64>) = counts.partition(|&count| count > 0);
            // A new queue may get the address of such an event, traced or not. The check then says that it exists, drops
            // its making, and so finds one release too many. That making is counted back in here.
            let [missing, dropped] = ["nonexistent", "already exists"].map(|text| log.matches(text).count() as i64);
            (missing - dropped, leaked.iter().sum::<i64>(), excess.iter().sum::<i64>() + dropped)
        };
        let untraced = leaks(lab.command(&program));
        assert_eq!(leaks(lab.record("", &program)), untraced);
        for mut other_heap in [lab.command(&program), lab.record("", &program)] {
            other_heap.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
            assert_eq!(leaks(other_heap), untraced);
        }
    }
}

#[test]
fn launches_without_a_record_are_counted_and_explained() {
    let lab = Lab::latest();
    lab.record("", lab.direct("observer.cpp")).arg("die").exits(137);
    let report = lab.urscope("report rec").ok().out;
    assert_has(&report, "1 submission has no device record: the process ended before their records were collected.");

    lab.record("--device OFF", lab.direct("observer.cpp")).ok();
    assert!(lab.events("rec").iter().all(|event| event["kind"] == "call"));
    assert_eq!(lab.report()["device"]["unmeasured"], 0);
}
