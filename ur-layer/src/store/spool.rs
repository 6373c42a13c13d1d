//! Keeps a process's mapped files off network file systems, where each page fault is a round trip, and a crash of the
//! host loses what its cache held.

use crate::config::Config;
use crate::sys::stderr::say;
use std::os::unix::{ffi::OsStrExt, fs::symlink};
use std::{env, ffi::CString, fs, path::Path, path::PathBuf};
use ur_trace::format::{SPOOL, private_folder};

/// The `f_type` of NFS, Lustre, GPFS, BeeGFS, PanFS, Ceph, CIFS, SMB2, AFS, 9P, OrangeFS, WekaFS and FUSE.
const REMOTE: [u32; 13] = [
    0x6969,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0xaad7_aaea,
    0x00c3_6400,
    0xff53_4d42,
    0xfe53_4d42,
    0x5346_414f,
    0x0102_1997,
    0x2003_0528,
    0x1803_1977,
    0x6573_5546,
];

fn is_remote(folder: &Path) -> bool {
    let Ok(path) = CString::new(folder.as_os_str().as_bytes()) else { return false };
    // SAFETY: zero is a valid `statfs`, which the kernel fills.
    unsafe {
        let mut status = std::mem::zeroed();
        libc::statfs(path.as_ptr(), &mut status) == 0 && REMOTE.contains(&(status.f_type as u32))
    }
}

/// The folder for the mapped files of the process whose own folder this is.
pub fn choose(folder: &Path, config: &Config) -> PathBuf {
    let roots: Vec<_> = match &config.spool {
        Some(named) => vec![named.clone()],
        None if is_remote(folder) => {
            let usual = [env::temp_dir(), "/tmp".into(), "/dev/shm".into()];
            usual.into_iter().filter(|root| root.is_absolute() && !is_remote(root)).collect()
        }
        None => return folder.to_owned(),
    };
    let name = format!("urscope-{}", folder.file_name().unwrap_or_default().display());
    let make = |spool: &PathBuf| {
        private_folder().create(spool).is_ok()
            && symlink(spool, folder.join(SPOOL)).inspect_err(|_| _ = fs::remove_dir(spool)).is_ok()
    };
    roots.iter().map(|root| root.join(&name)).find(make).unwrap_or_else(|| {
        say(&format!("cannot keep buffers in {roots:?}, so they are in the recording. URSCOPE_SPOOL names a folder"));
        folder.to_owned()
    })
}
