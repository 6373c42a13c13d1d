//! `urscope export`.

use crate::partial::Partial;
use crate::reading::{Reading, mention_gaps, with_progress};
use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use std::{fs, io, path::Path, path::PathBuf, process::ExitCode};
use ur_trace::export::{chrome, is_export, kineto, parquet, perfetto};
use ur_trace::{Timeline, format::private_file};

/// Convert a recording for another tool
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  urscope export app.rec --from 2s --to 3s -o app.json\n  \
    urscope export app.rec --format perfetto -o app.pftrace\n  urscope export job.rec --format parquet -o tables")]
pub struct Export {
    #[command(flatten)]
    reading: Reading,
    /// [default: perfetto if OUT ends in .pftrace, parquet if it ends in .parquet, and otherwise chrome]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The file to write, or - for stdout. For kineto and parquet, a folder
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Trace event JSON, for Perfetto and chrome://tracing
    Chrome,
    /// Perfetto's own format, which is far smaller
    Perfetto,
    /// The PyTorch profiler's JSON, as OUT/rank-N.json. For one rank, OUT may be a .json file
    Kineto,
    /// Tables for DuckDB, pandas and Spark, as OUT/TABLE/rank=N/data.parquet
    Parquet,
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The format that a name stands for.
fn implied(path: &Path) -> Result<Format> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match &*extension {
        "pftrace" | "perfetto" | "perfetto-trace" | "perfetto_trace" | "pb" => Ok(Format::Perfetto),
        "parquet" | "pq" => Ok(Format::Parquet),
        "jsonl" | "ndjson" => bail!("no export is a .{extension} file: use `urscope print --format jsonl`"),
        "csv" | "html" => bail!("no export is a .{extension} file: use `urscope report --format {extension}`"),
        "gz" | "zst" | "xz" | "bz2" | "zip" | "tar" | "tsv" | "db" | "sqlite" | "duckdb" | "arrow" | "feather" => {
            bail!("no export is a .{extension} file: end the name in .json, .pftrace or .parquet, or add --format")
        }
        _ => Ok(Format::Chrome),
    }
}

impl Export {
    pub fn run(self) -> Result<ExitCode> {
        let format = self.format.map_or_else(|| implied(&self.output), Ok)?;
        let (recording, filter) = self.reading.open()?;
        ensure!(recording.size() > 0, "there is nothing to export. {}", recording.gaps().join(". "));
        write(&Timeline::new(&recording, &filter), format, &self.output)?;
        mention_gaps(&recording);
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether a file that urscope did not write has anything in it that a write to this path would destroy.
fn is_anothers(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0) && !is_export(path)
}

fn spare(path: &Path) -> Result<()> {
    ensure!(!is_anothers(path), "urscope did not write {}: remove it, or choose another name", path.display());
    Ok(())
}

/// An export that is already at `path` stays until the new one is whole.
fn beside(path: &Path) -> Result<(fs::File, Partial)> {
    spare(path)?;
    Ok(Partial::file(path)?)
}

fn put_in_place(partial: Partial, path: &Path) -> Result<()> {
    spare(path)?;
    Ok(partial.finish()?)
}

pub fn to_file(path: &Path, write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> Result<()> {
    if path == Path::new("-") {
        return Ok(write(&mut io::stdout().lock())?);
    }
    // Such as a pipe, a link, or /dev/stdout.
    if fs::symlink_metadata(path).is_ok_and(|file| !file.is_file()) {
        spare(path)?;
        return Ok(write(&mut private_file().create(true).truncate(true).open(path)?)?);
    }
    let (mut file, partial) = beside(path)?;
    write(&mut file)?;
    put_in_place(partial, path)
}

/// What an earlier export left for ranks that this one lacks would be read as part of it.
fn refuse_other_ranks(folder: &Path, prefix: &str, is_written: impl Fn(u32) -> bool) -> Result<()> {
    for name in
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
    {
        let rank = name.strip_prefix(prefix).and_then(|rest| rest.trim_end_matches(".json").parse().ok());
        ensure!(
            rank.is_none_or(&is_written),
            "it holds {name} from another export: remove that, or choose another folder"
        );
    }
    Ok(())
}

fn by_rank(timeline: &Timeline, format: Format, path: &Path) -> Result<()> {
    let mut ranks = timeline.by_rank();
    let size = timeline.recording().ranks().last().map_or(1, |&last| last as usize + 1);
    ranks.retain(|_, timeline| timeline.processes().next().is_some());
    let is_one_file = path == Path::new("-") || (has_extension(path, "json") && !path.is_dir());
    match (format, ranks.first_key_value()) {
        (Format::Kineto, Some((&rank, timeline))) if is_one_file && ranks.len() == 1 => {
            to_file(path, |out| kineto::write(timeline, rank, size, out))
        }
        (Format::Kineto, _) if is_one_file => {
            bail!("each of its {} ranks takes a file: name a folder, or add --rank", ranks.len())
        }
        (Format::Kineto, _) => {
            refuse_other_ranks(path, "rank-", |rank| ranks.contains_key(&rank))?;
            ranks.par_iter().try_for_each(|(&rank, timeline)| {
                to_file(&path.join(format!("rank-{rank}.json")), |out| kineto::write(timeline, rank, size, out))
            })
        }
        _ => {
            ensure!(path != Path::new("-"), "parquet takes a folder");
            refuse_other_ranks(&path.join("calls"), "rank=", |rank| ranks.contains_key(&rank))?;
            ranks.par_iter().try_for_each(|(rank, timeline)| {
                let paths = parquet::TABLES.map(|(table, _)| path.join(format!("{table}/rank={rank}/data.parquet")));
                let (files, partials): (Vec<_>, Vec<_>) =
                    paths.iter().map(|path| beside(path)).collect::<Result<_>>()?;
                parquet::write(timeline, files.try_into().expect("there is one for each table"))?;
                partials.into_iter().zip(paths).try_for_each(|(partial, path)| put_in_place(partial, &path))
            })
        }
    }
}

pub fn write(timeline: &Timeline, format: Format, path: &Path) -> Result<()> {
    let write = || match format {
        Format::Chrome => to_file(path, |out| chrome::write(timeline, out)),
        Format::Perfetto => to_file(path, |out| perfetto::write(timeline, out)),
        Format::Kineto | Format::Parquet => by_rank(timeline, format, path),
    };
    with_progress(timeline.recording(), write).with_context(|| format!("cannot write {}", path.display()))
}
