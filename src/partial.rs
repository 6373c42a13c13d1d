//! A file or a folder that gets its name only once it is whole. An error or a signal leaves nothing of it behind.

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::{iterator::Signals, low_level::emulate_default_handler};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, fs::File, io, os::unix::fs::PermissionsExt, thread};
use ur_trace::format::PARTIAL;

struct Unfinished {
    paths: Vec<PathBuf>,
    /// A thread waits for the signals.
    is_watched: bool,
}

static UNFINISHED: Mutex<Unfinished> = Mutex::new(Unfinished { paths: Vec::new(), is_watched: false });

fn unfinished() -> MutexGuard<'static, Unfinished> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(path: &Path) {
    // Another thread may still be adding to a folder.
    while fs::remove_file(path).is_err()
        && fs::remove_dir_all(path).is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
    {}
}

/// As `nohup` has one ignored.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zero is a valid `sigaction`, and with no new action the call only reads the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn watch() -> io::Result<()> {
    let mut signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&signal| !is_ignored(signal)))?;
    thread::spawn(move || {
        for signal in &mut signals {
            // The lock is held to the end, so that no more is begun.
            let unfinished = unfinished();
            unfinished.paths.iter().for_each(|path| remove(path));
            _ = emulate_default_handler(signal);
        }
    });
    Ok(())
}

/// Only its owner can read it.
pub struct Partial {
    path: PathBuf,
    wanted: PathBuf,
}

impl Partial {
    /// `make` is given the nearest folder above `wanted` that exists. The others are made with [`Self::finish`].
    fn new<T>(wanted: &Path, make: impl FnOnce(&Path) -> io::Result<(T, PathBuf)>) -> io::Result<(T, Self)> {
        let (wanted, mut unfinished) = (std::path::absolute(wanted)?, unfinished());
        if !std::mem::replace(&mut unfinished.is_watched, true) {
            watch()?;
        }
        let (made, path) = make(wanted.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(&wanted))?;
        unfinished.paths.push(path.clone());
        Ok((made, Self { path, wanted }))
    }

    pub fn file(wanted: &Path) -> io::Result<(File, Self)> {
        Self::new(wanted, |folder| Ok(tempfile::Builder::new().prefix(PARTIAL).tempfile_in(folder)?.keep()?))
    }

    pub fn folder(wanted: &Path) -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let make = |folder: &Path| tempfile::Builder::new().prefix(PARTIAL).permissions(private).tempdir_in(folder);
        Ok(Self::new(wanted, |folder| Ok(((), make(folder)?.keep())))?.1)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn finish(self) -> io::Result<()> {
        let _unfinished = unfinished();
        fs::create_dir_all(self.wanted.with_file_name(""))?;
        fs::rename(&self.path, &self.wanted)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let mut unfinished = unfinished();
        remove(&self.path);
        unfinished.paths.retain(|path| *path != self.path);
    }
}
