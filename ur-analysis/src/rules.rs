//! The names of `check`'s rules and of `report`'s advice. docs/rules.md has an entry for each.

use serde::Serialize;
use std::fmt;

/// An enum whose variants have the names that users see, in text and in JSON.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub enum $type {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(self.name())
            }
        }
    };
}

named! {
    /// What `check` looks for.
    Rule {
        UsmLeak = "usm-leak",
        HandleLeak = "handle-leak",
        DoubleFree = "double-free",
        InvalidFree = "invalid-free",
        UseAfterFree = "use-after-free",
        UseAfterRelease = "use-after-release",
        OutOfBounds = "out-of-bounds",
        FreeWhilePending = "free-while-pending",
        Race = "race",
        HostRace = "host-race",
        UninitializedRead = "uninitialized-read",
        BadPointer = "bad-pointer",
        WrongContext = "wrong-context",
        UnlistedResult = "unlisted-result",
        MustFail = "must-fail",
        NullOutput = "null-output",
        InfoSize = "info-size",
        ProfilingOrder = "profiling-order",
        RepeatedBuild = "repeated-build",
        HotAllocation = "hot-allocation",
        WaitPerLaunch = "wait-per-launch",
        TinyCopies = "tiny-copies",
        Crash = "crash",
        KernelOutOfBounds = "kernel-out-of-bounds",
        KernelRace = "kernel-race",
        DivergentBarrier = "divergent-barrier",
        Nan = "nan",
    }
}

named! {
    /// What `report` gives advice on.
    AdviceKind {
        WaitPerLaunch = "wait-per-launch",
        HotAllocation = "hot-allocation",
        TinyCopies = "tiny-copies",
        RepeatedBuild = "repeated-build",
        Jit = "jit",
        RoundTrip = "round-trip",
        PageableCopy = "pageable-copy",
        PageMigration = "page-migration",
        ManyLaunches = "many-launches",
        Oversubscribed = "oversubscribed",
        SmallWorkGroup = "small-work-group",
        StridedAccess = "strided-access",
        BankConflict = "bank-conflict",
        DoublePrecision = "double-precision",
        SmallLaunch = "small-launch",
    }
}

/// A name as it is written here, from one that is typed in any case, with `_` or spaces for `-`, or pasted as `error[race]:`.
pub fn plain_name(typed: &str) -> String {
    let typed = typed.to_lowercase();
    let name = typed.split_once('[').map_or(&*typed, |(_severity, name)| name);
    Vec::from_iter(name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())).join("-")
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
    /// It takes all that [`plain_name`] does.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, all) = (plain_name(text), Self::ALL.iter().copied());
        let found = all.clone().find(|rule| rule.name() == name);
        found.ok_or_else(|| format!("the rules are: {}", all.map(Self::name).collect::<Vec<_>>().join(", ")))
    }

    /// Whether it judges the program's use of handles and memory from one call to the next.
    pub(crate) fn is_on_use_of_objects(self) -> bool {
        matches!(
            self,
            Self::UsmLeak
                | Self::HandleLeak
                | Self::DoubleFree
                | Self::InvalidFree
                | Self::UseAfterFree
                | Self::UseAfterRelease
                | Self::OutOfBounds
                | Self::FreeWhilePending
                | Self::Race
                | Self::HostRace
                | Self::UninitializedRead
                | Self::BadPointer
                | Self::WrongContext
        )
    }

    /// The advice of `report` on the same pattern, if the rule is one on speed.
    pub(crate) fn advice(self) -> Option<AdviceKind> {
        AdviceKind::ALL.iter().copied().find(|kind| kind.name() == self.name())
    }

    /// Whether one missing call could make it wrong.
    pub(crate) fn needs_every_call(self) -> bool {
        self.is_on_use_of_objects() || self == Self::ProfilingOrder || self.is_inside_kernel()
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
