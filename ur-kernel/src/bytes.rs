//! Sets of bytes with a regular pattern.

use crate::numbers::gcd;

/// From the first to the last, those that lie in rows of one width and one pitch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes {
    pub first: i128,
    pub last: i128,
    /// Both are 1 if there is no gap.
    pitch: i128,
    width: i128,
    /// Where rows start, as a remainder by the pitch.
    phase: i128,
}

impl Bytes {
    pub fn between(first: i128, last: i128) -> Self {
        Self { first, last, pitch: 1, width: 1, phase: 0 }
    }

    /// Only those in rows, of which one starts at `start`.
    pub fn in_rows(self, start: i128, width: i128, pitch: i128) -> Self {
        match width < pitch && width > 0 {
            true => Self { pitch, width, phase: start.rem_euclid(pitch), ..self },
            false => Self::between(self.first, self.last),
        }
    }

    pub fn shifted(self, by: i128) -> Self {
        let phase = if self.pitch == 1 { 0 } else { (self.phase + by).rem_euclid(self.pitch) };
        Self { first: self.first + by, last: self.last + by, phase, ..self }
    }

    /// `None` if none is between these two.
    pub fn within(self, first: i128, last: i128) -> Option<Self> {
        let within = Self { last: self.last.min(last), ..self };
        Some(Self { first: within.next_from(first)?, ..within })
    }

    /// The first that is not below this one.
    pub fn next_from(&self, byte: i128) -> Option<i128> {
        let byte = byte.max(self.first);
        let in_row = if self.pitch == 1 { 0 } else { (byte - self.phase).rem_euclid(self.pitch) };
        Some(if in_row < self.width { byte } else { byte + self.pitch - in_row }).filter(|&next| next <= self.last)
    }

    pub fn holds(&self, byte: i128) -> bool {
        self.next_from(byte) == Some(byte)
    }

    /// If it holds a byte: the last of those that follow it with no gap.
    pub fn end_of_row(&self, byte: i128) -> Option<i128> {
        let end = if self.pitch == 1 {
            self.last
        } else {
            byte + self.width - 1 - (byte - self.phase).rem_euclid(self.pitch)
        };
        self.holds(byte).then_some(end.min(self.last))
    }

    /// `None` proves that they share no byte from this one on. Otherwise they share none before the result, which is
    /// nearly always in both.
    pub fn first_common(&self, other: &Self, from: i128) -> Option<i128> {
        let mut byte = other.next_from(self.next_from(from)?).filter(|&byte| byte <= self.last)?;
        let period = gcd(self.pitch as u128, other.pitch as u128) as i128;
        let distance = (other.phase - self.phase).rem_euclid(period);
        if distance >= self.width && period - distance >= other.width {
            return None;
        }
        for _ in 0..64 {
            match self.next_from(byte)? {
                next if next == byte => break,
                next => byte = other.next_from(next)?,
            }
        }
        Some(byte)
    }

    /// The least set that holds both.
    pub fn hull(&self, other: &Self) -> Self {
        let all = Self::between(self.first.min(other.first), self.last.max(other.last));
        // One that has no gap fits any pitch.
        let rows = |bytes: &Self| match bytes.pitch {
            1 => (bytes.first, bytes.last - bytes.first + 1, 0),
            pitch => (bytes.phase, bytes.width, pitch as u128),
        };
        let (own, theirs) = (rows(self), rows(other));
        let pitch = match gcd(own.2, theirs.2) {
            0 => own.0.abs_diff(theirs.0).max(1) as i128,
            pitch => pitch as i128,
        };
        let starting = |(start, width, _): (i128, i128, u128), (next, more, _): (i128, i128, u128)| {
            (width.max((next - start).rem_euclid(pitch) + more), start)
        };
        let (width, start) = starting(own, theirs).min(starting(theirs, own));
        all.in_rows(start, width, pitch)
    }

    /// Whether it surely holds all of the other's.
    pub fn covers(&self, other: &Self) -> bool {
        let is_in_one_row = self.holds(other.first)
            && (other.first - self.phase).rem_euclid(self.pitch) + other.last - other.first < self.width;
        let has_its_rows = other.pitch % self.pitch == 0
            && (other.phase - self.phase).rem_euclid(self.pitch) + other.width <= self.width;
        self.first <= other.first && other.last <= self.last && (self.pitch == 1 || is_in_one_row || has_its_rows)
    }

    /// About how many it has.
    pub fn count(&self) -> i128 {
        let (span, width) = (self.last - self.first + 1, self.width);
        if self.pitch == 1 { span } else { span / self.pitch * width + (span % self.pitch).min(width) }
    }
}
