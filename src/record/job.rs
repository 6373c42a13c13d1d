//! The folder of one rank of a job.
//!
//! No rank waits for another. But if some refused to start and others did not, those would wait for ever. So each
//! first judges the job's folder by the lowest rank in it, which gives all of them the same answer.

use super::folder::{ANOTHER_NAME, replaceable};
use anyhow::{Context, Result, ensure};
use std::{env, fs, os::unix::process::parent_id, path::Path, path::PathBuf};
use ur_trace::format::notes::{Note, Start};
use ur_trace::format::{NOTES, PARTIAL, RANK, private_folder};
use ur_trace::recording::{Contents, first_note, rank_folders};

/// When MPICH's launcher, which names no run, started on this host.
fn launched_unix_ns() -> Option<u64> {
    env::var_os("PMI_FD").or(env::var_os("PMI_PORT"))?;
    let status = fs::read_to_string(format!("/proc/{}/stat", parent_id())).ok()?;
    // In hundredths of a second since the boot.
    let started: f64 = status.rsplit(") ").next()?.split(' ').nth(19)?.parse().ok()?;
    let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    ur_host::unix_ns().checked_sub(((uptime * 100.0 - started + 1.0) * 1e7) as u64)
}

/// Whether a rank's folder is known to be of an earlier run than ours.
fn is_earlier(folder: &Path, theirs: &Start, ours: &Start) -> bool {
    if theirs.job.as_ref().zip(ours.job.as_ref()).is_some_and(|(theirs, ours)| theirs != ours) {
        return true;
    }
    let is_here = theirs.boot == ours.boot;
    // Another host's clock may be off, so there it must have ended too.
    let has_ended = || fs::read_to_string(folder.join(NOTES)).is_ok_and(|notes| notes.contains(r#""note":"ended""#));
    launched_unix_ns().is_some_and(|launched| theirs.unix_ns < launched) && (is_here || has_ended())
}

fn has_entries(folder: &Path, is_counted: impl Fn(&str) -> bool) -> bool {
    let mut names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.any(|name| name.to_str().is_none_or(|name| !name.starts_with(PARTIAL) && is_counted(name)))
}

/// `ours` describes this rank. With `force`, rank 0 removes the ranks that a larger job has left.
pub fn rank_folder(job: &Path, rank: u32, ours: &Start, force: bool) -> Result<PathBuf> {
    let name = job.display();
    let refusal = format!("{name} exists and is not the recording of a parallel job: {ANOTHER_NAME}");
    private_folder().recursive(true).create(job).with_context(|| format!("cannot create {name}"))?;
    ensure!(!has_entries(job, |name| name == NOTES || name.ends_with(".process")), refusal);
    // Each listing comes before what would excuse it, since other ranks are adding both.
    let (has_files, ranks) = (has_entries(job, |_| true), rank_folders(job));
    match ranks.iter().min().map(|(_, folder)| (folder, has_entries(folder, |_| true), first_note(folder))) {
        None => ensure!(!has_files, refusal),
        Some((folder, _, Some(Note::Run(theirs)))) if is_earlier(folder, &theirs, ours) => {
            // With --force, that rank may have replaced it by now.
            let is_replaced = || !matches!(first_note(folder), Some(Note::Run(now)) if now.unix_ns == theirs.unix_ns);
            replaceable(folder, force).map(drop).or_else(|error| if is_replaced() { Ok(()) } else { Err(error) })?;
        }
        Some((_, has_files, note)) => ensure!(!has_files || note.is_some(), refusal),
    }
    let first_stale = ours.ranks.filter(|_| force && rank == 0).unwrap_or(u32::MAX);
    for (_, folder) in ranks.iter().filter(|(other, _)| *other >= first_stale) {
        if replaceable(folder, true).is_ok() {
            Contents::remove(folder).with_context(|| format!("cannot replace {name}"))?;
        }
    }
    Ok(job.join(format!("{RANK}{rank}")))
}
