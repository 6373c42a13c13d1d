//! The buffers that CUPTI and PTI fill with records. A library may keep one for as long as a hang lasts, so the records
//! that it has finished are read where they lie.

use crossbeam_queue::ArrayQueue;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use std::ptr::{null, with_exposed_provenance_mut};
use std::sync::{Arc, Mutex};
use ur_host::foreign::Record;

pub const SIZE: usize = 256 << 10;
/// Each thread that launches has one or two.
const MAX_SPARE: usize = 32;
const BEGUN: usize = 4096;
/// This much from the start of a record holds every field that is read.
const WATCHED: usize = 256;

/// `cuptiActivityGetNextRecord` or `ptiViewGetNextRecord`.
pub type NextRecord = unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> u32;

/// What has been seen of a buffer that a library has. Records go by their offsets.
#[derive(Default)]
struct Loan {
    is_over: bool,
    taken: FxHashSet<usize>,
    /// The hash of each other record at the last look.
    seen: FxHashMap<usize, u64>,
}

/// Of one library. Buffers go by their addresses, and are all zeros when they are lent.
pub struct Buffers {
    next_record: NextRecord,
    /// Records are written on the launching thread, which would pay for the page faults of a new buffer.
    spare: ArrayQueue<usize>,
    /// Oldest first.
    lent: Mutex<Vec<(usize, Arc<Mutex<Loan>>)>>,
}

impl Buffers {
    pub fn new(next_record: NextRecord) -> Self {
        Self { next_record, spare: ArrayQueue::new(MAX_SPARE), lent: Mutex::default() }
    }

    pub fn lend(&self) -> *mut u8 {
        // Words, for the alignment of the records' fields.
        let new = || Box::into_raw(vec![0_u64; SIZE / 8].into_boxed_slice()).expose_provenance();
        let buffer = self.spare.pop().unwrap_or_else(new);
        self.lent.lock().unwrap().push((buffer, Arc::default()));
        with_exposed_provenance_mut(buffer)
    }

    /// Reads the records that no look has taken.
    ///
    /// # Safety
    /// The library has filled `used` bytes of the buffer, and is done with it.
    pub unsafe fn take_back(&self, buffer: *mut u8, used: usize, mut read: impl FnMut(Record)) {
        let mut lent = self.lent.lock().unwrap();
        let loan = lent.iter().position(|(start, _)| *start == buffer.addr()).map(|at| lent.remove(at).1);
        drop(lent);
        let Some(loan) = loan else { return };
        let (mut loan, mut record) = (loan.lock().unwrap(), null());
        loan.is_over = true;
        // SAFETY: as for the caller, and it came from `lend`.
        unsafe {
            while (self.next_record)(buffer, used, &mut record) == 0 {
                if loan.taken.is_empty() || !loan.taken.contains(&(record.addr() - buffer.addr())) {
                    read(Record(record));
                }
            }
            // A record that was begun may lie beyond those that count.
            buffer.write_bytes(0, SIZE.min(used + BEGUN));
            if self.spare.push(buffer.expose_provenance()).is_err() {
                drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.cast::<u64>(), SIZE / 8)));
            }
        }
    }

    /// Offers `take` each record in the library's hands that has not changed since the last look, and so is not being
    /// written. One that it takes is never read again. Returns whether there are new records, for another look.
    pub fn look(&self, mut take: impl FnMut(Record) -> bool) -> bool {
        let (lent, mut has_news) = (self.lent.lock().unwrap().clone(), false);
        for (address, loan) in lent {
            let (buffer, mut loan) = (with_exposed_provenance_mut::<u8>(address), loan.lock().unwrap());
            let (mut record, mut least) = (null(), 0);
            // SAFETY: the buffer stays until its loan is over, and nothing is read beyond its end.
            unsafe {
                while !loan.is_over && (self.next_record)(buffer, SIZE, &mut record) == 0 {
                    // A record starts with its kind, and none is 0.
                    let offset = record.addr().wrapping_sub(address);
                    if !(least..=SIZE - WATCHED).contains(&offset) || record.cast::<u32>().read_volatile() == 0 {
                        break;
                    }
                    least = offset + 1;
                    if loan.taken.contains(&offset) {
                        continue;
                    }
                    let copy = Aligned(record.cast::<[u8; WATCHED]>().read_volatile());
                    let hash = FxBuildHasher.hash_one(copy.0);
                    if loan.seen.insert(offset, hash) != Some(hash) {
                        has_news = true;
                    } else if take(Record(copy.0.as_ptr())) {
                        loan.taken.insert(offset);
                    }
                }
            }
        }
        has_news
    }
}

#[repr(align(8))]
struct Aligned([u8; WATCHED]);

#[test]
fn each_record_is_read_once_and_only_when_it_has_settled() {
    use ur_host::foreign::Field;
    /// Each record is a kind and a time.
    unsafe extern "C" fn next(buffer: *mut u8, used: usize, record: *mut *const u8) -> u32 {
        // SAFETY: the caller passes a place for it.
        let record = unsafe { &mut *record };
        *record = if record.is_null() { buffer } else { record.wrapping_add(8) };
        (record.addr() >= buffer.addr() + used).into()
    }
    // SAFETY: every record has it.
    let time = |record: Record| unsafe { record.get(Field::<u32>::at(4)) };
    let buffers = Buffers::new(next);
    let look = || {
        let mut taken = Vec::new();
        buffers.look(|record| (time(record) != 0).then(|| taken.push(time(record))).is_some());
        taken
    };
    // The second round gets the same buffer.
    for _ in 0..2 {
        let buffer = buffers.lend();
        // SAFETY: it has room.
        let write = |records: [[u32; 2]; 3]| unsafe { buffer.cast::<[[u32; 2]; 3]>().write(records) };
        assert_eq!([look(), look()].concat(), [0; 0]);
        write([[1, 10], [1, 0], [1, 30]]);
        assert_eq!([look(), look(), look()], [vec![], vec![10, 30], vec![]]);
        write([[1, 10], [1, 20], [1, 30]]);
        let mut rest = Vec::new();
        // SAFETY: three records are there.
        unsafe { buffers.take_back(buffer, 24, |record| rest.push(time(record))) };
        assert_eq!(rest, [20]);
    }
}
