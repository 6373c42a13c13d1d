//! What small pieces of memory hold, as far as a recording with `--tables` shows it.
//!
//! The bytes of an upload stay known in device memory until work may write there. Those of host and shared memory are
//! known only for the launch that they were read for, since the host can change them unseen.

use crate::area::{Area, Kind};
use crate::numbers::read;
use crate::order::{Frontier, Task};
use crate::parts::Reach;
use crate::{job::Job, state::Known};
use rustc_hash::FxHashMap;
use ur_abi::{Space, Work};
use ur_kernel::{Way, Word};
use ur_trace::timeline::{CallView, Table};

/// Past this many of any kind, all are forgotten.
const MOST_KNOWN: usize = 1 << 12;
/// Of one allocation. Older ones are forgotten.
const MOST_UPLOADS: usize = 16;

#[derive(Default)]
pub struct Tables {
    /// By the key of an area in device memory: what was uploaded, by which task, and the latest last.
    uploaded: FxHashMap<u64, Vec<(Table, Task)>>,
    /// By thread, those that were read for its next launch.
    read: FxHashMap<u32, Vec<Table>>,
    /// By the key of an area that the host can read, the work that writes it. Under `None` is work that may write any.
    writers: FxHashMap<Option<u64>, Frontier>,
}

impl Tables {
    /// Whether no work could change it while the layer read it.
    fn is_settled(&self, known: &Known, table: &Table) -> bool {
        let area =
            known.memory.live(table.address).filter(|memory| memory.space.is_usm()).map_or(Area::PLAIN, Area::from);
        let writers = [None, Some(area.key())].into_iter().filter_map(|key| self.writers.get(&key));
        area.kind != Kind::Usm(Space::Device)
            && writers.flat_map(Frontier::tasks).all(|&task| !known.order.is_unproved(task))
    }

    /// For every call, before its job is worked out.
    pub fn see(&mut self, known: &Known, call: &CallView) {
        if !call.tables.is_empty() && call.declaration().work() != Some(Work::Copy) {
            let settled: Vec<_> = call.tables.iter().filter(|table| self.is_settled(known, table)).cloned().collect();
            let read = self.read.entry(call.tid).or_default();
            read.drain(..read.len().saturating_sub(MOST_KNOWN));
            read.extend(settled);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.uploaded.is_empty() && self.read.is_empty()
    }

    /// Those that were read for the next launch of a thread, latest first.
    pub fn of_thread(&self, thread: u32) -> impl Iterator<Item = &Table> {
        self.read.get(&thread).into_iter().flatten().rev()
    }

    /// What is known of the device memory with this key, latest first.
    pub fn of_area(&self, known: &Known, key: u64) -> impl Iterator<Item = &Table> {
        let (uploads, is_ours) = (self.uploaded.get(&key), known.bypass.is_none() && !known.lent.contains(&key));
        // A library that writes device memory from the host must first wait for the upload.
        let intact =
            uploads.into_iter().flatten().rev().filter(move |(_, task)| is_ours || known.order.is_pending(*task));
        intact.map(|(table, _)| table)
    }

    /// A word of memory, for the next launch of a thread.
    pub fn word(&self, known: &Known, thread: u32, word: Word) -> Option<u64> {
        self.of_thread(thread).find_map(|table| read(table, word)).or_else(|| {
            let key = known.memory.live(word.memory()?[0] as u64)?.made.id;
            self.of_area(known, key).find_map(|table| read(table, word))
        })
    }

    pub fn forget(&mut self) {
        self.uploaded.clear();
        self.read.clear();
    }

    /// For every piece of work that runs, with its task.
    pub fn apply(&mut self, known: &Known, call: &CallView, job: &Job, task: Task) {
        let sent = call.tables.first().filter(|table| job.work == Work::Copy && self.is_settled(known, table));
        if job.work == Work::Kernel {
            self.read.remove(&call.tid);
        }
        if job.writes_anywhere || job.work == Work::Graph || self.uploaded.len().max(self.writers.len()) > MOST_KNOWN {
            self.uploaded.clear();
            let earlier = std::mem::take(&mut self.writers).into_values();
            let all = self.writers.entry(None).or_insert(task.into());
            earlier.for_each(|writers| all.join(&writers));
        }
        let by_code = job.parts.iter().filter(|part| !matches!(part.reach, Reach::Rows(..)) && part.has(Way::writes));
        for key in by_code.map(|part| part.area.key()).chain(job.may_write.iter().copied()) {
            self.uploaded.remove(&key);
            self.writers.entry(Some(key)).or_default().add(task);
        }
        for part in &job.parts {
            let Reach::Rows(Way::Write, bytes, _) = part.reach else { continue };
            if part.area.kind != Kind::Usm(Space::Device) {
                self.writers.entry(Some(part.area.key())).or_default().add(task);
                continue;
            }
            let mut uploads = self.uploaded.remove(&part.area.key()).unwrap_or_default();
            uploads.retain(|(old, _)| {
                bytes.within(old.address.into(), i128::from(old.address) + old.bytes.len() as i128 - 1).is_none()
            });
            uploads.drain(..uploads.len().saturating_sub(MOST_UPLOADS));
            uploads.extend(sent.map(|table| (Table { address: bytes.first as u64, bytes: table.bytes.clone() }, task)));
            self.uploaded.extend((!uploads.is_empty()).then_some((part.area.key(), uploads)));
        }
    }
}
