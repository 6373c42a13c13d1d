//! What a launch's bounds leave open, with all that a search needs to settle it on any thread.

use crate::captured::Contents;
use crate::{doubt::Doubt, numbers, parts::Part};
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use ur_kernel::{Alias, Answer, Deed, Fault, FaultKind, Launch, Memory, Search, Undecided, Use, Word};
use ur_trace::{args::KernelArg, timeline::Table};

/// What a launch was given, beyond the words that its bounds rest on.
pub(crate) struct Snapshot<'a> {
    /// Each with its index.
    pub arguments: Vec<(u64, KernelArg)>,
    pub tables: Vec<Table>,
    /// With the id of its call.
    pub captured: Option<(Arc<Contents<'a>>, u64)>,
}

/// A use of global memory whose bounds pass these offsets from its pointer.
struct Overrun {
    /// The position of its part in the job.
    part: usize,
    used: Use,
    limits: [i128; 2],
}

pub struct Inquiry<'a> {
    /// A hash of all that decides its verdict, but for the words that the search turns out to need.
    pub(crate) key: u64,
    pub(crate) launch: Launch<'a>,
    knows_aliases: bool,
    aliases: Vec<Alias>,
    overruns: Vec<Overrun>,
    snapshot: Snapshot<'a>,
}

#[derive(Default)]
pub struct Verdict {
    /// Each with the position of the part that it is in, where it leaves that.
    pub faults: Vec<(Option<usize>, Fault)>,
    pub doubt: Option<Doubt>,
    pub(crate) rests_on: Vec<(Word, u64)>,
    pub(crate) steps: u64,
    /// With more steps, the search would have gone on.
    pub(crate) was_cut: bool,
}

fn may_clash(left: &Part, right: &Part) -> bool {
    let mut pairs = left.spans().flat_map(|own| right.spans().map(move |other| (own, other)));
    left.area.key() == right.area.key()
        && pairs.any(|(own, other)| {
            (own.way.writes() || other.way.writes()) && own.bytes.first_common(&other.bytes, own.bytes.first).is_some()
        })
}

/// The pointers that lie in one allocation with an earlier one, if any two of those may clash. `None` if one is from memory.
fn aliases(parts: &[Part]) -> Option<Vec<Alias>> {
    let mut all = Vec::new();
    for (position, part) in parts.iter().enumerate() {
        let mut same = parts.iter().enumerate().filter(|(_, other)| other.area.key() == part.area.key());
        let (first, base) = same.next()?;
        let rivals = same.clone().chain([(first, base)]);
        let clashes =
            |(own, left): (usize, &Part)| rivals.clone().any(|(other, right)| own < other && may_clash(left, right));
        if first < position && rivals.clone().any(clashes) {
            match [part, base].map(Part::pointer) {
                [Some((None, _)), Some((None, _))] => {}
                [own, other] => {
                    let ((pointer, address), (base, start)) = (own?, other?);
                    all.push(Alias { pointer: pointer?, base: base?, offset: i128::from(address) - i128::from(start) });
                }
            }
        }
    }
    Some(all)
}

fn doubt(why: Undecided) -> Doubt {
    if why == Undecided::Data { Doubt::UnknownAddresses } else { Doubt::LooseBounds }
}

fn overruns(parts: &[Part]) -> Vec<Overrun> {
    let mut all = Vec::new();
    for (position, part) in parts.iter().enumerate() {
        let Some(([first, last], (_, address))) = part.limits().zip(part.pointer()) else { continue };
        let passing = part.spans().filter(|span| span.bytes.first < first || last < span.bytes.last);
        let limits = [first, last].map(|limit| limit - i128::from(address));
        all.extend(passing.filter_map(|span| Some(Overrun { part: position, used: *span.used?, limits })));
    }
    all
}

impl<'a> Inquiry<'a> {
    /// `None` if its bounds prove it sound.
    pub(crate) fn of(launch: &Launch<'a>, parts: &[Part], snapshot: impl FnOnce() -> Snapshot<'a>) -> Option<Self> {
        let (aliases, overruns) = (aliases(parts), overruns(parts));
        let (knows_aliases, aliases) = (aliases.is_some(), aliases.unwrap_or_default());
        (!launch.is_sound_inside() || !knows_aliases || !aliases.is_empty() || !overruns.is_empty()).then_some(())?;
        let mut key = FxHasher::default();
        (launch.id, knows_aliases, &aliases, parts.len()).hash(&mut key);
        overruns.iter().for_each(|overrun| (overrun.part, overrun.limits).hash(&mut key));
        Some(Self { key: key.finish(), launch: launch.clone(), knows_aliases, aliases, overruns, snapshot: snapshot() })
    }

    fn word(&self, word: Word) -> Option<u64> {
        let Snapshot { arguments, tables, captured } = &self.snapshot;
        let argument = |index: u32| arguments.iter().find(|(own, _)| *own == u64::from(index)).map(|(_, value)| value);
        self.launch.word(word).or_else(|| match word {
            Word::Argument { index, offset, size } => argument(index)?.word(offset, size),
            Word::LocalSize(index) => argument(index).and_then(KernelArg::local_size),
            _ => (captured.as_ref().and_then(|(contents, call)| contents.word(contents.launch(*call)?, word)))
                .or_else(|| tables.iter().find_map(|table| numbers::read(table, word))),
        })
    }

    /// For the verdict of an inquiry with the same key.
    pub(crate) fn is_settled_by(&self, verdict: &Verdict) -> bool {
        verdict.rests_on.iter().all(|&(word, number)| self.word(word) == Some(number))
    }

    fn find_overruns(&self, search: &mut Search, verdict: &mut Verdict) {
        for &Overrun { part, ref used, limits: [first, last] } in &self.overruns {
            match search.with_share(2, |search| search.find_outside(used, first, last)) {
                // Pointers from a table may lead into many allocations.
                Answer::Yes(_) if used.pointer.is_none() => verdict.doubt = Some(Doubt::UnknownAddresses),
                Answer::Yes(witness) => {
                    let deeds = vec![Deed { access: Some((Memory::Global(used.pointer), used.way)), witness }];
                    verdict.faults.push((Some(part), Fault { kind: FaultKind::OutOfBounds, deeds }));
                }
                Answer::Unknown(why) => verdict.doubt = verdict.doubt.max(Some(doubt(why))),
                Answer::No => {}
            }
        }
    }

    /// It takes about so many steps at most.
    pub(crate) fn search(&self, steps: u64) -> Verdict {
        let (inputs, mut left, mut verdict) = (|word| self.word(word), steps, Verdict::default());
        let mut search = Search::new(&self.launch, &inputs, &mut left);
        search.with_share(4, |search| self.find_overruns(search, &mut verdict));
        let inside = search.inspect(&self.aliases);
        verdict.faults.extend(inside.faults.into_iter().map(|fault| (None, fault)));
        let doubt = verdict
            .doubt
            .max(inside.loose_bounds.map(doubt))
            .max((inside.is_sampled || !self.knows_aliases).then_some(Doubt::Sampled));
        let rests_on = search.needed.iter().filter_map(|&word| Some((word, self.word(word)?))).collect();
        let was_cut = search.was_cut;
        Verdict { doubt, rests_on, was_cut, steps: steps - left, ..verdict }
    }
}
