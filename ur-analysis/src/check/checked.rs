//! How much of each launch the rules have seen, and why not more.

use serde::Serialize;
use std::collections::BTreeMap;
use ur_trace::format::touches::{Given, Term, Touches};

/// Why a launch was not checked wholly. A later one hides more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// It runs beside work on the same memory, and neither a clash nor its absence was shown.
    Overlap,
    /// The summary of its kernel does not say whether it has every read.
    SilentSummary,
    UnknownAddresses,
    EscapingPointer,
    UnknownOrder,
    UnknownCode,
    UnknownGraph,
    MissingCalls,
}

impl Doubt {
    pub fn hides_all(self) -> bool {
        matches!(self, Self::UnknownCode | Self::UnknownGraph | Self::MissingCalls)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Overlap => "they run beside other work on the same memory, and a race is neither shown nor ruled out",
            Self::SilentSummary => "an earlier urscope read their code, and did not note what it missed",
            Self::UnknownAddresses => "some addresses are not known, as when they depend on data or on a loop",
            Self::EscapingPointer => "a pointer is stored, or goes to code that urscope does not follow",
            Self::UnknownOrder => "their order depends on what UR does not see",
            Self::UnknownCode => "the recording has no SPIR-V or PTX for them that urscope can follow",
            Self::UnknownGraph => "they are runs of graphs that were updated, or made outside UR",
            Self::MissingCalls => "the recording lacks calls that they depend on",
        }
    }

    /// What would check more of them, if anything. `has_data` says that the recording is a capture.
    pub fn next_step(self, has_data: bool) -> Option<&'static str> {
        match self {
            Self::UnknownAddresses | Self::EscapingPointer => {
                (!has_data).then_some("record with --data, which finds writes just outside an allocation")
            }
            Self::UnknownCode => {
                Some("record with SYCL_CACHE_PERSISTENT=0 and without --no-code, on a build that has SPIR-V or PTX")
            }
            Self::SilentSummary => Some("record the program again"),
            Self::UnknownGraph => Some("run their kernels once without a graph"),
            Self::MissingCalls => Some("record with no filter, pause or ring"),
            Self::Overlap | Self::UnknownOrder => None,
        }
    }

    /// What a kernel's code leaves open in every launch.
    pub(super) fn of_code(touches: &Touches) -> Option<Self> {
        if touches.pointers.iter().any(|pointer| pointer.escapes) {
            return Some(Self::EscapingPointer);
        }
        let mut is_open = Vec::with_capacity(touches.terms.len());
        for term in &touches.terms {
            let any = |terms: &[u32]| terms.iter().any(|&term| is_open[term as usize]);
            is_open.push(match *term {
                Term::Unknown => true,
                Term::Op(_, _, left, right) => any(&[left, right]),
                Term::Choice(condition, yes, no) => any(&[condition, yes, no]),
                _ => false,
            });
        }
        let is_held = |given: &Given| matches!(given, Given::Global { held: true, .. });
        let is_followed = touches.has_every_read != Some(false)
            && !touches.writes_elsewhere
            && !touches.used().any(|(_, pointer)| is_held(&pointer.given))
            && !touches.uses.iter().any(|used| is_open[used.at as usize]);
        if is_followed {
            touches.has_every_read.is_none().then_some(Self::SilentSummary)
        } else {
            Some(Self::UnknownAddresses)
        }
    }
}

/// Launches of kernels. In a graph, each kernel counts once for each run.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Checked {
    pub launches: u64,
    pub whole: u64,
    pub partly: u64,
    pub not: u64,
    /// Each launch counts under the doubt that hides most of it.
    #[serde(skip)]
    pub doubts: BTreeMap<Doubt, u64>,
}

impl Checked {
    pub(super) fn count(&mut self, doubt: Option<Doubt>, launches: u64) {
        if launches == 0 {
            return;
        }
        self.launches += launches;
        match doubt {
            None => self.whole += launches,
            Some(doubt) if doubt.hides_all() => self.not += launches,
            Some(_) => self.partly += launches,
        }
        doubt.into_iter().for_each(|doubt| *self.doubts.entry(doubt).or_default() += launches);
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.count(None, other.whole);
        other.doubts.iter().for_each(|(&doubt, &launches)| self.count(Some(doubt), launches));
    }

    /// Says that calls turned out to be missing, so that no launch's order is certain.
    pub(super) fn doubt_all(&mut self) {
        let whole = std::mem::take(&mut self.whole);
        self.launches -= whole;
        self.count(Some(Doubt::UnknownOrder), whole);
    }
}
