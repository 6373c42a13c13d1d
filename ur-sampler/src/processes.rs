//! The program's processes and threads, as they are now.

use crate::log::Log;
use crate::perf::{News, Record, Registers};
use crate::remote::Memory;
use crate::space::{Found, Shared, Space};
use rustc_hash::FxHashMap;
use std::fs;
use ur_trace::format::samples::Change;

/// How much of a blocked thread's stack is read.
const STACK_BYTES: usize = 32 << 10;
/// Another thread than a process's first is looked at once it has been blocked for so long.
const LONG_BLOCKED_NS: u64 = 10_000_000;
/// No more threads are looked at in one tick.
const MOST_LOOKS: usize = 64;

#[derive(Default)]
struct Thread {
    name: String,
    /// How it last changed its state, and when. `None` without perf events.
    state: Option<(Change, u64)>,
    /// Once it has been looked at while it is blocked: its stack, if that could be read.
    asleep: Option<Vec<Found>>,
}

#[derive(Default)]
struct Process {
    space: Space,
    threads: FxHashMap<u32, Thread>,
}

pub struct Processes {
    pub log: Log,
    all: FxHashMap<u32, Process>,
    shared: Shared,
}

/// No switch tells of a thread that has been woken and waits for a core.
fn is_woken((pid, tid): (u32, u32)) -> bool {
    let status = fs::read(format!("/proc/{pid}/task/{tid}/stat")).unwrap_or_default();
    status.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" R"))
}

/// Where a thread has stopped in the kernel. `None` if it is running, or we may not know.
fn stopped_at((pid, tid): (u32, u32)) -> Option<Registers> {
    let call = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    let mut words = call.split_whitespace().rev().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    Some(Registers { ip: words.next()??, sp: words.next()??, bp: None }).filter(|registers| registers.sp != 0)
}

impl Processes {
    pub fn new(log: Log) -> Self {
        Self { log, all: FxHashMap::default(), shared: Shared::default() }
    }

    pub fn has_python(&self) -> bool {
        self.all.values().any(|process| process.space.has_python())
    }

    fn thread(&mut self, (pid, tid): (u32, u32)) -> &mut Thread {
        self.all.entry(pid).or_default().threads.entry(tid).or_default()
    }

    fn set_state(&mut self, ns: u64, ids: (u32, u32), state: Change) {
        let thread = self.thread(ids);
        (thread.state, thread.asleep) = (Some((state.clone(), ns)), None);
        self.log.push(ns, ids, state);
    }

    pub fn name(&mut self, ns: u64, ids: (u32, u32), name: &str) {
        if std::mem::replace(&mut self.thread(ids).name, name.into()) != name {
            self.log.push(ns, ids, Change::Named(name.into()));
        }
    }

    pub fn end(&mut self, ns: u64, ids @ (pid, tid): (u32, u32)) {
        self.log.push(ns, ids, Change::Ends);
        let threads = &mut self.all.entry(pid).or_default().threads;
        threads.remove(&tid);
        if threads.is_empty() {
            self.all.remove(&pid);
        }
    }

    pub fn take(&mut self, Record { ns, pid, tid, news }: Record) {
        let ids = (pid, tid);
        let is_known = self.all.get(&pid).is_some_and(|process| process.threads.contains_key(&tid));
        match news {
            // A thread that has ended is still switched, and one that has been reaped has no id.
            News::SwitchedIn | News::SwitchedOut { .. } if !is_known => {}
            News::SwitchedIn => self.set_state(ns, ids, Change::Runs),
            News::SwitchedOut { is_preempted: true } => self.set_state(ns, ids, Change::Preempted),
            News::SwitchedOut { is_preempted: false } => self.set_state(ns, ids, Change::Blocks),
            News::Sample { registers, stack } => {
                let Some(process) = self.all.get_mut(&pid) else { return };
                process.threads.entry(tid).or_default();
                let stack = self.log.stack(pid, &process.space.stack(ids, registers, stack, &mut self.shared));
                self.log.push(ns, ids, Change::Sample(stack));
            }
            News::Mapped { addresses, offset, path } => {
                self.all.entry(pid).or_default().space.map(addresses, offset, path, &mut self.shared)
            }
            News::Named { name, is_exec } => {
                if is_exec {
                    self.all.entry(pid).or_default().space = Space::default();
                    self.set_state(ns, ids, Change::Runs);
                }
                self.name(ns, ids, &String::from_utf8_lossy(name));
            }
            News::Born { parent: (parent_pid, parent_tid) } => {
                let parent = self.all.get(&parent_pid);
                let name = parent.and_then(|parent| Some(parent.threads.get(&parent_tid)?.name.clone()));
                if parent_pid != pid {
                    let space = parent.map(|parent| parent.space.clone()).unwrap_or_default();
                    self.all.insert(pid, Process { space, threads: FxHashMap::default() });
                }
                self.name(ns, ids, &name.unwrap_or_default());
                self.set_state(ns, ids, Change::Preempted);
            }
            News::Ended => self.end(ns, ids),
            News::Lost(records) => {
                self.all.keys().for_each(|&pid| self.log.push(ns, (pid, pid), Change::Lost(records)))
            }
        }
    }

    /// Notes the stack of a thread, and returns whether it is blocked.
    pub fn look_at(&mut self, ns: u64, ids @ (pid, _): (u32, u32)) -> bool {
        let read = || {
            let registers = stopped_at(ids)?;
            let copy = Memory { pid }.up_to(registers.sp, STACK_BYTES);
            let is_still_there = stopped_at(ids).is_some_and(|now| (now.ip, now.sp) == (registers.ip, registers.sp));
            is_still_there.then_some((registers, copy))
        };
        let Some((registers, copy)) = read() else { return false };
        let frames = self.all.entry(pid).or_default().space.stack(ids, registers, &copy, &mut self.shared);
        let stack = self.log.stack(pid, &frames);
        self.log.push(ns, ids, Change::Asleep(stack));
        self.thread(ids).asleep = Some(frames);
        true
    }

    /// With perf events. The time that a process is blocked for goes to the stack of its first thread, so even short
    /// waits of that are sampled.
    pub fn look_at_blocked(&mut self, ns: u64) {
        let threads =
            self.all.iter().flat_map(|(&pid, process)| process.threads.iter().map(move |thread| (pid, thread)));
        let due = threads.filter(|&(pid, (&tid, thread))| {
            let is_due = |since| pid == tid || (thread.asleep.is_none() && since + LONG_BLOCKED_NS <= ns);
            matches!(thread.state, Some((Change::Blocks, since)) if is_due(since))
        });
        let mut due: Vec<_> = due.map(|(pid, (&tid, _))| (pid, tid)).collect();
        due.sort_by_key(|(pid, tid)| pid != tid);
        for ids in due.into_iter().take(MOST_LOOKS) {
            if is_woken(ids) {
                self.set_state(ns, ids, Change::Preempted);
            } else if self.thread(ids).asleep.is_none() && !self.look_at(ns, ids) {
                self.thread(ids).asleep = Some(Vec::new());
            }
        }
    }

    /// Without perf events.
    pub fn read_maps(&mut self, pid: u32) {
        self.all.entry(pid).or_default().space.read_maps(pid, &mut self.shared);
    }

    /// Writes what has been seen, but not of the processes that are paused.
    pub fn write(&mut self, ns: u64, paused: &[u32]) {
        paused.iter().for_each(|&pid| self.log.forget(pid));
        let is_new_file = self.log.write();
        for (&pid, process) in self.all.iter().filter(|(pid, _)| is_new_file || paused.contains(pid)) {
            for (&tid, thread) in &process.threads {
                let asleep = thread.asleep.as_ref().filter(|frames| !frames.is_empty());
                let asleep = asleep.map(|frames| Change::Asleep(self.log.stack(pid, frames)));
                let changes =
                    [Some(Change::Named(thread.name.clone())), thread.state.clone().map(|(state, _)| state), asleep];
                changes.into_iter().flatten().for_each(|change| self.log.push(ns, (pid, tid), change));
            }
        }
    }
}
