//! What to record. The command's flags and the layer's variables share these parsers.

use anyhow::{Context, Result, bail, ensure};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{ffi::OsString, path::Path, path::PathBuf};
use wildmatch::WildMatch;

/// Set by the command to the folder that it made. It switches the layer on, whatever the program does to
/// `UR_ENABLE_LAYERS`.
pub const RECORDING: &str = "URSCOPE_RECORDING";

pub const MIN_RING: u64 = 256 << 10;

/// The items of a list that was typed with commas or semicolons, and perhaps spaces.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';']).map(str::trim).filter(|item| !item.is_empty())
}

/// `64M`, `64 MB` and `64MiB` all mean 64 × 2²⁰ bytes.
pub fn ring_size(text: &str) -> Result<u64> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim());
    let size = size.ok().with_context(|| format!("{text:?} is not a size, such as 64M"))?;
    ensure!(size >= MIN_RING, "a ring of {size} bytes is too small: the least is 256K");
    Ok(size)
}

/// Whether `URSCOPE_CLOCK` rules the cycle counter out.
pub fn monotonic_clock(name: &str) -> Result<bool> {
    match name.trim().to_lowercase().as_str() {
        "auto" => Ok(false),
        "monotonic" => Ok(true),
        _ => bail!("{name:?} is not auto or monotonic"),
    }
}

/// `path` with `pid` in place of each `%p`.
pub fn with_pid(path: &Path, pid: u32) -> PathBuf {
    let mut bytes = path.as_os_str().as_bytes().to_vec();
    while let Some(at) = bytes.windows(2).position(|it| it == b"%p") {
        bytes.splice(at..at + 2, pid.to_string().bytes());
    }
    OsString::from_vec(bytes).into()
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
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
            |lists: &[String]| lists.iter().flat_map(|it| items(it)).map(WildMatch::new_case_insensitive).collect();
        Self { only: all(only), skip: all(skip) }
    }

    pub fn keeps(&self, name: &str) -> bool {
        let any = |globs: &[WildMatch]| globs.iter().any(|glob| glob.matches(name));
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
    fn skip_wins_over_only() {
        let globs = Globs::new(&["urusm*, urQueue*".into()], &["*Free".into()]);
        let kept = ["urUSMHostAlloc", "urQueueFinish", "urUSMFree", "urEventWait"].map(|name| globs.keeps(name));
        assert_eq!(kept, [true, true, false, false]);
    }
}
