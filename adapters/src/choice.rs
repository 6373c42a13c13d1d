//! Picks a back end's source.

use crate::events::clock::{DeviceClock, NO_CLOCK};
use crate::host::{Host, Options};
use crate::{cuda, cupti, pti, source::ActivitySource};
use anyhow::{Result, anyhow};
use ur_trace::settings::DeviceSource;

type Start = fn(&'static dyn Host, &Options) -> Result<&'static dyn ActivitySource>;

/// Before an adapter starts its driver.
pub fn prepare_libraries(options: &Options) {
    if !options.wants_events()
        && (options.source == DeviceSource::Cupti || cupti::SEARCH.rival().is_none())
        && !cupti::is_set_up()
        && !cuda::adapters().is_empty()
    {
        cupti::set_up_early();
    }
}

/// Starts the vendor's library for the back end of this device. `None` if events are to be used.
pub fn start_library(
    backend: &str,
    device: u64,
    host: &'static dyn Host,
    options: &Options,
) -> Option<(DeviceSource, &'static dyn ActivitySource)> {
    let (kind, search, start): (_, _, Start) = match backend {
        "cuda" => (DeviceSource::Cupti, &cupti::SEARCH, cupti::start),
        "level_zero" => (DeviceSource::Pti, &pti::SEARCH, pti::start),
        _ => return None,
    };
    let forced = options.source == kind;
    // PTI pays for each node whether or not its record is wanted.
    if options.wants_events() || (kind == DeviceSource::Pti && options.whole_graphs && !forced) {
        return None;
    }
    let clock = DeviceClock::new(device, backend);
    let started = match search.rival() {
        Some(rival) if !forced => Err(anyhow!("{rival} may need it (--device {} takes it anyway)", kind.name())),
        // PTI would abort the program at its first launch, even if it were asked only for driver calls.
        _ if clock.was_refused(clock.now(host)) => Err(anyhow!(NO_CLOCK)),
        _ => start(host, options),
    };
    match started {
        Ok(source) => Some((kind, source)),
        Err(error) => {
            if kind == DeviceSource::Cupti {
                cupti::give_clock_back();
            }
            let name = search.name();
            host.tell(&format!("device times on {backend} come from UR events, and not from {name}: {error:#}"));
            None
        }
    }
}
