//! Why a launch could not be checked wholly.

use ur_trace::format::notes::NoCode;

/// A later one hides more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// It runs beside work on the same memory, and neither a clash nor its absence was shown.
    Overlap,
    /// Nothing is proved of all its work-items, and only some were run.
    Sampled,
    /// The recording has only a summary of its kernel.
    Summary,
    /// Its addresses do not depend on data, but their bounds are wider than its allocation.
    LooseBounds,
    UnknownAddresses,
    UnknownInstruction,
    UnknownOrder,
    TooLong,
    /// The recording should have its code, or does not say why it has none.
    UnknownCode,
    NoCode(NoCode),
    UnknownGraph,
    MissingCalls,
}

impl Doubt {
    pub fn hides_all(self) -> bool {
        matches!(self, Self::TooLong | Self::UnknownCode | Self::NoCode(_) | Self::UnknownGraph | Self::MissingCalls)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Overlap => "they run beside other work on the same memory, and a race is neither shown nor ruled out",
            Self::Sampled => "races or unwritten reads were looked for in only some of their work-items",
            Self::Summary => "an earlier urscope kept only a summary of their code",
            Self::LooseBounds => "some of their addresses are not shown to stay inside their allocations",
            Self::UnknownAddresses => "some of their addresses depend on data, or on a loop that urscope cannot sum up",
            Self::UnknownInstruction => "they use memory in code that urscope does not follow",
            Self::UnknownOrder => "their order depends on what UR does not see",
            Self::TooLong => "their code takes too many steps to follow",
            Self::UnknownCode => "the recording has no SPIR-V or PTX for them that urscope can follow",
            Self::NoCode(why) => why.reason(),
            Self::UnknownGraph => "they are runs of graphs that were updated, or made outside UR",
            Self::MissingCalls => "the recording lacks calls that they depend on",
        }
    }

    /// What would check more of them, if anything. `has_data` says that the recording is a capture.
    pub fn next_step(self, has_data: bool) -> Option<&'static str> {
        match self {
            Self::UnknownAddresses => {
                (!has_data).then_some("record with --data, which keeps all that their memory holds")
            }
            Self::LooseBounds | Self::UnknownInstruction | Self::TooLong => {
                (!has_data).then_some("record with --data, which finds writes just outside an allocation")
            }
            Self::NoCode(why) => Some(why.next_step()),
            Self::UnknownCode | Self::Summary => Some("record the program again"),
            Self::UnknownGraph => Some("run their kernels once without a graph"),
            Self::MissingCalls => Some("record with no filter, pause or ring"),
            Self::Overlap | Self::Sampled | Self::UnknownOrder => None,
        }
    }
}
