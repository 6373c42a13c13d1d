//! The layer's environment variables. Reading them changes nothing.

use anyhow::{Result, bail};
use std::{env, path::PathBuf};
use ur_host::variable;
use ur_trace::settings::{self, DeviceSource, Globs, RECORDING, Ranks, items, matches_function, names_functions};

pub const LAYER: &str = "UR_LAYER_URSCOPE";

#[derive(Debug, Default)]
pub struct Config {
    pub sinks: Sinks,
    /// The folder that the command made.
    pub recording: Option<PathBuf>,
    /// Absolute, since the program may change its directory. A folder, if the user named no file.
    pub output: PathBuf,
    pub output_is_named: bool,
    pub only: Vec<String>,
    pub skip: Vec<String>,
    pub ring: Option<u64>,
    pub monotonic_clock: bool,
    pub device: DeviceSource,
    pub whole_graphs: bool,
    pub driver: bool,
    pub sycl: bool,
    pub stacks: bool,
    pub sync: bool,
    pub tables: bool,
    pub watch: bool,
    pub paused: bool,
    pub no_code: bool,
    pub no_annotations: bool,
    /// With `--data`.
    pub data: Option<Data>,
    pub counters: bool,
    pub migrations: bool,
    /// Where raw extents go, if the user has said.
    pub spool: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Data {
    pub limit: u64,
    pub keeps_results: bool,
    /// For kernels and ranges.
    pub names: Globs,
    /// `None` for all of them.
    pub launches: Option<Ranks>,
}

impl Data {
    /// Whether the user has chosen among the launches.
    pub fn is_selective(&self) -> bool {
        self.launches.is_some() || !self.names.keeps_all()
    }

    /// Takes the patterns for kernels out of `only`.
    fn from_environment(config: &mut Config, complaints: &mut Vec<String>) -> Self {
        let only = std::mem::take(&mut config.only);
        let (functions, kernels) =
            only.iter().flat_map(|list| items(list)).map(String::from).partition(|pattern| names_functions(pattern));
        config.only = functions;
        let skip = config.skip.iter().flat_map(|list| items(list)).filter(|pattern| !matches_function(pattern));
        let launches = parsed(complaints, "URSCOPE_DATA_LAUNCHES", Ranks::parse_launches);
        Self {
            limit: parsed(complaints, "URSCOPE_DATA_LIMIT", settings::size).unwrap_or(settings::DATA_LIMIT),
            keeps_results: parsed(complaints, "URSCOPE_DATA_RESULTS", settings::switch).unwrap_or(false),
            names: Globs::new(&kernels, &skip.map(String::from).collect::<Vec<_>>()),
            launches,
        }
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Sinks {
    pub chrome: bool,
    pub record: bool,
    pub xpti: bool,
}

impl Sinks {
    /// The Chrome trace is made from a recording too.
    pub fn is_recorded(self) -> bool {
        self.chrome || self.record
    }
}

/// A bad value adds one complaint and leaves the default.
fn parsed<T>(complaints: &mut Vec<String>, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Option<T> {
    parse(&variable(name)?).inspect_err(|error| complaints.push(format!("{name} is ignored: {error}"))).ok()
}

/// Whether `UR_ENABLE_LAYERS` names this layer.
pub fn lists_layer(layer: &str) -> bool {
    variable("UR_ENABLE_LAYERS").is_some_and(|list| items(&list).any(|item| item.eq_ignore_ascii_case(layer)))
}

/// Whether the environment switches the layer on.
pub fn is_requested() -> bool {
    variable(RECORDING).is_some() || lists_layer(LAYER)
}

fn sinks(list: &str) -> Result<Sinks> {
    let mut sinks = Sinks::default();
    for item in items(list) {
        match item.to_lowercase().as_str() {
            "chrome" => sinks.chrome = true,
            "record" => sinks.record = true,
            "xpti" => sinks.xpti = true,
            _ => bail!("{item:?} is not one of: chrome, record, xpti"),
        }
    }
    Ok(sinks)
}

impl Config {
    /// Also returns what to tell the user of the values that were not understood.
    pub fn from_environment() -> (Self, Vec<String>) {
        let mut complaints = Vec::new();
        let mut is_on = |name| parsed(&mut complaints, name, settings::switch).unwrap_or(false);
        let [paused, driver, sycl, stacks, sync] =
            ["URSCOPE_PAUSED", "URSCOPE_DRIVER", "URSCOPE_SYCL", "URSCOPE_STACKS", "URSCOPE_SYNC"].map(&mut is_on);
        let no_annotations = is_on("URSCOPE_NO_ANNOTATIONS");
        let tables = is_on("URSCOPE_TABLES");
        let watch = is_on("URSCOPE_WATCH") && !is_on("URSCOPE_NO_WATCH");
        let [no_code, counters, migrations, no_migrations] =
            ["URSCOPE_NO_CODE", "URSCOPE_COUNTERS", "URSCOPE_MIGRATIONS", "URSCOPE_NO_MIGRATIONS"].map(is_on);
        let recording = env::var_os(RECORDING).filter(|path| !path.is_empty()).map(PathBuf::from);
        let mut sinks = parsed(&mut complaints, "URSCOPE_SINK", sinks).filter(|sinks| *sinks != Sinks::default());
        if recording.is_some() {
            sinks = Some(Sinks { record: true, chrome: false, xpti: sinks.is_some_and(|sinks| sinks.xpti) });
        }
        let mut config = Self {
            paused,
            sinks: sinks.unwrap_or(Sinks { chrome: true, ..Sinks::default() }),
            recording,
            output: env::current_dir().unwrap_or_default().join(env::var_os("URSCOPE_OUTPUT").unwrap_or_default()),
            output_is_named: variable("URSCOPE_OUTPUT").is_some(),
            only: variable("URSCOPE_ONLY").into_iter().collect(),
            skip: variable("URSCOPE_SKIP").into_iter().collect(),
            ring: parsed(&mut complaints, "URSCOPE_RING", settings::ring_size),
            device: parsed(&mut complaints, "URSCOPE_DEVICE", DeviceSource::parse).unwrap_or_default(),
            whole_graphs: parsed(&mut complaints, "URSCOPE_GRAPHS", settings::whole_graphs).unwrap_or(false),
            driver,
            sycl,
            stacks,
            sync,
            tables,
            watch,
            no_code,
            no_annotations,
            spool: variable("URSCOPE_SPOOL").and_then(|folder| std::path::absolute(folder).ok()),
            monotonic_clock: parsed(&mut complaints, "URSCOPE_CLOCK", settings::monotonic_clock).unwrap_or(false),
            counters,
            migrations: (migrations || counters) && !no_migrations,
            data: None,
        };
        if config.watch && !config.sinks.record {
            complaints.push("URSCOPE_WATCH is ignored: it needs URSCOPE_SINK=record".into());
            config.watch = false;
        }
        match parsed(&mut complaints, "URSCOPE_DATA", settings::switch) {
            Some(true) if config.sinks.record => {
                (config.data, config.sync) = (Some(Data::from_environment(&mut config, &mut complaints)), true)
            }
            Some(true) => complaints.push("URSCOPE_DATA is ignored: it needs URSCOPE_SINK=record".into()),
            _ => {}
        }
        (config, complaints)
    }
}
