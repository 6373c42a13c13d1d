//! The rules. docs/check.md says what each one takes for proof.

use serde::Serialize;

macro_rules! rules {
    ($($rule:ident $name:literal $summary:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub enum Rule {
            $(#[doc = $summary] #[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// Such as `usm-leak`.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// What it finds.
            pub fn summary(self) -> &'static str {
                [$($summary),*][self as usize]
            }
        }
    };
}

rules! {
    UsmLeak "usm-leak" "USM that is never freed",
    HandleLeak "handle-leak" "A handle that is never released",
    DoubleFree "double-free" "USM that is freed twice",
    InvalidFree "invalid-free" "A free of an address that no allocation starts at",
    UseAfterFree "use-after-free" "A copy, fill or kernel argument in freed USM",
    UseAfterRelease "use-after-release" "A handle that is used, or released, after its last release",
    OutOfBounds "out-of-bounds" "A copy, fill or kernel argument outside its allocation",
    FreeWhilePending "free-while-pending" "USM that is freed before any wait for work that uses it",
    Race "race" "Work that uses the same memory, with a write and no order",
    HostRace "host-race" "With --watch: the host uses or frees memory before it has waited for the work that has it",
    UninitializedRead "uninitialized-read" "Device or local memory that is read before anything has written it",
    BadPointer "bad-pointer" "A kernel uses a pointer that is null, wild, or to the host's heap or stack",
    WrongContext "wrong-context" "Handles or memory of two contexts in one call",
    UnlistedResult "unlisted-result" "The adapter returned a result that the spec does not list for the function",
    MustFail "must-fail" "The adapter succeeded on arguments that the spec says must fail",
    NullOutput "null-output" "The adapter succeeded, and returned a null handle",
    InfoSize "info-size" "The adapter gave a size that does not fit the type of the query",
    ProfilingOrder "profiling-order" "The adapter gave an event's times out of order",
    RepeatedBuild "repeated-build" "A program is built again and again",
    HotAllocation "hot-allocation" "Memory is allocated and freed in a loop",
    WaitPerLaunch "wait-per-launch" "Every launch is followed by a wait",
    TinyCopies "tiny-copies" "Many copies of a few bytes",
    Crash "crash" "The program crashed, or was killed",
    KernelOutOfBounds "kernel-out-of-bounds" "A kernel reads or writes outside an allocation or an array",
    KernelRace "kernel-race" "Two work-items of one launch use the same memory, with a write and no order",
    DivergentBarrier "divergent-barrier" "A barrier or group algorithm that only some of a group come to",
    Nan "nan" "With --data: a launch or the host made the first NaN",
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    /// An error needs proof. A likelihood is a warning.
    pub(crate) fn of(is_proved: bool) -> Self {
        if is_proved { Self::Error } else { Self::Warning }
    }
}

impl Rule {
    /// Whatever its case, and with `_` for `-`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, all) = (text.trim().replace('_', "-"), Self::ALL.iter().copied());
        let found = all.clone().find(|rule| rule.name().eq_ignore_ascii_case(&name));
        found.ok_or_else(|| format!("the rules are: {}", all.map(Self::name).collect::<Vec<_>>().join(", ")))
    }

    /// Whether one missing call could make it wrong.
    pub(crate) fn needs_every_call(self) -> bool {
        self <= Self::WrongContext || self == Self::ProfilingOrder || self.is_inside_kernel()
    }

    /// Whether its error can make a kernel fault, hang or damage the host's memory.
    pub(crate) fn can_stop_a_run(self) -> bool {
        matches!(
            self,
            Self::KernelOutOfBounds | Self::DivergentBarrier | Self::BadPointer | Self::UseAfterFree | Self::HostRace
        )
    }

    pub fn is_inside_kernel(self) -> bool {
        matches!(self, Self::KernelOutOfBounds | Self::KernelRace | Self::DivergentBarrier)
    }
}
