//! What a replay and its worker say to one another, over a socket that is the worker's stdin.

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use ur_trace::format::capture::{Hash, Kernel, Memory, Node, Overrun, Program};

/// The exit status of a worker whose kernel faulted at an address where the captured program may have had memory.
pub const STRAYED: i32 = 86;

/// The device that a worker is to use.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Wanted {
    /// The name of the device that the launches were captured on.
    pub captured_on: String,
    /// No other device will do. Without this, that one is only preferred among those that are selected.
    pub is_exact: bool,
}

/// One launch, with all that it needs but the bytes of its blocks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub nodes: Vec<Node>,
    pub programs: Vec<Program>,
    pub kernels: Vec<Kernel>,
    /// Each with the blocks that it is to hold.
    pub memories: Vec<(Memory, Vec<Hash>)>,
    /// USM must be at the addresses that it had.
    pub is_fixed: bool,
    /// What earlier jobs left at their own addresses is to go first, so that a kernel that reaches for it faults.
    pub is_alone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// It first frees these memories.
    Run(Vec<u32>, Job),
    /// For a block that the last job changed. The answer is its bytes.
    Fetch(Hash),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ready {
    pub device: String,
    pub backend: String,
    pub release: String,
    /// A kernel that follows a wild pointer is sure to fail there.
    pub faults: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ran {
    /// The blocks of each of the job's memories.
    pub memories: Vec<Vec<Hash>>,
    pub overruns: Vec<Overrun>,
    /// Of its kernels on the device, if that is known.
    pub ns: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Ready(Ready),
    /// The answer is the bytes of this block.
    Need(Hash),
    /// The kernels are about to be launched.
    Running,
    /// They have ended.
    Ended,
    Ran(Ran),
    /// The job, or the worker, could not start.
    Refused(String),
    /// The addresses that the job needs are in use in this worker.
    Occupied,
    /// The wait for a kernel gave this error.
    Faulted(String),
}

pub struct Channel(pub UnixStream);

impl Channel {
    pub fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(&[&(bytes.len() as u64).to_le_bytes(), bytes].concat())
    }

    pub fn receive_bytes(&mut self) -> io::Result<Vec<u8>> {
        let (mut len, mut bytes) = ([0; 8], Vec::new());
        self.0.read_exact(&mut len)?;
        let len = u64::from_le_bytes(len);
        bytes.reserve(len.min(1 << 20) as usize);
        (&self.0).take(len).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        Ok(self.send_bytes(&postcard::to_stdvec(message)?)?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(postcard::from_bytes(&self.receive_bytes()?)?)
    }
}
