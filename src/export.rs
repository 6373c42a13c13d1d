//! `urscope export`.

use crate::reading::{Reading, mention_gaps, with_progress};
use anyhow::{Context, Result, ensure};
use std::{fs, io, path::Path, path::PathBuf, process::ExitCode};
use ur_trace::{Timeline, export::chrome};

/// Convert a recording for another tool
#[derive(clap::Args)]
#[command(after_help = "Example:\n  urscope export app.rec --format chrome --from 2s --to 3s -o app.json")]
pub struct Export {
    #[command(flatten)]
    reading: Reading,
    #[arg(long, value_enum, ignore_case = true, default_value = "chrome")]
    format: Format,
    /// The file to write, or - for stdout
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Trace event JSON, for Perfetto and chrome://tracing
    Chrome,
}

impl Format {
    fn write(self, timeline: &Timeline, out: &mut dyn io::Write) -> io::Result<()> {
        with_progress(timeline.recording(), || match self {
            Self::Chrome => chrome::write(timeline, out),
        })
    }
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        let (recording, filter) = self.reading.open()?;
        ensure!(recording.size() > 0, "there is nothing to export. {}", recording.gaps().join(". "));
        let timeline = Timeline::new(&recording, &filter);
        if self.output == Path::new("-") {
            self.format.write(&timeline, &mut io::stdout().lock())?;
        } else {
            to_file(&timeline, self.format, &self.output)?;
        }
        mention_gaps(&recording);
        Ok(ExitCode::SUCCESS)
    }
}

/// A file that is already there stays until the new one is whole.
pub fn to_file(timeline: &Timeline, format: Format, path: &Path) -> Result<()> {
    let write = || -> Result<()> {
        // Such as a pipe, or /dev/stdout.
        if fs::symlink_metadata(path).is_ok_and(|it| !it.is_file()) {
            return Ok(format.write(timeline, &mut fs::File::create(path)?)?);
        }
        let folder = std::path::absolute(path)?.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        format.write(timeline, file.as_file_mut())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
