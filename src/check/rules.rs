//! The rules. docs/check.md says what each one takes for proof.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// USM that is never freed
    UsmLeak,
    /// A handle that is never released
    HandleLeak,
    /// USM that is freed twice
    DoubleFree,
    /// A free of an address that no allocation starts at
    InvalidFree,
    /// A copy, fill or kernel argument in freed USM
    UseAfterFree,
    /// A handle that is used, or released, after its last release
    UseAfterRelease,
    /// A copy, fill or kernel argument outside its allocation
    OutOfBounds,
    /// USM that is freed before any wait for work that uses it
    FreeWhilePending,
    /// Handles or memory of two contexts in one call
    WrongContext,
    /// The adapter returned a result that the spec does not list for the function
    UnlistedResult,
    /// The adapter succeeded on arguments that the spec says must fail
    MustFail,
    /// The adapter succeeded, and returned a null handle
    NullOutput,
    /// The adapter gave a size that does not fit the type of the query
    InfoSize,
    /// The adapter gave an event's times out of order
    ProfilingOrder,
    /// A program is built again and again
    RepeatedBuild,
    /// Memory is allocated and freed in a loop
    HotAllocation,
    /// Every launch is followed by a wait
    WaitPerLaunch,
    /// Many copies of a few bytes
    TinyCopies,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Rule {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).expect("none is hidden").get_name().into()
    }

    /// Whatever its case, and with `_` for `-`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let names =
            || <Self as clap::ValueEnum>::value_variants().iter().map(|it| it.name()).collect::<Vec<_>>().join(", ");
        clap::ValueEnum::from_str(&text.trim().replace('_', "-"), true)
            .map_err(|_| format!("the rules are: {}", names()))
    }
}
