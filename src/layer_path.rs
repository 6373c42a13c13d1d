//! `urscope layer-path`, and the unpacking of the embedded library.

use anyhow::{Context, Result, bail, ensure};
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt, fs::PermissionsExt};
use std::{ffi::CString, fs, io::Write, path::Path, path::PathBuf, process::ExitCode};
use ur_trace::format::private_folder;
use ur_trace::settings::{cache_folder, folder_in};

static PACKED_LAYER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/layer.lz4"));

/// Print the path of liburscope.so, to trace without the command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  LD_PRELOAD=$(urscope layer-path) UR_ENABLE_LAYERS=UR_LAYER_URSCOPE ./app")]
pub struct LayerPath {}

impl LayerPath {
    pub fn run(self) -> Result<ExitCode> {
        std::io::stdout().write_all(&[layer()?.as_os_str().as_bytes(), b"\n"].concat())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The library, in the first folder that can hold it.
pub fn layer() -> Result<PathBuf> {
    // SAFETY: it cannot fail.
    let user = unsafe { libc::geteuid() };
    let named = ["XDG_RUNTIME_DIR", "TMPDIR"].into_iter().filter_map(folder_in);
    let shared = named
        .chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from))
        .map(|folder| folder.join(format!("urscope-{user}")));
    let mut reasons = Vec::new();
    for folder in cache_folder().into_iter().chain(shared) {
        match unpack(&folder, user) {
            Ok(path) => {
                tracing::info!(?path, skipped = ?reasons, "the layer");
                return Ok(path);
            }
            Err(error) => reasons.push(format!("{}: {error:#}", folder.display())),
        }
    }
    bail!("found no folder for liburscope.so. Set XDG_CACHE_HOME to one ({})", reasons.join("; "))
}

fn allows_code(folder: &Path) -> Result<bool> {
    let path = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: zero is a valid `statvfs`, which the kernel fills.
    Ok(unsafe {
        let mut status = std::mem::zeroed();
        libc::statvfs(path.as_ptr(), &mut status) == 0 && status.f_flag & libc::ST_NOEXEC == 0
    })
}

fn unpack(root: &Path, user: u32) -> Result<PathBuf> {
    let splits = |byte| b" :".contains(byte);
    ensure!(!root.as_os_str().as_bytes().iter().any(splits), "LD_PRELOAD cannot hold a space or a colon");
    private_folder().recursive(true).create(root)?;
    // Whoever can write here can run code in the traced program.
    let status = fs::symlink_metadata(root)?;
    ensure!(status.uid() == user && (status.is_symlink() || status.mode() & 0o022 == 0), "others can write to it");
    ensure!(allows_code(root)?, "it is mounted noexec");
    let folder = root.join(env!("LAYER_ID"));
    let path = folder.join("liburscope.so");
    let (size, packed) = lz4_flex::block::uncompressed_size(PACKED_LAYER)?;
    if !fs::metadata(&path).is_ok_and(|file| file.len() == size as u64) {
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempfile_in(&folder)?;
        file.write_all(&lz4_flex::decompress(packed, size)?)?;
        file.persist(&path).context("cannot put it in place")?;
    }
    Ok(path)
}
