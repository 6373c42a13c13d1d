//! What a replay says of one launch. Its fields are those of `--format json`.

use serde::Serialize;
use ur_trace::format::notes::Source;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Identical,
    /// Floats differ, within the tolerance.
    Close,
    /// It differs from itself, or may, or needs the results of such a launch.
    Unstable,
    Different,
    #[default]
    NotRun,
}

/// On the device, over the repeats.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Times {
    pub min_ns: u64,
    pub median_ns: u64,
    pub max_ns: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Replayed {
    pub call: u64,
    pub kernel: String,
    pub verdict: Verdict,
    /// Why it is not identical.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The largest relative error, where all that differs is floats whose values are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    #[serde(flatten)]
    pub times: Option<Times>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
}

impl Verdict {
    pub const ALL: [Self; 5] = [Self::Identical, Self::Close, Self::Unstable, Self::Different, Self::NotRun];

    pub fn name(self) -> &'static str {
        ["identical", "close", "unstable", "different", "not-run"][self as usize]
    }

    /// A user wants to see the highest first.
    pub fn severity(self) -> u8 {
        [0, 1, 2, 4, 3][self as usize]
    }

    /// Whether it makes a replay fail.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Different | Self::NotRun)
    }
}

impl Replayed {
    pub(crate) fn because(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self { verdict, reason: Some(reason.into()), ..Self::default() }
    }
}
