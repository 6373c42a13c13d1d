//! Facts that are rare, and must outlive rings and filters. Each line is a CRC-32 in hex, a space and JSON.

pub use super::driver_fault::DriverFault;
pub use super::no_code::NoCode;
use super::{NOTES, extent::Pair, private_file, spans::Operation, spans::Origin};
pub use crate::names::Source;
use serde::{Deserialize, Serialize};
use std::{io, io::Write, ops::Range, path::Path};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "note")]
pub enum Note {
    /// The command began a recording.
    Run(Start),
    /// The command samples the program's threads.
    Sampling(Sampling),
    /// The program that the command started has ended.
    Ended(Ending),
    /// The command has finished a recording, which then had these files. Those of a process that ran on are not listed.
    Seal {
        parts: Vec<super::seal::Part>,
    },
    /// In the notes of a recording: a process has made a folder of this name in it.
    Member {
        folder: String,
    },
    /// A process made its first call.
    Process(Start),
    Runtime(Runtime),
    /// The process is exiting normally.
    Exit(Pair),
    Object(Object),
    /// The layer has kept a [module](super::code) of device code, whose bytes have this hash.
    Module {
        number: u32,
        hash: super::capture::Hash,
    },
    /// A string that spans refer to.
    Name {
        id: u32,
        text: String,
    },
    /// A place in the program that calls and spans refer to.
    Source {
        id: u32,
        source: Source,
    },
    /// A call stack. It shares its ids with sources.
    Stack {
        id: u32,
        stack: Stack,
    },
    Library {
        id: u32,
        library: Library,
    },
    /// What the program's files said, when it ended, of the frames in its stacks.
    Symbols {
        frames: Vec<((u32, u64), Vec<Source>)>,
    },
    /// By their symbols, where the debug information of a module says that its kernels' bodies were written.
    Bodies {
        kernels: Vec<(String, Source)>,
    },
    /// Recording stopped, or went on, at this reading of `CLOCK_MONOTONIC_RAW`.
    Pause {
        ns: u64,
        paused: bool,
    },
    /// One more reading of both clocks.
    Clock(Pair),
    /// Device activity on this back end comes from this source.
    Activity {
        backend: String,
        source: String,
        #[serde(default)]
        estimates: Estimates,
    },
    /// The handle of the device that has this number in a [`Stream`](super::spans::Stream).
    DriverDevice {
        number: u32,
        handle: u64,
    },
    /// CUPTI had no room for this many more records.
    Dropped {
        records: u64,
    },
    /// Why some launches have no span.
    Unmeasured {
        reason: String,
    },
    /// With `--sync`, the wait after this launch gave this result.
    SyncFailed {
        origin: Origin,
        result: u32,
    },
    /// The process has loaded this library, which can write device memory with no call to UR.
    Bypass {
        library: String,
    },
    /// With `--tables`: such a library that is no bypass may have been given the allocation that this call made.
    Lent {
        allocation: Origin,
    },
    /// With `--watch`.
    Fault(super::watch::Fault),
    DriverFault(DriverFault),
    /// When the process began to exit, its static objects led to the USM that starts at these addresses. Each comes with
    /// whether the way was short, and so is unlikely to be by chance.
    HeldByStatics {
        allocations: Vec<(u64, bool)>,
    },
    /// From now on, the migrations of shared USM are recorded.
    Migrations,
    /// By this reading of `CLOCK_MONOTONIC_RAW`, the host had taken so many page faults that may be on shared USM.
    PageFaults {
        ns: u64,
        total: u64,
    },
    /// With `--data`.
    Capture(super::capture::Progress),
    /// Something that the user was told.
    Message {
        text: String,
    },
    /// The packed file was at least this long.
    Packed {
        bytes: u64,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub format: u8,
    pub host: String,
    /// Processes of one boot share their clocks.
    pub boot: String,
    pub pid: u32,
    pub command: Vec<String>,
    pub ticks_are_ns: bool,
    pub at: Pair,
    pub unix_ns: u64,
    /// Within a parallel job.
    pub rank: Option<u32>,
    /// How many the job has, if its launcher says.
    pub ranks: Option<u32>,
    /// What its launcher calls this run of the job, if anything.
    pub job: Option<String>,
    /// For a run: how many recordings `--force` has replaced in this folder.
    pub replaced: u32,
    /// For a process: it has added a [`Note::Member`] to its recording.
    pub is_member: bool,
    /// A run is whole only with a [`Note::Seal`], and a process that no seal lists only with a [`Note::Exit`]. The first
    /// release asked for neither.
    pub needs_end: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub pid: u32,
    pub code: Option<i32>,
    pub signal: Option<i32>,
    pub at: Pair,
    /// In all its threads, and in the children that it waited for.
    pub cpu_ns: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    pub release: String,
    /// How the calls reached the layer.
    pub entrance: String,
    pub loader: String,
    /// The functions whose calls did not reach the layer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<String>,
    pub only: Vec<String>,
    pub skip: Vec<String>,
    pub ring: Option<u64>,
    pub driver: bool,
    pub sycl: bool,
    /// Each launch returns only when the layer has waited for its work.
    pub sync: bool,
    /// The host's use of memory that unfinished work has is recorded.
    pub watch: bool,
    /// Only a share of the launches is timed.
    pub sampled: bool,
    /// The calls are those of the SYCL runtime, and not the program's own.
    pub through_sycl: bool,
    /// The notes of kernels give their [`Object::constants`]. Those of the first release do not.
    pub notes_constants: bool,
    pub estimates: Estimates,
}

/// How the command sampled a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    /// Of a thread's running time, between two samples.
    pub period_ns: u64,
    /// How many cores the program was given.
    pub cores: u32,
    /// Why perf events could not be used, and how to allow them. The states are then from the kernel's accounting.
    pub refusal: Option<String>,
}

/// What tracing usually adds where the layer cannot time it, in nanoseconds. They add up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Estimates {
    /// Between any two calls, and inside any call.
    pub between: u32,
    pub call: u32,
    /// Before a call that gives a device work.
    pub before_launch: u32,
    /// Inside such a call: this share of its time, which so follows the host's speed, but no more than `launch`.
    pub launch_percent: u32,
    pub launch: u32,
    /// As the driver starts and ends.
    pub once: u32,
}

impl Runtime {
    /// Whether the calls are those that a device sanitizer made of the program's, with other sizes and later frees.
    pub fn is_below_sanitizer(&self) -> bool {
        self.entrance == "below_sanitizer"
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// The id of the source that the call was given, or 0.
    pub source: u32,
    /// Innermost first: the id of a library, and a return address as its file has it.
    pub frames: Vec<(u32, u64)>,
    /// The position in the schema of the function that was called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<u16>,
    /// Innermost first, the ids of the sources of Python's frames: the one in a library that the script called, if
    /// any, and then the script's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<u32>,
}

/// A library or program that frames are in.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Library {
    pub path: String,
    pub size: u64,
    /// Of its first page, which holds its build id.
    pub crc: u32,
}

impl Library {
    /// As the file is now, to tell whether it has been rebuilt.
    pub fn at(path: &Path) -> Self {
        let read = || {
            let (file, mut page) = (std::fs::File::open(path)?, Vec::new());
            io::Read::read_to_end(&mut io::Read::take(&file, 4096), &mut page)?;
            io::Result::Ok((file.metadata()?.len(), crc32fast::hash(&page)))
        };
        let (size, crc) = path.is_file().then(read).and_then(Result::ok).unwrap_or_default();
        Self { path: path.to_string_lossy().into(), size, crc }
    }
}

/// An object of a kind in [`ur_abi::LONG_LIVED`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Object {
    pub kind: String,
    pub handle: u64,
    /// Counts the objects of this kind in the process, from 1.
    pub number: u32,
    /// When the call that returned it ended.
    pub ticks: u64,
    /// Such as `level_zero`.
    pub backend: Option<String>,
    pub name: Option<String>,
    /// The handle of the device that it was made for.
    pub device: Option<u64>,
    /// For a kernel: the id of the stack or the source of the call that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<u32>,
    /// For a device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Hardware>,
    /// What was appended to a command buffer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<Operation>,
    /// For a kernel whose program came as SPIR-V.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub padding: Vec<Padding>,
    /// For a program that was made of SPIR-V or PTX: the number of that module, which equal code shares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<u32>,
    /// For a kernel: the [modules](super::code::file) of its program.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<u32>,
    /// For a kernel: why [`Self::code`] lacks one of its program's modules, or all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_code: Option<NoCode>,
    /// For a kernel: by id, the specialization constants whose values are not the defaults in its SPIR-V.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub constants: Vec<(u32, Vec<u8>)>,
    /// For a kernel: any of its specialization constants may have any value.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub constants_unknown: bool,
}

/// What a device says of itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hardware {
    pub is_gpu: bool,
    /// A CPU's threads, or a GPU's multiprocessors or execution units.
    pub units: u32,
    /// The peak of its memory.
    pub bytes_per_second: Option<u64>,
    /// The size of its memory.
    pub memory_bytes: Option<u64>,
    /// The most that it gives to one allocation.
    pub largest_allocation: Option<u64>,
}

/// The bytes of a by-value argument that belong to no member of its struct.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Padding {
    pub argument: u32,
    /// Of the whole struct.
    pub size: u32,
    pub gaps: Vec<Range<u32>>,
}

pub(crate) fn line(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("notes are plain data");
    format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes()))
}

pub(crate) fn parse<T: serde::de::DeserializeOwned>(line: &[u8]) -> Option<T> {
    let (crc, json) = std::str::from_utf8(line).ok()?.split_once(' ')?;
    (crc == format!("{:08x}", crc32fast::hash(json.as_bytes()))).then(|| serde_json::from_str(json).ok())?
}

impl Note {
    pub fn line(&self) -> String {
        line(self)
    }

    /// `None` for a damaged line.
    pub fn parse(line: &[u8]) -> Option<Self> {
        parse(line)
    }

    /// One write, so that the notes of several writers never mix.
    pub fn append(&self, folder: &Path) -> io::Result<()> {
        private_file().append(true).create(true).open(folder.join(NOTES))?.write_all(self.line().as_bytes())
    }
}
