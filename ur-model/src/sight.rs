//! What a recording cannot show, and what the model does not understand.

use crate::words::count;
use std::collections::BTreeSet;
use ur_abi::Function;
use ur_trace::{recording::Process, settings::Globs};

/// For which parts of the model the recording has every call.
#[derive(Debug, Clone)]
pub struct Sight {
    pub memory: bool,
    pub objects: bool,
    pub order: bool,
    /// The stretches of time in which any call may be missing, latest first.
    pub blind: Vec<(u64, u64)>,
}

impl Sight {
    pub fn of(process: &Process) -> Self {
        let (globs, is_whole) = (
            Globs::new(&process.runtime.only, &process.runtime.skip),
            process.status.errno == 0 && !process.runtime.is_below_sanitizer(),
        );
        let has_all = |is_needed: fn(&Function) -> bool| {
            let mut needed = process.release.schema.functions.iter().filter(|function| is_needed(function));
            is_whole
                && needed
                    .all(|function| globs.keeps(&[&function.name]) && !process.runtime.unseen.contains(&function.name))
        };
        let objects = has_all(|function| !function.is_query() || function.effects.exposes.is_some());
        let ring = process.ring_has_turned().then(|| (0, process.ring_horizon()));
        let mut blind: Vec<_> = ring.into_iter().chain(process.pauses()).collect();
        blind.sort_by_key(|&stretch| std::cmp::Reverse(stretch));
        Self {
            memory: has_all(|function| function.frees() || function.allocates().is_some_and(|space| space.is_usm())),
            objects,
            order: objects && has_all(|function| function.effects.polls.is_some()),
            blind,
        }
    }

    /// Whether the recording has every allocation and every free, from its start to its end.
    pub fn has_all_memory(&self) -> bool {
        self.memory && self.blind.is_empty()
    }
}

/// Where the model gives the program the benefit of the doubt.
#[derive(Debug, Clone, Default)]
pub struct Unknowns<'a> {
    /// The functions that were called, and whose effects the schema does not give.
    pub unclassified: BTreeSet<&'a str>,
    /// Submissions to a queue that native code can wait for, or that is not known.
    pub unfollowed: u64,
    /// Kernel arguments that point into no allocation of UR's.
    pub foreign_pointers: u64,
    /// The same for the addresses in copies.
    pub foreign_copies: u64,
}

impl Unknowns<'_> {
    /// One sentence for each that bears on the order of work. `squeezed` is [`crate::Order::squeezed`].
    pub fn notes(&self, squeezed: u64) -> Vec<String> {
        let names: Vec<_> = self.unclassified.iter().copied().collect();
        let unfollowed = count(self.unfollowed, "submission");
        let notes = [
            (!names.is_empty(), format!("urscope does not know what these functions do: {}", names.join(", "))),
            (self.unfollowed > 0, format!("the order of {unfollowed} is not followed, on native or unknown queues")),
            (squeezed > 0, format!("{} ran beside too much other work to be followed", count(squeezed, "submission"))),
        ];
        notes.into_iter().filter(|note| note.0).map(|note| note.1).collect()
    }
}
