//! What `--watch` records of the host's own code.

use serde::{Deserialize, Serialize};

/// A pointer that lies in a host or shared allocation of up to this many bytes is followed.
pub const LARGEST_FOLLOWED: u64 = super::ops::LARGEST_TABLE;

/// Why some memory was not watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unwatched {
    SharedPage,
    Cost,
    StillRunning,
    ManyAccesses,
    SystemCall,
    Mpi,
    Driver,
    NativeCode,
    System,
    TooMuch,
    /// The reader finds this one.
    Indirect,
}

impl Unwatched {
    pub fn reason(self) -> &'static str {
        match self {
            Self::SharedPage => {
                "the memory shares its page with other data, and following each instruction took too long"
            }
            Self::Cost => "that would have made the run too slow",
            Self::StillRunning => "work ran for long, or waited for the host",
            Self::ManyAccesses => "the host made too many other accesses near it",
            Self::SystemCall => "a system call was using memory near it",
            Self::Mpi => "MPI or another library for communication may use the memory",
            Self::Driver => "this device's memory cannot be protected, and following each instruction took too long",
            Self::NativeCode => "the program can give the GPU work with no call to UR",
            Self::System => "urscope could not take over the C library's functions, or protect the memory",
            Self::TooMuch => "too much work or memory was unfinished at once",
            Self::Indirect => "a kernel finds the memory through other memory, or it is no USM",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Deed {
    Read,
    /// A load of a whole vector, of which the program may want only a part.
    WideRead,
    Write,
    /// With a `lock` prefix, or an exchange.
    Atomic,
    /// The bytes are not what they were at the call before. No statement was seen to write them.
    Changed,
    Free,
    /// The function in whose frame the bytes lie has returned.
    Return,
    /// From now on the host may read the bytes unseen, or write them.
    Unseen {
        reads: bool,
        writes: bool,
        why: Unwatched,
    },
}

/// The host has done something to memory that unfinished work may use. The reader decides whether it does.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Touch {
    pub deed: Deed,
    pub address: u64,
    pub size: u64,
    /// For a buffer's host memory: the buffer's handle, and the offset of the first byte.
    pub buffer: Option<(u64, u64)>,
    /// All work had really ended, so none was waiting for the host.
    pub is_device_idle: bool,
    pub tid: u32,
    /// The id of its stack, or 0.
    pub source: u32,
    /// Shortly before `ticks`, on the clock of other spans.
    pub not_before_ns: u64,
    /// On the clock of calls, so that its place among them is exact.
    pub ticks: u64,
}

/// A thread got a signal that usually ends a program.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub signal: i32,
    /// That which could not be used, for `SIGSEGV` and `SIGBUS`.
    pub address: Option<u64>,
    /// The id of its stack. It is 0 if the code was in no file, as a kernel on a CPU device is.
    pub source: u32,
    pub is_in_call: bool,
    pub ticks: u64,
}
