//! What to record. The command's flags and the layer's variables share these parsers.

use anyhow::{Context, Result, ensure};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{ffi::OsString, path::Path, path::PathBuf};
use wildmatch::WildMatch;

/// Set by the command to the folder that it made. It switches the layer on, whatever the program does to
/// `UR_ENABLE_LAYERS`.
pub const RECORDING: &str = "URSCOPE_RECORDING";
/// The `ur_api.h` of the program's UR.
pub const UR_HEADER: &str = "URSCOPE_UR_HEADER";

pub const MIN_RING: u64 = 256 << 10;
/// What `--data-limit` is unless it is given.
pub const DATA_LIMIT: u64 = 4 << 30;

/// The items of a list that was typed with commas or semicolons, and perhaps spaces.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';']).map(str::trim).filter(|item| !item.is_empty())
}

/// `64M`, `64 MB` and `64MiB` all mean 64 × 2²⁰ bytes.
pub fn size(text: &str) -> Result<u64> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    size.ok().with_context(|| format!("{text:?} is not a size, such as 64M"))
}

pub fn ring_size(text: &str) -> Result<u64> {
    let size = size(text)?;
    ensure!(size >= MIN_RING, "a ring of {size} bytes is too small: the least is 256K");
    Ok(size)
}

/// Nanoseconds, from `1.5s` or `200 ms`.
pub fn time(text: &str) -> Result<u64> {
    let text = text.trim().to_lowercase().replace(['µ', 'μ'], "u").replace(' ', "");
    ensure!(text == "0" || text.parse::<f64>().is_err(), "it needs a unit: {text}s, {text}ms, {text}us or {text}ns");
    let zero = if text.starts_with('.') { "0" } else { "" };
    let time =
        humantime::parse_duration(&format!("{zero}{text}")).context("it is not a time, such as 1.5s or 200ms")?;
    time.as_nanos().try_into().context("it is too long")
}

/// `--rank`. With none listed, it holds all.
#[derive(Debug, Clone, Default)]
pub struct Ranks(Vec<std::ops::RangeInclusive<u32>>);

impl Ranks {
    /// From `3` or `0,4-7`.
    pub fn parse(text: &str) -> Result<Self> {
        Self::of(text).with_context(|| format!("{text:?} is not a list of ranks, such as 3 or 0,4-7"))
    }

    /// The same, for `--data-launches`. They count from 1.
    pub fn parse_launches(text: &str) -> Result<Self> {
        let launches =
            Self::of(text).with_context(|| format!("{text:?} is not a list of launches, such as 7 or 1,90-99"))?;
        ensure!(launches.0.iter().all(|range| *range.end() > 0), "launches count from 1");
        Ok(launches)
    }

    fn of(text: &str) -> Option<Self> {
        let span = |item: &str| {
            let (first, last) = item.split_once('-').or(item.split_once("..")).unwrap_or((item, item));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|span| !span.is_empty())
        };
        items(text).map(span).collect::<Option<Vec<_>>>().filter(|spans| !spans.is_empty()).map(Self)
    }

    pub fn join(lists: &[Self]) -> Self {
        Self(lists.iter().flat_map(|list| list.0.clone()).collect())
    }

    pub fn holds(&self, rank: u32) -> bool {
        self.0.is_empty() || self.0.iter().any(|span| span.contains(&rank))
    }
}

/// The position of `text` in `names`, whatever its case.
fn one_of(text: &str, names: &[&str]) -> Result<usize> {
    let position = names.iter().position(|name| name.eq_ignore_ascii_case(text.trim()));
    position.with_context(|| format!("{text:?} is not one of: {}", names.join(", ")))
}

/// Whether `URSCOPE_CLOCK` rules the cycle counter out.
pub fn monotonic_clock(text: &str) -> Result<bool> {
    Ok(one_of(text, &["auto", "monotonic"])? == 1)
}

/// Whether `--graphs` asks for one span per replay.
pub fn whole_graphs(text: &str) -> Result<bool> {
    Ok(one_of(text, &["nodes", "whole"])? == 1)
}

/// The variable of a flag that takes no value.
pub fn switch(text: &str) -> Result<bool> {
    Ok(!text.trim().is_empty() && one_of(text, &["0", "1", "false", "true", "off", "on", "no", "yes"])? % 2 == 1)
}

/// Where device activity comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum DeviceSource {
    #[default]
    Auto,
    Cupti,
    Pti,
    Events,
    Off,
    /// Events, for a share of the launches.
    Sampled,
}

impl DeviceSource {
    const NAMES: [&str; 6] = ["auto", "cupti", "pti", "events", "off", "sampled"];

    pub fn parse(text: &str) -> Result<Self> {
        Ok([Self::Auto, Self::Cupti, Self::Pti, Self::Events, Self::Off, Self::Sampled][one_of(text, &Self::NAMES)?])
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// `path` with `pid` in place of each `%p`.
pub fn with_pid(path: &Path, pid: u32) -> PathBuf {
    let mut bytes = path.as_os_str().as_bytes().to_vec();
    while let Some(at) = bytes.windows(2).position(|window| window == b"%p") {
        bytes.splice(at..at + 2, pid.to_string().bytes());
    }
    OsString::from_vec(bytes).into()
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Whether a pattern matches a function of some release.
pub fn matches_function(pattern: &str) -> bool {
    let glob = WildMatch::new_case_insensitive(pattern);
    ur_abi::RELEASES.iter().flat_map(|release| release.functions).any(|name| glob.matches(name))
}

/// Whether a pattern of `--only` is meant for UR's functions, and not for kernels.
pub fn names_functions(pattern: &str) -> bool {
    pattern.to_lowercase().starts_with("ur") && matches_function(pattern)
}

/// `--only` and `--skip`. Letter case does not matter.
#[derive(Debug, Clone, Default)]
pub struct Globs {
    only: Vec<WildMatch>,
    skip: Vec<WildMatch>,
}

impl Globs {
    pub fn new(only: &[String], skip: &[String]) -> Self {
        let all =
            |lists: &[String]| lists.iter().flat_map(|list| items(list)).map(WildMatch::new_case_insensitive).collect();
        Self { only: all(only), skip: all(skip) }
    }

    /// Whether to keep something that goes by these names. An empty one matches nothing.
    pub fn keeps(&self, names: &[&str]) -> bool {
        let any = |globs: &[WildMatch]| {
            globs.iter().any(|glob| names.iter().any(|name| !name.is_empty() && glob.matches(name)))
        };
        (self.only.is_empty() || any(&self.only)) && !any(&self.skip)
    }

    pub fn keeps_all(&self) -> bool {
        self.only.is_empty() && self.skip.is_empty()
    }

    /// The patterns that match none of `names`, which are probably misspelt.
    pub fn unmatched(&self, names: &[&str]) -> Vec<String> {
        let unmatched = self.only.iter().chain(&self.skip).filter(|glob| !names.iter().any(|name| glob.matches(name)));
        unmatched.map(WildMatch::pattern).collect()
    }
}

/// The folder that a variable names. A relative path counts as none.
pub fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// urscope's own folder in the user's cache.
pub fn cache_folder() -> Option<PathBuf> {
    Some(folder_in("XDG_CACHE_HOME").or(folder_in("HOME").map(|home| home.join(".cache")))?.join("urscope"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_as_people_type_them() {
        for text in ["64M", "64m", "64MiB", "64 MB", " 64mib ", "67108864", "0.0625G"] {
            assert_eq!(ring_size(text).unwrap(), 64 << 20, "{text}");
        }
        assert!(ring_size("lots").unwrap_err().to_string().contains("\"lots\" is not a size"));
        assert!(ring_size("64").unwrap_err().to_string().contains("too small"));
    }

    #[test]
    fn times_as_people_type_them() {
        for text in ["1.5s", "1500ms", " 1.5 S ", "1500000µs", "1500000us", "1s 500ms", "1.5sec", ".025m"] {
            assert_eq!(time(text).unwrap(), 1_500_000_000, "{text}");
        }
        assert_eq!(time("0").unwrap(), 0);
        assert!(time("1.5").unwrap_err().to_string().contains("needs a unit"));
        assert!(time("soon").unwrap_err().to_string().contains("not a time"));
    }

    #[test]
    fn ranks_as_people_type_them() {
        for text in ["0,4-6", " 0, 4 - 6 ,", "6;0;4..5"] {
            let ranks = Ranks::parse(text).unwrap();
            assert_eq!((0..9).filter(|&rank| ranks.holds(rank)).collect::<Vec<_>>(), [0, 4, 5, 6], "{text}");
        }
        assert!(["", "7-3", "-1", "all"].iter().all(|text| Ranks::parse(text).is_err()));
    }

    #[test]
    fn skip_wins_over_only() {
        let globs = Globs::new(&["urusm*, urQueue*".into()], &["*Free".into()]);
        let kept = ["urUSMHostAlloc", "urQueueFinish", "urUSMFree", "urEventWait"].map(|name| globs.keeps(&[name]));
        assert_eq!(kept, [true, true, false, false]);
    }
}
