//! Follows the pointers in the static objects of the program and of its libraries, through the heap. It stops at the
//! objects of a runtime or a driver, which know of all memory and would lead to what the program has lost.

use super::modules;
use super::readable::{PAGE, read_bytes, read_word};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::VecDeque, ops::Range, path::Path};
use ur_host::foreign::{Address, Importer, find_in_modules, is_named};

/// These bound its time, to some tenths of a second.
const MOST_BYTES: u64 = 128 << 20;
const MOST_BLOCKS: usize = 1 << 17;
/// A longer way may well start at a stale word, such as one in the unused end of a vector.
const NEAR_STEPS: u32 = 5;
/// Of one block of the heap. What is larger holds numbers.
const MOST_OF_BLOCK: u64 = 1 << 20;
/// The flags in the word that glibc puts before a block, beside its size.
const PREVIOUS_IS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
const FLAGS: u64 = 15;

/// Addresses, in order.
struct Ranges(Vec<Range<u64>>);

impl Ranges {
    fn holding(&self, address: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|range| range.end <= address)).filter(|range| range.contains(&address))
    }
}

/// The private mappings that can be written: all of them, and those of no file. A device's are neither.
fn writable() -> [Ranges; 2] {
    let mut found = [Ranges(Vec::new()), Ranges(Vec::new())];
    for line in String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default()).lines() {
        let fields = Vec::from_iter(line.split_ascii_whitespace());
        let [range, "rw-p", _, _, inode, ref name @ ..] = fields[..] else { continue };
        let ends = range.split_once('-').map(|ends| [ends.0, ends.1].map(|end| u64::from_str_radix(end, 16)));
        if let Some([Ok(start), Ok(end)]) = ends.filter(|_| !name.first().is_some_and(|name| name.starts_with("/dev/")))
        {
            found[0].0.push(start..end);
            found[1].0.extend((inode == "0").then_some(start..end));
        }
    }
    found
}

/// Whether this is the program, or a library that uses SYCL or UR and is no part of them.
fn is_client(path: &Path, start: u64) -> bool {
    if path == Path::new("") {
        return !std::env::current_exe()
            .is_ok_and(|program| ur_trace::names::is_interpreter(&program.to_string_lossy()));
    }
    let uses = || Importer::naming_any(path, start as usize, &["libsycl.so", "libur_loader.so"]);
    !["libsycl", "libur_"].iter().any(|runtime| is_named(path, runtime))
        && !modules::is_ours(start as Address)
        && uses().is_ok_and(|importer| importer.is_some())
}

/// The segments of the clients, and those of all other libraries.
fn segments() -> [Ranges; 2] {
    let (mut loaded, mut found) = (Vec::new(), [Vec::new(), Vec::new()]);
    find_in_modules(|path, segments| {
        loaded.push((path.to_owned(), Vec::from_iter(segments.map(|range| range.start as u64..range.end as u64))));
        None::<()>
    });
    for (path, segments) in loaded {
        let is_other = !segments.first().is_some_and(|first| is_client(&path, first.start));
        found[usize::from(is_other)].extend(segments);
    }
    found.map(|mut ranges: Vec<Range<u64>>| {
        ranges.sort_by_key(|range| range.start);
        Ranges(ranges)
    })
}

/// The pages of a range that are in memory, joined into runs. One that was never touched holds no pointer.
fn touched(range: Range<u64>) -> Vec<Range<u64>> {
    let first = range.start / PAGE;
    let mut pages = vec![0_u8; (range.end.div_ceil(PAGE) - first) as usize];
    // SAFETY: there is a byte for each page, and the kernel checks the addresses.
    unsafe { libc::mincore((first * PAGE) as _, pages.len() * PAGE as usize, pages.as_mut_ptr()) };
    let (mut runs, mut page) = (Vec::new(), first);
    for run in pages.chunk_by(|left, right| left & 1 == right & 1).flat_map(|run| run.chunks(256)) {
        let end = page + run.len() as u64;
        runs.extend((run[0] & 1 == 1).then(|| range.start.max(page * PAGE)..range.end.min(end * PAGE)));
        page = end;
    }
    runs
}

/// The bytes of the block of the heap that starts there, if one does and is in use.
fn block_at(address: u64, mapping: &Range<u64>) -> Option<Range<u64>> {
    let head = read_word(address - 8)?;
    let size = Some(head & !FLAGS).filter(|size| (32..=mapping.end - address + 16).contains(size))?;
    let is_in_use = match head & IS_MAPPED {
        0 => read_word(address + size - 8)? & PREVIOUS_IS_IN_USE != 0,
        _ => address % PAGE == 16,
    };
    is_in_use.then(|| address..address + (size - 8 - 4 * (head & IS_MAPPED)).min(MOST_OF_BLOCK))
}

/// Memory that is still to be read.
struct Lead {
    bytes: Range<u64>,
    /// How many blocks of the heap led to it, with itself, since the last that held something sought.
    steps: u32,
}

/// By the key that `sought` gives for a word, whether the way to that word is short. It stops once it has `count` keys,
/// and never follows a word for which `is_barred` holds.
pub fn from_statics(
    count: usize,
    sought: impl Fn(u64) -> Option<u64>,
    is_barred: impl Fn(u64) -> bool,
) -> FxHashMap<u64, bool> {
    let ([writable, heap], [clients, others]) = (writable(), segments());
    let statics = clients.0.iter().flat_map(|segment| {
        let parts = writable.0.iter().map(|mapping| segment.start.max(mapping.start)..segment.end.min(mapping.end));
        parts.filter(|part| !part.is_empty()).flat_map(touched)
    });
    let (mut near, mut far) = (VecDeque::from_iter(statics.map(|bytes| Lead { bytes, steps: 0 })), VecDeque::new());
    let (mut found, mut seen, mut read, mut bytes) = (FxHashMap::default(), FxHashSet::default(), 0, Vec::new());
    while let Some(lead) =
        near.pop_front().or_else(|| far.pop_front()).filter(|_| found.len() < count && read < MOST_BYTES)
    {
        let (start, is_near) = (lead.bytes.start.next_multiple_of(8), lead.steps <= NEAR_STEPS);
        bytes.resize(lead.bytes.end.saturating_sub(start) as usize, 0);
        read += bytes.len() as u64;
        let words = if read_bytes(start, &mut bytes) { bytes.as_chunks().0 } else { &[] };
        let words = words.iter().map(|&word| u64::from_le_bytes(word));
        // An object starts with its table of functions, which is in the library that it belongs to.
        if lead.steps > 0 && words.clone().next().is_some_and(|first| others.holding(first).is_some()) {
            continue;
        }
        let keys = words.clone().filter(|&word| word >= PAGE).filter_map(&sought);
        let holds_any = keys.map(|key| _ = found.entry(key).or_insert(is_near)).count() > 0;
        let steps = if holds_any && is_near { 1 } else { lead.steps + 1 };
        for word in words.filter(|word| word.is_multiple_of(16)) {
            let Some(mapping) = heap.holding(word).filter(|_| sought(word).is_none() && !is_barred(word)) else {
                continue;
            };
            if clients.holding(word).or(others.holding(word)).is_none() && seen.len() < MOST_BLOCKS && seen.insert(word)
            {
                let leads = if steps <= NEAR_STEPS { &mut near } else { &mut far };
                leads.extend(block_at(word, mapping).map(|bytes| Lead { bytes, steps }));
            }
        }
    }
    found
}
