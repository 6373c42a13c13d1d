//! The kernel's perf events: one for each core, which every thread of the program inherits.

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as kernel, perf_event_attr, perf_event_mmap_page};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io, mem::offset_of, time::Duration};

/// It is no round number, so that the samples do not fall in step with a program's timers. In a virtual machine a sample
/// holds its thread up for as much as 40 µs. With half as many, a function that runs 30 ms at a time can be 13% off.
pub const PERIOD_NS: u64 = 2_027_000;
/// How much of a stack is copied. The innermost function of the program's own is nearly always in that.
const STACK_BYTES: u32 = 16 << 10;
/// `rbp`, `rsp` and `rip`, by the kernel's numbers.
const REGISTERS: u64 = 0b111 << 6;
const PAGE: usize = 4096;
/// Of one core's buffer, and of all together. A user may lock only so much memory, and then gets smaller ones.
const BUFFER_BYTES: std::ops::RangeInclusive<usize> = 64 << 10..=4 << 20;
const ALL_BUFFERS_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    /// The kernel does not give that of a blocked thread.
    pub bp: Option<u64>,
}

pub struct Record<'a> {
    pub ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub news: News<'a>,
}

pub enum News<'a> {
    Sample {
        registers: Registers,
        stack: &'a [u8],
    },
    SwitchedIn,
    SwitchedOut {
        is_preempted: bool,
    },
    /// Code was mapped, from this offset in a file.
    Mapped {
        addresses: std::ops::Range<u64>,
        offset: u64,
        path: &'a [u8],
    },
    Named {
        name: &'a [u8],
        is_exec: bool,
    },
    /// The thread is new, and was made by this thread of this process.
    Born {
        parent: (u32, u32),
    },
    Ended,
    Lost(u64),
}

struct Buffer {
    event: OwnedFd,
    /// A page that describes it, and then the ring.
    mapping: MmapRaw,
}

pub struct Events {
    buffers: Vec<Buffer>,
    /// Holds a record that goes round the end of its ring.
    joined: Vec<u8>,
}

fn attributes(samples_kernel: bool) -> perf_event_attr {
    let mut event = perf_event_attr {
        type_: kernel::PERF_TYPE_SOFTWARE,
        size: kernel::PERF_ATTR_SIZE_VER5,
        config: kernel::PERF_COUNT_SW_CPU_CLOCK.into(),
        sample_type: (kernel::PERF_SAMPLE_TID
            | kernel::PERF_SAMPLE_TIME
            | kernel::PERF_SAMPLE_REGS_USER
            | kernel::PERF_SAMPLE_STACK_USER) as u64,
        sample_regs_user: REGISTERS,
        sample_stack_user: STACK_BYTES,
        clockid: libc::CLOCK_MONOTONIC_RAW,
        ..Default::default()
    };
    event.__bindgen_anon_1.sample_period = PERIOD_NS;
    event.__bindgen_anon_2.wakeup_events = 1;
    // Our own threads never call `exec`, so theirs stay off.
    let switches = [
        perf_event_attr::set_disabled,
        perf_event_attr::set_enable_on_exec,
        perf_event_attr::set_inherit,
        perf_event_attr::set_exclude_hv,
        perf_event_attr::set_mmap,
        perf_event_attr::set_comm,
        perf_event_attr::set_comm_exec,
        perf_event_attr::set_task,
        perf_event_attr::set_context_switch,
        perf_event_attr::set_sample_id_all,
        perf_event_attr::set_use_clockid,
    ];
    switches.iter().for_each(|switch| switch(&mut event, 1));
    event.set_exclude_kernel((!samples_kernel).into());
    event
}

fn open_event(core: i32, samples_kernel: bool) -> io::Result<OwnedFd> {
    let (mut event, flags) = (attributes(samples_kernel), kernel::PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the attributes are at least as long as they say.
    match unsafe { perf_event_open_sys::perf_event_open(&mut event, 0, core, -1, flags) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

/// The cores that are online. The program may move to any of them, whichever it starts on.
fn cores() -> io::Result<Vec<i32>> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online")?;
    let span = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    Ok(list.trim().split(',').filter_map(span).flatten().collect())
}

fn is_allowed(core: i32) -> bool {
    // SAFETY: zeros are an empty set, the kernel is told its size, and the core is in it.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) != 0
            || core >= libc::CPU_SETSIZE
            || libc::CPU_ISSET(core as usize, &allowed)
    }
}

/// Why there are no perf events, and what would allow them.
pub fn explain(error: &io::Error) -> String {
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok();
    match (error.kind(), paranoid.and_then(|level| level.trim().parse::<i32>().ok())) {
        (io::ErrorKind::OutOfMemory, _) => "perf events need more locked memory: raise `ulimit -l`".into(),
        (io::ErrorKind::PermissionDenied, Some(3..)) => {
            "perf events are forbidden: run `sudo sysctl kernel.perf_event_paranoid=2`".into()
        }
        (io::ErrorKind::PermissionDenied, _) => {
            "perf events are forbidden: allow perf_event_open, as `docker run --cap-add PERFMON` does".into()
        }
        _ if error.raw_os_error() == Some(libc::EMFILE) => {
            "perf events need a file for each core: raise `ulimit -n`".into()
        }
        _ => format!("perf events cannot be opened ({error}): use a kernel and a sandbox that allow perf_event_open"),
    }
}

/// Reads the fields of a record from its start.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn pair(&mut self) -> Option<(u32, u32)> {
        self.word().map(|word| (word as u32, (word >> 32) as u32))
    }

    fn text(&self) -> Option<&'a [u8]> {
        self.0.split(|&byte| byte == 0).next()
    }
}

/// `None` for one that tells us nothing.
fn parse(kind: u32, flags: u32, body: &[u8], ns: u64) -> Option<Record<'_>> {
    let mut fields = Fields(body);
    let mut ids = Fields(body.get(body.len().checked_sub(16)?..)?).pair()?;
    let news = match kind {
        kernel::PERF_RECORD_SAMPLE => {
            (ids, _) = (fields.pair()?, fields.word()?);
            fields.word().filter(|&abi| abi == u64::from(kernel::PERF_SAMPLE_REGS_ABI_64))?;
            let (bp, sp, ip, room) = (fields.word(), fields.word()?, fields.word()?, fields.word()?);
            let stack = fields.0.split_off(..room as usize)?;
            News::Sample { registers: Registers { ip, sp, bp }, stack: stack.get(..fields.word()? as usize)? }
        }
        kernel::PERF_RECORD_SWITCH if flags & kernel::PERF_RECORD_MISC_SWITCH_OUT == 0 => News::SwitchedIn,
        kernel::PERF_RECORD_SWITCH => {
            News::SwitchedOut { is_preempted: flags & kernel::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0 }
        }
        kernel::PERF_RECORD_MMAP => {
            let (_, start, bytes, offset) = (fields.pair()?, fields.word()?, fields.word()?, fields.word()?);
            News::Mapped { addresses: start..start.checked_add(bytes)?, offset, path: fields.text()? }
        }
        kernel::PERF_RECORD_COMM => {
            ids = fields.pair()?;
            News::Named { name: fields.text()?, is_exec: flags & kernel::PERF_RECORD_MISC_COMM_EXEC != 0 }
        }
        kernel::PERF_RECORD_FORK | kernel::PERF_RECORD_EXIT => {
            let ((pid, parent_pid), (tid, parent_tid)) = (fields.pair()?, fields.pair()?);
            ids = (pid, tid);
            if kind == kernel::PERF_RECORD_EXIT { News::Ended } else { News::Born { parent: (parent_pid, parent_tid) } }
        }
        kernel::PERF_RECORD_LOST => News::Lost(fields.word().and(fields.word())?),
        _ => return None,
    };
    Some(Record { ns, pid: ids.0, tid: ids.1, news })
}

impl Buffer {
    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: it is an aligned field of the first page, which the kernel too uses atomically.
        unsafe { AtomicU64::from_ptr(self.mapping.as_mut_ptr().add(offset).cast()) }
    }

    fn tail(&self) -> &AtomicU64 {
        self.counter(offset_of!(perf_event_mmap_page, data_tail))
    }

    /// So many bytes from this far after the tail, in two parts if they go round the end. The kernel has written them.
    fn unread(&self, after: usize, bytes: usize) -> [&[u8]; 2] {
        let size = self.mapping.len() - PAGE;
        let (start, bytes) = ((self.tail().load(Ordering::Relaxed) as usize + after) % size, bytes.min(size));
        let first = bytes.min(size - start);
        // SAFETY: both parts are in the ring, and the kernel leaves them alone until the tail has passed them.
        [(start, first), (0, bytes - first)]
            .map(|(start, bytes)| unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().add(PAGE + start), bytes) })
    }

    /// Words are aligned, so none goes round the end.
    fn word(&self, after: usize) -> u64 {
        Fields(self.unread(after, 8)[0]).word().unwrap_or(0)
    }

    /// The kind, flags and length of the next record.
    fn header(&self) -> (u32, u32, usize) {
        let header = self.word(0);
        (header as u32, (header >> 32) as u16 as u32, ((header >> 48) as usize).max(8))
    }

    fn next_ns(&self) -> Option<u64> {
        let head = self.counter(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let (kind, _, bytes) = (self.tail().load(Ordering::Relaxed) < head).then(|| self.header())?;
        Some(self.word(if kind == kernel::PERF_RECORD_SAMPLE { 16 } else { bytes - 8 }))
    }
}

impl Events {
    pub fn open() -> io::Result<Self> {
        let cores = cores()?;
        // Time in the kernel can be sampled only with more rights than most users have.
        let samples_kernel = cores.first().is_some_and(|&core| open_event(core, true).is_ok());
        let allowed = cores.iter().filter(|&&core| is_allowed(core)).count().max(1);
        let mut bytes = (1 << (ALL_BUFFERS_BYTES / allowed).ilog2()).clamp(512 << 10, *BUFFER_BYTES.end());
        loop {
            let buffer = |&core: &i32| {
                let event = open_event(core, samples_kernel)?;
                let bytes = if is_allowed(core) { bytes } else { *BUFFER_BYTES.start() };
                let mapping = MmapOptions::new().len(PAGE + bytes).map_raw(&event);
                Ok(Buffer { mapping: mapping.map_err(|_| io::ErrorKind::OutOfMemory)?, event })
            };
            match cores.iter().map(buffer).collect::<io::Result<Vec<_>>>() {
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory && bytes > *BUFFER_BYTES.start() => bytes /= 2,
                buffers => return Ok(Self { buffers: buffers?, joined: Vec::new() }),
            }
        }
    }

    /// Until a sample comes.
    pub fn wait(&self, at_most: Duration) {
        let polled = |buffer: &Buffer| libc::pollfd { fd: buffer.event.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let mut polled: Vec<_> = self.buffers.iter().map(polled).collect();
        // SAFETY: the list is as long as it is said to be.
        unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, at_most.as_millis() as i32) };
    }

    /// Visits the records of all cores in the order of their times.
    pub fn read_until(&mut self, until_ns: u64, mut visit: impl FnMut(Record)) {
        let next =
            |at: usize| self.buffers[at].next_ns().filter(|&ns| ns <= until_ns).map(|ns| std::cmp::Reverse((ns, at)));
        let mut queue: std::collections::BinaryHeap<_> = (0..self.buffers.len()).filter_map(next).collect();
        while let Some(std::cmp::Reverse((ns, at))) = queue.pop() {
            let buffer = &self.buffers[at];
            let (kind, flags, bytes) = buffer.header();
            let body = match buffer.unread(8, bytes - 8) {
                [whole, []] => whole,
                parts => {
                    self.joined = parts.concat();
                    &self.joined
                }
            };
            parse(kind, flags, body, ns).into_iter().for_each(&mut visit);
            buffer.tail().fetch_add(bytes as u64, Ordering::Release);
            queue.extend(next(at));
        }
    }
}
