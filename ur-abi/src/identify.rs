//! Tells which release a library's loader is. Version numbers cannot, and nor can the names of its functions, since
//! their signatures change. So a loader is of a release only if it is one of the builds in `builds.txt`.

use crate::{LoaderFile, RELEASES, Release};
use anyhow::Result;

/// What programs link, or what sits beside a library that has the loader built in.
pub const SHARED_LOADER: &str = "libur_loader.so.0";

const BUILDS: &str = include_str!("../builds.txt");

/// A copy of the UR loader.
#[derive(Debug, Clone, Copy)]
pub struct Loader {
    /// It is linked into another library or a program, and exports nothing.
    pub built_in: bool,
    /// `None` unless it is a known build of a release.
    pub release: Option<&'static Release>,
}

/// Whether `name` is that of a function that adapters implement.
pub fn is_adapter_function(name: &str) -> bool {
    is_api_function(name) && !["urLoader", "urDeviceGetSelected"].iter().any(|own| name.starts_with(own))
}

/// Whether `name` looks like that of a function in `ur_api.h`.
pub fn is_api_function(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("ur") else { return false };
    let is_other = rest.starts_with("Print") || rest.ends_with("ProcAddrTable") || rest == "GetAllAddrTable";
    !is_other && rest.starts_with(char::is_uppercase) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl Loader {
    /// The loader in this library or program, if it has one.
    pub fn in_elf(bytes: &[u8]) -> Result<Option<Self>> {
        let file = LoaderFile::parse(bytes)?;
        let built_in = !file.exports_loader();
        Ok((!built_in || file.has_loaders_text()).then(|| {
            let is_it = |release: &&Release| release.builds().any(|build| Some(build) == file.fingerprint());
            Self { built_in, release: RELEASES.iter().find(is_it) }
        }))
    }
}

impl Release {
    /// The [fingerprints](LoaderFile::fingerprint) of the loaders that Intel has published with this schema.
    pub fn builds(&self) -> impl Iterator<Item = u32> {
        BUILDS.lines().filter_map(|line| {
            let (fingerprint, rest) = line.split_once(' ')?;
            u32::from_str_radix(fingerprint, 16).ok().filter(|_| rest.split(' ').next() == Some(self.name))
        })
    }

    /// What separates the names in `UR_ENABLE_LAYERS`. The other one disables the layers, or aborts the program.
    pub fn layer_separator(&self) -> &'static str {
        if self.name < "2026" { ";" } else { "," }
    }
}
