//! Picks and starts each back end's source.

use super::{cupti, events, pti};
use crate::config::{Config, variable};
use crate::entrance::below;
use crate::entrance::module::{self, Module};
use crate::recorder::Recorder;
use anyhow::{Result, bail, ensure};
use std::sync::Mutex;
use ur_host::Profiler;
use ur_trace::{format::notes::Note, settings::DeviceSource};

/// By back end. The lock also makes a second thread wait until the source is ready for its work.
static CHOSEN: Mutex<Vec<(String, DeviceSource)>> = Mutex::new(Vec::new());

/// Both libraries serve one client at a time, and the last one to ask takes the records.
fn rival(profiler: &Profiler) -> Option<String> {
    let rivals = ["libkineto", "libtorch_cpu", "libunitrace", profiler.stem];
    let loaded = module::all().into_iter().find(|path| rivals.iter().any(|rival| module::is_named(path, rival)));
    loaded
        .map(|path| path.display().to_string())
        .or(variable("CUDA_INJECTION64_PATH").filter(|_| profiler.name == "CUPTI"))
}

/// The copy that is loaded, since a second one would be refused, or else the first that opens.
pub(super) fn open(profiler: &Profiler) -> Result<Module> {
    if let Some(loaded) =
        module::all().iter().filter(|path| module::is_named(path, profiler.stem)).find_map(|path| Module::loaded(path))
    {
        return Ok(loaded);
    }
    let beside: Vec<_> = module::all().iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
    let mut errors = Vec::new();
    for path in profiler.candidates(&beside) {
        // PTI 0.x is a front for this library, which it finds only on the linker's path. Both have the same functions.
        let behind =
            Some(path.with_file_name("libpti.so")).filter(|it| path.ends_with("libpti_view.so.0") && it.exists());
        let path = behind.unwrap_or(path);
        match Module::open(&path) {
            Ok(module) => return Ok(module),
            Err(error) if path.exists() || variable(profiler.variable).is_some() => errors.push(error.to_string()),
            Err(_) => {}
        }
    }
    bail!(errors.into_iter().next().unwrap_or(format!("it was not found: {}", profiler.advice)))
}

fn choose(backend: &str, config: &Config) -> DeviceSource {
    let (native, profiler, start): (_, _, fn(&Config) -> Result<()>) = match backend {
        "cuda" => (DeviceSource::Cupti, &ur_host::CUPTI, cupti::start),
        "level_zero" => (DeviceSource::Pti, &ur_host::PTI, pti::start),
        _ => return DeviceSource::Events,
    };
    let forced = config.device == native;
    // PTI pays for each node whether or not its record is wanted.
    if config.device == DeviceSource::Events || (native == DeviceSource::Pti && config.whole_graphs && !forced) {
        return DeviceSource::Events;
    }
    let attempt = || {
        let rival = rival(profiler).filter(|_| !forced);
        ensure!(
            rival.is_none(),
            "{} may need it (--device {} takes it anyway)",
            rival.unwrap_or_default(),
            native.name()
        );
        start(config)
    };
    attempt().map(|()| native).unwrap_or_else(|error| {
        Recorder::tell(&format!(
            "device times on {backend} come from UR events, and not from {}: {error:#}",
            profiler.name
        ));
        DeviceSource::Events
    })
}

/// Starts the source for this device's back end, unless that has been done. Returns which it is.
///
/// # Safety
/// The program is using the device.
pub(super) unsafe fn start_for(device: u64) -> Option<(String, DeviceSource)> {
    let config = Config::switch_on();
    let backend = match Recorder::get() {
        Some(recorder) => recorder.object(device)?.backend?,
        // Only `ur.adapter.cuda.call` needs a source without a recording.
        // SAFETY: as for the caller.
        None => unsafe { below::backend_of_device(device) }.filter(|backend| backend == "cuda" && config.sinks.xpti)?,
    };
    let mut chosen = CHOSEN.lock().unwrap();
    if !chosen.iter().any(|(known, _)| *known == backend) {
        let source = choose(&backend, config);
        if source == DeviceSource::Events && config.driver {
            Recorder::tell(&format!("driver calls on {backend} are not recorded: that takes CUPTI or PTI"));
        }
        if let Some(recorder) = Recorder::get() {
            if source == DeviceSource::Events {
                events::start()?;
            }
            recorder.note(&Note::Activity { backend: backend.clone(), source: source.name().into() });
        }
        chosen.push((backend.clone(), source));
    }
    chosen.iter().find(|(known, _)| *known == backend).cloned()
}
