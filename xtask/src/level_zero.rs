//! Intel's real Level Zero loader and PTI, on a stand-in for the GPU's driver.

use crate::{cache, compile, runtime::Installation};
use anyhow::{Context, Result};
use std::{env, fs, path::Path, path::PathBuf, process::Command};

pub struct StandIn {
    /// Holds the loader, and the C++ library that it needs.
    lib: PathBuf,
    driver: PathBuf,
}

/// The headers of Debian 13, whatever the system is: older ones lack what the adapters use, and conda-forge has none.
fn headers(into: &Path) -> Result<()> {
    cache::debian_into(into, "trixie", &["libze-dev"])?;
    let (include, mut tables) = (into.join("usr/include/level_zero"), String::new());
    let getter = regex::Regex::new(r"(?s)\n(ze.?Get\w+ProcAddrTable)\(.*?(\w+_dditable_t)\*")?;
    for api in ["ze", "zet", "zes"] {
        for found in getter.captures_iter(&fs::read_to_string(include.join(format!("{api}_ddi.h")))?) {
            tables += &format!("TABLE({}, {}, {})\n", &found[1], &found[2], api == "ze");
        }
    }
    Ok(fs::write(include.join("tables.inc"), tables)?)
}

/// The folder of this version's library.
pub fn pti(version: &str) -> Result<PathBuf> {
    Ok(cache::pip(&format!("pti-{version}"), &["--no-deps", &format!("intel-pti=={version}")])?.join("lib"))
}

/// The folder of the loader, and of the C++ library that it needs.
pub fn loader() -> Result<PathBuf> {
    Ok(cache::conda("level-zero-1", &["level-zero>=1.26", "libstdcxx"])?.join("lib"))
}

/// The folder of Level Zero's headers.
pub fn include() -> Result<PathBuf> {
    Ok(cache::entry("level-zero-headers", "Level Zero's headers", headers)?.join("usr/include/level_zero"))
}

impl StandIn {
    pub fn install() -> Result<Self> {
        let include = include()?;
        let flags = [
            compile::SHARED,
            &["-Wl,-Bsymbolic", "-isystem", include.to_str().context("the cache's path is not text")?],
        ]
        .concat();
        let built = compile::compile(&Installation::latest()?, "tests/programs/level_zero/driver.cpp", &flags)?;
        // The layer knows a driver by its name. The link is there already if another test has made it.
        let driver = built.with_file_name("libze_intel_gpu.so.1");
        _ = fs::hard_link(built, &driver);
        Ok(Self { lib: loader()?, driver })
    }

    /// Makes it the only device of `command`, through version 1 or 2 of the adapter.
    pub fn select(&self, command: &mut Command, runtime: &Installation, adapter: u8) -> Result<()> {
        command.env("LD_LIBRARY_PATH", env::join_paths([self.lib.clone()].into_iter().chain(runtime.library_path()?))?);
        command.env("ZE_ENABLE_ALT_DRIVERS", &self.driver).env("ONEAPI_DEVICE_SELECTOR", "level_zero:*");
        command.env("SYCL_UR_USE_LEVEL_ZERO_V2", (adapter - 1).to_string());
        Ok(())
    }
}
