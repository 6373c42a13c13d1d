//! The workloads of `urscope bench` under criterion, on the CPU device: `cargo bench --bench calls`.

#[path = "../src/bench/way.rs"]
#[allow(dead_code)]
mod way;

use criterion::{Criterion, criterion_group, criterion_main};
use std::time::Duration;
use way::{Target, Way};
use xtask::runtime::Installation;

fn calls(criterion: &mut Criterion) {
    let runtime = Installation::latest().unwrap();
    let (urscope, loader) = (env!("CARGO_BIN_EXE_urscope"), runtime.lib().join(ur_abi::SHARED_LOADER));
    let header = runtime.api_header().ok();
    let target = Target {
        urscope: urscope.as_ref(),
        layer: env!("LAYER_FILE").as_ref(),
        loader: &loader,
        header: header.as_deref(),
        device: 0,
    };
    for (workload, ways) in
        [("floor", &[Way::Untraced][..]), ("retain", Way::ALL), ("varied", Way::ALL), ("launch", Way::ALL)]
    {
        let mut group = criterion.benchmark_group(workload);
        group.sample_size(20).warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
        for way in ways.iter().filter(|way| !way.is_cupti()) {
            let mut worker =
                way.start(runtime.command(urscope).unwrap(), target).unwrap().expect("the package has every peer");
            group.bench_function(way.label(), |bencher| {
                bencher.iter_custom(|count| Duration::from_nanos(worker.run(workload, count).unwrap()[0].max(1)));
            });
        }
    }
}

criterion_group!(benches, calls);
criterion_main!(benches);
