//! The wheel, for systems as old as glibc 2.28.

use crate::{quietly, root, tools};
use anyhow::{Context, Result};
use std::{env, fs, path::PathBuf, process::Command};

/// Without optimisation it builds sooner, which suits a test of the packaging.
pub fn build(optimised: bool) -> Result<PathBuf> {
    let (bin, target) = (tools::builders()?.join("bin"), root().join("target"));
    let (inherited, wheels) = (env::var_os("PATH").unwrap_or_default(), target.join("wheels"));
    _ = fs::remove_dir_all(&wheels);
    let mut maturin = Command::new(bin.join("maturin"));
    maturin.current_dir(root()).env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&inherited)))?);
    maturin.args(["build", "--quiet", "--release", "--zig", "--compatibility", "manylinux_2_28"]);
    if !optimised {
        maturin.envs(["RELEASE", "LAYER"].map(|profile| (format!("CARGO_PROFILE_{profile}_OPT_LEVEL"), "0")));
        maturin.env("CARGO_PROFILE_RELEASE_LTO", "false");
    }
    eprintln!("Building the wheel");
    quietly(maturin.arg("--target-dir").arg(target).arg("--out").arg(&wheels))?;
    Ok(fs::read_dir(wheels)?.next().context("maturin made no wheel")??.path())
}
