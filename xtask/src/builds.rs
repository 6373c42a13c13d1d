//! Lists the loaders in every version of Intel's runtime on PyPI, each with the schema that its header gives.

use crate::{cache, import::import, runtime::Installation};
use anyhow::{Context, Result};
use std::{fmt::Write, fs, process::Command};
use ur_abi::{Loader, LoaderFile, RELEASES, SHARED_LOADER, Schema};

const HEADING: &str =
    "# Written by `cargo xtask builds`. Each line has a loader's fingerprint, its schema, its package and its file.\n";

/// Oldest first, from the oldest release that has a schema.
fn versions() -> Result<Vec<String>> {
    let pip = cache::pip("pip", &["pip"])?.join("bin/pip");
    let listing = String::from_utf8(Command::new(pip).args(["index", "versions", "intel-sycl-rt"]).output()?.stdout)?;
    let all = listing.lines().find_map(|line| line.strip_prefix("Available versions: ")).context("pip lists none")?;
    Ok(all.rsplit(", ").filter(|version| *version >= RELEASES[0].name).map(str::to_owned).collect())
}

pub fn list() -> Result<String> {
    let mut text = String::from(HEADING);
    for version in versions()? {
        let packages = ["intel-sycl-rt", "intel-cmplr-lib-ur"].map(|name| format!("{name}=={version}"));
        let prefix = cache::pip(&format!("loaders-{version}"), &["--no-deps", &packages[0], &packages[1]])?;
        let installed = Installation { version: version.clone(), prefix };
        let imported = import(&installed)?;
        let is_same = |known: &Schema| {
            Schema { release: known.release.clone(), package: known.package.clone(), ..imported.clone() }.to_json()
                == known.to_json()
        };
        let release = RELEASES.iter().find(|release| is_same(&release.schema())).with_context(|| {
            format!(
                "{version} needs a schema: create ur-abi/schemas/{version}.json if its release has one, and import it"
            )
        })?;
        for file in [SHARED_LOADER, "libsycl.so", "libsycl-preview.so"] {
            let bytes = fs::read(installed.lib().join(file)).unwrap_or_default();
            if Loader::in_elf(&bytes).is_ok_and(|loader| loader.is_some()) {
                let fingerprint = LoaderFile::parse(&bytes)?.fingerprint().context("it is too large to be hashed")?;
                writeln!(text, "{fingerprint:08x} {} {version} {file}", release.name)?;
            }
        }
    }
    Ok(text)
}
