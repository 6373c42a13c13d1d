//! Where the recording and the trace go.

use crate::config::Config;
use anyhow::{Context, Result, bail};
use std::os::unix::ffi::OsStrExt;
use std::{fs, io::ErrorKind, path::Path, path::PathBuf, process};
use ur_trace::format::private_folder;
use ur_trace::recording::is_process;
use ur_trace::settings::{with_pid, with_suffix};

pub struct Destination {
    pub recording: PathBuf,
    /// The Chrome trace to write at exit.
    pub trace: Option<PathBuf>,
}

fn create_parent(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))
}

/// `wanted`, and the names to try if that is taken.
pub fn names_like(wanted: &Path) -> impl Iterator<Item = PathBuf> {
    let extension = wanted.extension().map(|extension| format!(".{}", extension.display())).unwrap_or_default();
    (0..1000).map(move |attempt| match attempt {
        0 => wanted.to_owned(),
        1 => with_suffix(&wanted.with_extension(""), &format!("-{}{extension}", process::id())),
        _ => with_suffix(&wanted.with_extension(""), &format!("-{}-{attempt}{extension}", process::id())),
    })
}

impl Destination {
    pub fn claim(config: &Config) -> Result<Self> {
        if let Some(recording) = &config.recording {
            return Ok(Self { recording: recording.clone(), trace: None });
        }
        let output = with_pid(&config.output, process::id());
        let default = |extension| output.join(format!("urscope-{}.{extension}", process::id()));
        if config.sinks.chrome {
            let is_folder = output.is_dir() || output.as_os_str().as_bytes().ends_with(b"/");
            return Self::claim_trace(&if is_folder { default("json") } else { output });
        }
        // The processes of one run share a recording. Another folder that is in use gets one made inside it.
        let in_use = fs::read_dir(&output).is_ok_and(|mut entries| entries.next().is_some())
            && !fs::read_dir(&output)?.flatten().any(|entry| is_process(&entry.path()));
        let recording = if in_use || !config.output_is_named { default("rec") } else { output };
        private_folder()
            .recursive(true)
            .create(&recording)
            .with_context(|| format!("cannot create {}", recording.display()))?;
        Ok(Self { recording, trace: None })
    }

    /// Calls go to `<trace>.rec` until the exit. Making that folder claims the name among processes.
    fn claim_trace(wanted: &Path) -> Result<Self> {
        create_parent(wanted)?;
        for trace in names_like(wanted) {
            let recording = with_suffix(&trace, ".rec");
            match private_folder().create(&recording) {
                Ok(()) if trace.symlink_metadata().is_err() => return Ok(Self { recording, trace: Some(trace) }),
                Ok(()) => fs::remove_dir(&recording)?,
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error).with_context(|| format!("cannot create {}", recording.display())),
            }
        }
        bail!("no name like {} is free", wanted.display())
    }
}
