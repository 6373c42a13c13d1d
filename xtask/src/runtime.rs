//! Intel's SYCL runtime, in any release, on Intel's CPU device.

use crate::cache;
use anyhow::{Context, Result};
use std::{env, ffi::OsStr, path::PathBuf, process::Command};

/// This one CPU device serves every release.
const CPU_DEVICE: &str = "2026.2.1";

#[derive(Debug, Clone)]
pub struct Installation {
    /// Of the `intel-sycl-rt` package, such as `2026.2.1`.
    pub version: String,
    pub prefix: PathBuf,
}

impl Installation {
    pub fn install(version: &str) -> Result<Self> {
        let prefix = cache::libraries(&format!("sycl-{version}"), &format!("intel-sycl-rt=={version}"))?;
        Ok(Self { version: version.to_owned(), prefix })
    }

    /// The package that the schema of a known release, such as `2025.3`, came from.
    pub fn of(release: &str) -> Result<Self> {
        let known = ur_abi::RELEASES.iter().find(|known| known.name == release);
        Self::install(&known.with_context(|| format!("no schema for {release}"))?.schema().package)
    }

    pub fn latest() -> Result<Self> {
        Self::of(ur_abi::RELEASES.last().context("no schemas")?.name)
    }

    /// Such as `2026.2`. A version whose header is not that of its release has a schema of its own, and is its own.
    pub fn release(&self) -> String {
        let has_own = crate::root().join(format!("ur-abi/schemas/{}.json", self.version)).exists();
        self.version.split('.').take(if has_own { 3 } else { 2 }).collect::<Vec<_>>().join(".")
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    pub fn api_header(&self) -> Result<PathBuf> {
        let places = ["unified-runtime", "", "sycl"].map(|at| self.prefix.join("include").join(at).join("ur_api.h"));
        places.into_iter().find(|path| path.exists()).with_context(|| format!("no ur_api.h in {}", self.version))
    }

    /// This release's libraries, then the CPU device's.
    pub fn library_path(&self) -> Result<[PathBuf; 2]> {
        let cpu = cache::libraries(&format!("cpu-{CPU_DEVICE}"), &format!("intel-opencl-rt=={CPU_DEVICE}"))?;
        Ok([self.lib(), cpu.join("lib")])
    }

    /// A command whose programs find this release and the CPU device.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let folders = self.library_path()?;
        let mut command = Command::new(program);
        // The package's `.icd` file holds a path from the machine that built it.
        command.env("OCL_ICD_FILENAMES", folders[1].join("libintelocl.so"));
        command.env("LD_LIBRARY_PATH", env::join_paths(folders)?);
        Ok(command)
    }
}
