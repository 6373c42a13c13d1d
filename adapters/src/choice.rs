//! Picks a back end's source.

use crate::host::{Host, Options};
use crate::{cupti, library, pti, source::ActivitySource};
use anyhow::{Result, anyhow};
use ur_trace::settings::DeviceSource;

type Start = fn(&'static dyn Host, &Options) -> Result<&'static dyn ActivitySource>;

/// Starts the vendor's library for this back end. `None` if events are to be used.
pub fn start_library(
    backend: &str,
    host: &'static dyn Host,
    options: &Options,
) -> Option<(DeviceSource, &'static dyn ActivitySource)> {
    let (kind, profiler, start): (_, _, Start) = match backend {
        "cuda" => (DeviceSource::Cupti, &ur_host::CUPTI, cupti::start),
        "level_zero" => (DeviceSource::Pti, &ur_host::PTI, pti::start),
        _ => return None,
    };
    let forced = options.source == kind;
    // PTI pays for each node whether or not its record is wanted.
    if options.source == DeviceSource::Events || (kind == DeviceSource::Pti && options.whole_graphs && !forced) {
        return None;
    }
    let started = match library::rival(profiler) {
        Some(rival) if !forced => Err(anyhow!("{rival} may need it (--device {} takes it anyway)", kind.name())),
        _ => start(host, options),
    };
    match started {
        Ok(source) => Some((kind, source)),
        Err(error) => {
            let name = profiler.name;
            host.tell(&format!("device times on {backend} come from UR events, and not from {name}: {error:#}"));
            None
        }
    }
}
