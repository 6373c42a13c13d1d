//! Tells what urscope wrote in a recording's folder from what it did not. Only the first may be removed.

use super::chunks::is_mapped;
use super::folders::{entries, first_note, is_hidden, rank_of};
use crate::format::capture::{BLOCKS, STEPS};
use crate::format::code::{PARTIAL_CODE, TOUCHES, hash_in, module_in};
use crate::format::{NOTES, PACKED, PARTIAL, PAUSED, RAW, SPOOL, STATUS, notes::Note, samples, schema_file, schema_id};
use std::{fs, io, path::Path, path::PathBuf};

/// What is directly in a folder.
#[derive(Debug, Default)]
pub struct Contents {
    /// Files, and folders with all that is in them.
    pub ours: Vec<PathBuf>,
    pub others: Vec<PathBuf>,
    /// Another's file that would be read as part of a recording here, or that is inside a part of one.
    pub in_the_way: Option<PathBuf>,
    /// The command, or a process, is still writing here.
    pub is_live: bool,
    has_recording: bool,
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or("")
}

/// Whether the text ends in two numbers, such as `host-41-1766000000`.
fn ends_in_numbers(text: &str) -> bool {
    text.contains('-') && text.rsplit('-').take(2).all(|part| part.parse::<u64>().is_ok())
}

/// Whether the command has sampled a run into this folder. In any other, a file that is named as samples are is not ours.
fn is_sampled(folder: &Path) -> bool {
    let notes = fs::File::open(folder.join(NOTES)).map(io::BufReader::new);
    let second = notes.ok().and_then(|notes| io::BufRead::split(notes, b'\n').nth(1)?.ok());
    matches!(second.and_then(|line| Note::parse(&line)), Some(Note::Sampling(_)))
}

fn is_locked(path: &Path) -> bool {
    fs::File::open(path).is_ok_and(|file| is_mapped(&file) == Some(true))
}

/// Whether this is the folder of a traced process. One that was made on a full disk has nothing but its name.
pub fn is_process(path: &Path) -> bool {
    let has_proof = || match first_note(path) {
        Some(note) => matches!(note, Note::Process(_)),
        None => fs::metadata(path.join(NOTES)).map_or(0, |file| file.len()) == 0,
    };
    name(path).strip_suffix(".process").is_some_and(ends_in_numbers) && path.is_dir() && has_proof()
}

/// Whether this is a file of device code that urscope has packed.
pub fn is_packed_module(path: &Path) -> bool {
    hash_in(name(path)).is_some() && path.is_file() && !path.is_symlink()
}

pub(crate) fn is_part_of_process(path: &Path) -> bool {
    let is_extent =
        path.extension().is_some_and(|extension| extension == RAW) && ends_in_numbers(name(&path.with_extension("")));
    // The last four are files that were not yet whole.
    let names = [NOTES, STATUS, PACKED, TOUCHES, STEPS, BLOCKS, PARTIAL_CODE, "schema", "compacted", "gathered"];
    let is_named = names.contains(&name(path)) || module_in(name(path)).is_some();
    if path.is_symlink() { name(path) == SPOOL } else { path.is_file() && (is_extent || is_named) }
}

impl Contents {
    /// A folder that does not exist is empty.
    pub fn of(folder: &Path) -> io::Result<Self> {
        let mut contents = Self::default();
        for path in if folder.exists() { entries(folder)? } else { Vec::new() } {
            match contents.is_ours(folder, &path)? {
                Some(true) => contents.ours.push(path),
                Some(false) => contents.in_the_way = contents.in_the_way.or(Some(path)),
                // Another command is about to rename it.
                None if name(&path).starts_with(PARTIAL) => {}
                None => contents.others.push(path),
            }
        }
        Ok(contents)
    }

    /// `None` if no recording has anything of this name.
    fn is_ours(&mut self, folder: &Path, path: &Path) -> io::Result<Option<bool>> {
        let is_ours = match name(path) {
            _ if is_hidden(path) => return Ok(None),
            NOTES => {
                self.is_live |= path.is_file() && is_locked(path);
                matches!(first_note(folder), Some(Note::Run(_) | Note::Member { .. }))
            }
            PAUSED => {
                return Ok(Some(path.is_file() && fs::read(path).is_ok_and(|bytes| bytes == b"0" || bytes == b"1")));
            }
            name if name.starts_with("schema-") && path.is_file() => {
                let is_ours = fs::read_to_string(path).is_ok_and(|json| schema_file(schema_id(&json)) == name);
                return Ok(is_ours.then_some(true));
            }
            _ if is_packed_module(path) => return Ok(Some(true)),
            name if name == samples::SYMBOLS || samples::number_in(name).is_some() => {
                return Ok((path.is_file() && is_sampled(folder)).then_some(true));
            }
            name if name.ends_with(".process") => {
                self.is_live |=
                    [path.join(STATUS), path.join(SPOOL).join(STATUS)].iter().any(|status| is_locked(status));
                let is_ours = is_process(path);
                let other =
                    if is_ours { entries(path)?.into_iter().find(|entry| !is_part_of_process(entry)) } else { None };
                self.in_the_way = self.in_the_way.take().or(other);
                is_ours
            }
            _ if rank_of(path).is_some() && path.is_dir() => {
                let rank = Self::of(path)?;
                self.is_live |= rank.is_live;
                self.in_the_way = self.in_the_way.take().or(rank.in_the_way).or(rank.others.into_iter().next());
                rank.has_recording
            }
            _ if rank_of(path).is_some() => false,
            _ => return Ok(None),
        } && !path.is_symlink();
        self.has_recording |= is_ours;
        Ok(Some(is_ours))
    }

    pub fn has_recording(&self) -> bool {
        self.has_recording
    }

    pub fn is_empty(&self) -> bool {
        self.ours.is_empty() && self.others.is_empty() && self.in_the_way.is_none()
    }

    /// Removes a recording that has ended, and its folder if nothing else is in it.
    pub fn remove(folder: &Path) -> io::Result<()> {
        let contents = Self::of(folder)?;
        if contents.has_recording && contents.in_the_way.is_none() {
            let remove = |path: &PathBuf| if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            contents.ours.iter().try_for_each(remove)?;
            _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}
