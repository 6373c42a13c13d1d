//! Why a recording lacks a kernel's SPIR-V or PTX.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoCode {
    AheadOfTime,
    /// The program gave UR machine code, and nothing leads from that to what it was built from.
    MachineCode,
    BuiltOutside,
    LeftOut,
    TooLarge,
    NoRoom,
    NotWritten,
    /// A later release has given a reason that this one does not know.
    #[serde(other)]
    Other,
}

impl NoCode {
    /// A clause that can follow "because", for one kernel or for several.
    pub fn reason(self) -> &'static str {
        match self {
            Self::AheadOfTime => "the code was compiled ahead of time, and carries no SPIR-V or PTX",
            Self::MachineCode => "UR was given only machine code",
            Self::BuiltOutside => "the code was built outside UR, as OpenCL C is",
            Self::LeftOut => "the recording was made with --no-code",
            Self::TooLarge => "the module is larger than 256 MiB",
            Self::NoRoom => "the process had loaded more code than a recording keeps: 1 GiB, or a quarter of a ring",
            Self::NotWritten => "the code could not be written to the recording",
            Self::Other => "the recording lacks the code",
        }
    }

    /// A command that can follow "To check more,".
    pub fn next_step(self) -> &'static str {
        match self {
            Self::AheadOfTime => "build the program with -fsycl-targets=spir64 alone, or with PTX for NVIDIA's GPUs",
            Self::MachineCode => "run once with the compiler's cache off, as SYCL_CACHE_PERSISTENT=0 does",
            Self::BuiltOutside => "give those kernels to SYCL as SPIR-V",
            Self::LeftOut => "record without --no-code",
            Self::TooLarge => "build the program with -fsycl-device-code-split=per_kernel",
            Self::NoRoom => "record with a larger --ring or with none, or record a shorter run",
            Self::NotWritten => "record where there is more room",
            Self::Other => "upgrade urscope",
        }
    }
}
