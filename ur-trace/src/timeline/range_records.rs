//! Turns the [records of ranges](crate::format::ranges) in one extent into spans.

use crate::format::ops::{KIND, OPERAND};
use crate::format::ranges::{BEGIN, END, Kind, MAX_NAME, NAME, SLOTS, STOP, TIME, Tag, WHOLE};
use crate::format::spans::{Label, Range, Span};

/// Of the op and the length of the blob that holds them.
const LEAD: usize = 6;

type Name<'a> = (Tag, &'a [u8]);

/// `None` for a tag that came later than this reader.
fn range((tag, name): Name, tid: u32, start: u64, end: Option<u64>) -> Option<Span> {
    let (annotator, kind) = tag.parts()?;
    let text = || String::from_utf8_lossy(name).chars().take(MAX_NAME).collect();
    let label = match kind {
        Kind::Range | Kind::Detached => Label::Range(text()),
        Kind::Mark => Label::Mark(text()),
        Kind::Kernel => Label::Kernel(text()),
        Kind::Correlation => Label::Correlation(u64::from_le_bytes(*name.first_chunk()?)),
    };
    let (end, is_detached) = (end.or((kind == Kind::Mark).then_some(start)), kind == Kind::Detached);
    Some(Span::Range(Range { label, tid, not_before_ns: 0, start, end, annotator, is_detached }))
}

struct Records<'a> {
    rest: &'a [u8],
    tid: u32,
    ticks: u64,
    slots: [Option<Name<'a>>; SLOTS],
    /// Those that nest and have not ended: the name and start of each, and whether its beginning is news.
    open: Vec<(Name<'a>, u64, bool)>,
}

impl Records<'_> {
    fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.rest.split_off(..8)?.try_into().ok()?))
    }

    /// Reads one, and gives the span that it completes, if any. `None` if it makes no sense.
    fn step(&mut self, is_news: bool) -> Option<Option<Span>> {
        let lead = u32::from_le_bytes(self.rest.split_off(..4)?.try_into().ok()?);
        let (kind, operand, amount) = (lead as u16 & KIND, usize::from(lead as u16 & OPERAND), lead >> 16);
        self.ticks = self.ticks.wrapping_add(if kind == NAME { 0 } else { amount.into() });
        match kind {
            NAME => {
                *self.slots.get_mut(operand)? =
                    Some((Tag(*self.rest.split_off_first()?), self.rest.split_off(..amount as usize)?))
            }
            TIME => self.ticks = self.word()?,
            BEGIN => match (*self.slots.get(operand)?)? {
                name if name.0.nests() => self.open.push((name, self.ticks, is_news)),
                name => return Some(range(name, self.tid, self.ticks, None)),
            },
            END => {
                let (name, start, _) = self.open.remove(self.open.len().checked_sub(operand + 1)?);
                return Some(range(name, self.tid, start, Some(self.ticks)));
            }
            WHOLE => return Some(range((*self.slots.get(operand)?)?, self.tid, self.word()?, Some(self.ticks))),
            STOP => return Some(Some(Span::Stop { start: self.word()?, end: self.ticks })),
            _ => return None,
        }
        Some(None)
    }
}

/// Visits the spans of the records that are after the first `read` bytes of the ops. It fails with the first byte that
/// makes no sense.
pub(super) fn read(ops: &[u8], read: usize, tid: u32, mut visit: impl FnMut(Span)) -> Result<(), usize> {
    let rest = ops.get(LEAD..).unwrap_or_default();
    let (mut records, mut outcome) = (Records { rest, tid, ticks: 0, slots: [None; SLOTS], open: Vec::new() }, Ok(()));
    while outcome.is_ok() && !records.rest.is_empty() {
        let at = ops.len() - records.rest.len();
        outcome =
            records.step(at >= read).map(|span| span.filter(|_| at >= read).into_iter().for_each(&mut visit)).ok_or(at);
    }
    let begun = records.open.into_iter().filter(|&(.., is_news)| is_news);
    begun.filter_map(|(name, start, _)| range(name, tid, start, None)).for_each(visit);
    outcome
}
