//! What time can go to, and which of those a call's own time is.

use serde::Serialize;
use std::ops::{Index, IndexMut};
use ur_abi::{Action, Function, Work};

/// Where threads do different things at one moment, the last of these that any does has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Host,
    /// urscope's own work.
    Tracing,
    Other,
    Submission,
    Allocation,
    Startup,
    Build,
    Transfer,
    Kernel,
}

impl Part {
    /// In the order in which they are shown.
    pub const ALL: [Self; 9] = [
        Self::Host,
        Self::Startup,
        Self::Build,
        Self::Allocation,
        Self::Submission,
        Self::Transfer,
        Self::Kernel,
        Self::Other,
        Self::Tracing,
    ];

    /// As in JSON.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// For people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Host => "host code",
            Self::Tracing => "tracing (estimate)",
            Self::Other => "other",
            Self::Submission => "submission",
            Self::Allocation => "allocation",
            Self::Startup => "start-up",
            Self::Build => "builds",
            Self::Transfer => "transfers",
            Self::Kernel => "kernels",
        }
    }

    pub(crate) fn of_work(work: Work) -> Self {
        if work.is_transfer() { Self::Transfer } else { Self::Kernel }
    }

    /// Of the time in a call in which it waits for no work.
    pub(super) fn of_call(function: &Function) -> Self {
        let effects = &function.effects;
        let subject = function.subject().and_then(|param| param.ty.handle()).map(|kind| kind.name.as_str());
        let (made, released) =
            (function.kind_of(effects.creates.as_ref()), function.kind_of(effects.releases.as_ref()));
        match (effects.action, made, subject) {
            _ if !effects.classified => Self::Other,
            _ if effects.allocates.is_some() || effects.frees.is_some() || released == Some("mem") => Self::Allocation,
            (Some(Action::Load | Action::Build | Action::Finalize | Action::Instantiate), ..)
            | (_, Some("kernel"), _) => Self::Build,
            _ if effects.submits.is_some() || effects.waits.is_some() => Self::Submission,
            (.., Some("kernel" | "event")) => Self::Submission,
            _ if released.is_some() || effects.action == Some(Action::TearDown) => Self::Other,
            (_, Some("context" | "queue" | "usm_pool"), _) => Self::Startup,
            (.., None | Some("loader_config" | "adapter" | "platform" | "device")) => Self::Startup,
            _ => Self::Other,
        }
    }
}

/// Nanoseconds in each part.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Parts([u64; Part::ALL.len()]);

impl Index<Part> for Parts {
    type Output = u64;

    #[inline]
    fn index(&self, part: Part) -> &u64 {
        &self.0[part as usize]
    }
}

impl IndexMut<Part> for Parts {
    #[inline]
    fn index_mut(&mut self, part: Part) -> &mut u64 {
        &mut self.0[part as usize]
    }
}

impl Parts {
    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    pub(crate) fn since(&self, earlier: &Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] - earlier.0[at]))
    }

    pub(crate) fn add(&mut self, other: &Self, share: f64) {
        self.0.iter_mut().zip(other.0).for_each(|(ns, more)| *ns = ns.saturating_add((more as f64 * share) as u64));
    }

    pub fn largest(&self) -> Part {
        Part::ALL.into_iter().max_by_key(|&part| self[part]).unwrap_or(Part::Host)
    }
}
