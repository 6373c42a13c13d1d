//! Reads the parts of [`ops`], each of which is `None` if it is cut short.

use crate::format::ops;
use crate::recording::Clock;

/// A place in an extent, and the time there.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub rest: &'a [u8],
    pub ticks: u64,
    pub latest_ns: u64,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*bytes)
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<u16> {
        self.rest.first_chunk().copied().map(u16::from_le_bytes)
    }

    /// The next op, past any `TIME`.
    #[inline(always)]
    pub fn op(&mut self) -> Option<u16> {
        loop {
            match u16::from_le_bytes(self.take()?) {
                op if op & ops::KIND == ops::TIME => self.ticks = u64::from_le_bytes(self.take()?),
                op => return Some(op),
            }
        }
    }

    /// Never earlier than the time before, even if the thread has moved to a core whose counter lags.
    #[inline(always)]
    pub fn time(&mut self, clock: &Clock) -> Option<u64> {
        self.ticks = self.ticks.wrapping_add(u16::from_le_bytes(self.take()?).into());
        self.latest_ns = self.latest_ns.max(clock.at(self.ticks));
        Some(self.latest_ns)
    }

    /// The function and time of an `ENTER`, if that is next.
    #[inline(always)]
    pub fn entry(&mut self, clock: &Clock) -> Option<(u16, u64)> {
        let op = self.op().filter(|op| op & ops::KIND == ops::ENTER)?;
        Some((op & ops::OPERAND, self.time(clock)?))
    }

    /// The time and result of an `EXIT` or `FAIL`.
    #[inline(always)]
    pub fn ending(&mut self, op: u16, clock: &Clock) -> Option<(u64, u32)> {
        Some((self.time(clock)?, if op & ops::KIND == ops::FAIL { u32::from_le_bytes(self.take()?) } else { 0 }))
    }

    /// Applies the `SET`s that follow.
    #[inline(always)]
    pub fn change(&mut self, words: &mut Vec<u64>) -> Option<()> {
        while let Some(op) = self.peek().filter(|op| op & ops::SET != 0) {
            let (index, len) = (usize::from(op & ops::OPERAND), usize::from(op >> 12 & 7) + 1);
            let change = match self.rest[2..].first_chunk() {
                Some(&bytes) => u64::from_le_bytes(bytes) & (u64::MAX >> (64 - 8 * len)),
                None => self.rest.get(2..2 + len)?.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
            };
            self.rest = &self.rest[2 + len..];
            if index >= words.len() {
                words.resize(index + 1, 0);
            }
            words[index] ^= change;
        }
        Some(())
    }

    pub fn blob(&mut self) -> Option<&'a [u8]> {
        let len = u32::from_le_bytes(self.take()?);
        self.rest.split_off(..len as usize)
    }
}
