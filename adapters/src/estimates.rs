//! What each source adds to the calls of a program inside the adapter or the driver, where no clock of ours can tell
//! it from the call's own time. docs/performance.md has the measurements. PTI has none, since it has run on no real GPU.

use ur_trace::{format::notes::Estimates, settings::DeviceSource};

/// `is_sampled` says that only a few launches are timed.
pub fn of(source: DeviceSource, backend: &str, is_sampled: bool) -> Estimates {
    let launch = |launch_percent, launch| Estimates { launch_percent, launch, ..Estimates::default() };
    match (source, backend) {
        (DeviceSource::Cupti, _) => Estimates { once: 15_000_000, ..launch(25, 4_000) },
        (DeviceSource::Events, "cuda") => launch(75, 16_000),
        (DeviceSource::Events, "opencl") if !is_sampled => launch(30, 1_000),
        _ => Estimates::default(),
    }
}
