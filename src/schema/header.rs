//! Imports a `ur_api.h`, and keeps the result beside the unpacked layer.

use super::search;
use crate::layer_path;
use anyhow::{Context, Result, ensure};
use std::io::{Read, Write};
use std::{env, fs, path::Path, path::PathBuf};
use ur_abi::import::{Imported, import_leniently};
use ur_trace::settings::UR_HEADER;

/// The largest that Intel has published has 0.7 MiB.
const MAX_BYTES: u64 = 16 << 20;

#[derive(clap::Args, Default)]
pub struct HeaderFlag {
    /// The ur_api.h of a self-built runtime, or its install folder, if urscope does not find it [env: URSCOPE_UR_HEADER]
    #[arg(long, value_name = "FILE")]
    ur_header: Option<PathBuf>,
}

impl HeaderFlag {
    /// As an absolute path to a file.
    pub fn named(&self) -> Result<Option<PathBuf>> {
        let Some(typed) = self.ur_header.clone().or_else(|| ur_host::variable(UR_HEADER).map(PathBuf::from)) else {
            return Ok(None);
        };
        let trimmed = typed.to_str().filter(|_| !typed.exists()).map(|text| text.trim().trim_end_matches('/').into());
        let path = std::path::absolute(trimmed.unwrap_or(typed))?;
        let within = || search::within(&path).next().with_context(|| format!("{} has no ur_api.h", path.display()));
        Ok(Some(if path.is_dir() { within()? } else { path }))
    }

    /// [`Self::named`], once it is known to be a header that can be read.
    pub fn checked(&self) -> Result<Option<PathBuf>> {
        self.named()?.map(|path| import(&path).map(|_| path)).transpose()
    }
}

fn read(path: &Path) -> Result<String> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a file");
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Another build of the command may import differently, so it has other files.
fn cache_file(headers: u32) -> Result<PathBuf> {
    let built = fs::metadata(env::current_exe()?)?.modified()?.duration_since(std::time::UNIX_EPOCH)?;
    Ok(layer_path::layer()?.with_file_name(format!("{headers:08x}-{:x}.json", built.as_nanos())))
}

fn keep(imported: &Imported, path: &Path) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(&serde_json::to_vec(imported)?)?;
    Ok(file.persist(path).map(drop)?)
}

/// With the `ur_ddi.h` beside it, if there is one.
pub fn import(path: &Path) -> Result<Imported> {
    let api = read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let ddi = read(&path.with_file_name("ur_ddi.h")).ok();
    let cached = cache_file(crc32fast::hash([&api, ddi.as_deref().unwrap_or_default()].concat().as_bytes())).ok();
    if let Some(imported) = cached.as_ref().and_then(|file| Imported::from_json(&fs::read(file).ok()?).ok()) {
        tracing::info!(?path, ?cached, "the header has been imported before");
        return Ok(imported);
    }
    let mut imported =
        import_leniently(&api, ddi.as_deref()).with_context(|| format!("{} is not UR's ur_api.h", path.display()))?;
    imported.schema.release = format!("build-{:08x}", crc32fast::hash(imported.schema.to_json().as_bytes()));
    let kept = cached.as_ref().map(|file| keep(&imported, file));
    tracing::info!(?path, ?cached, ?kept, skipped = ?imported.skipped, "imported the header");
    Ok(imported)
}
