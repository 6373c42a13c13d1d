//! Names this library to those who load it from a list of paths, whatever characters its path has.

use crate::sys::modules;
use anyhow::{Context, Result, ensure};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{cell::Cell, ffi::OsStr, fs::File, path::Path};
use ur_host::foreign::Address;

thread_local! {
    /// The library, from when a loader is told of it until that loader has opened it.
    static LENT: Cell<Option<File>> = const { Cell::new(None) };
}

fn path() -> Option<Vec<u8>> {
    Some(modules::file_at(path as Address)?.into_os_string().into_vec())
}

/// For a variable that is split at `separator`. The dynamic linker knows a loaded library by its bare name too.
pub fn in_list(separator: u8) -> Vec<u8> {
    path().filter(|path| !path.contains(&separator)).unwrap_or(b"liburscope.so".into())
}

/// For `UR_ADAPTERS_FORCE_LOAD`. It is split at commas even inside quotes, and is ignored if it has a colon or a
/// semicolon outside them. A bare name will not do, since the file must exist. So such a path goes by a descriptor.
pub fn for_loader() -> Result<Vec<u8>> {
    let path = path().context("the path of liburscope.so is not known")?;
    let file = Path::new(OsStr::from_bytes(&path));
    ensure!(file.exists(), "{} is gone", file.display());
    if !path.iter().any(|byte| b",:;".contains(byte)) {
        return Ok(path);
    }
    let cannot = || format!("UR cannot load {}, whose path has a comma, a colon or a semicolon", file.display());
    let opened = File::open(file).with_context(cannot)?;
    // The dynamic linker remembers the name as ours, so it must not be one that the program could use later.
    let name = format!("/proc/self/fd/././{}", opened.as_raw_fd());
    ensure!(Path::new(&name).exists(), cannot());
    LENT.set(Some(opened));
    Ok(name.into())
}

/// Closes that descriptor, if there is one.
pub fn take_back() {
    LENT.set(None);
}
