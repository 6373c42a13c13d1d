//! What `cargo xtask`, the tests and the benchmarks share: Intel's runtimes, programs built against them, and the
//! schema importer.

pub mod builds;
pub mod cache;
pub mod compile;
pub mod import;
pub mod intel_gpu;
pub mod level_zero;
pub mod runtime;
pub mod tools;
pub mod wheel;

use anyhow::{Context, Result, ensure};
use std::{path::Path, process::Command};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// Runs `command`, and shows its output only if it fails.
pub fn quietly(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{command:?} failed:\n{said}");
    Ok(())
}
