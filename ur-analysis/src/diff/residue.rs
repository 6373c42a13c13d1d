//! Finds the padding in kernels' by-value arguments, by their types or by the remains of host addresses that lie in
//! it. A *place* is one word of one argument, in every launch of a kernel.

use super::value::is_high;
use rustc_hash::{FxHashMap, FxHashSet};

/// Addresses are neighbours if they differ by at most one when shifted by this.
const NEIGHBOURHOOD: u32 = 26;
const UPPER_HALF: u64 = !0 << 32;

/// Of the words at one place whose upper half could be an address's.
#[derive(Default, Clone, Copy)]
struct Seen {
    words: u64,
    /// Those that lie near one of the process's handles, and so are an address in their lower half too.
    near: u64,
    /// One had the upper half of one of the process's own addresses.
    has_own_half: bool,
    /// One began with a byte that is no flag, small enum or part of an aligned pointer.
    has_stray_byte: bool,
    /// One began with a byte that no aligned pointer begins with.
    has_unaligned_byte: bool,
    /// The bits that the argument's type leaves unused.
    unused: u64,
}

/// Of one run.
#[derive(Default)]
pub struct Residue {
    places: FxHashMap<u64, Seen>,
    /// These two are of the process that is being read.
    halves: FxHashSet<u64>,
    neighbourhoods: FxHashSet<u64>,
}

impl Residue {
    pub fn next_process(&mut self) {
        (self.halves, self.neighbourhoods) = Default::default();
    }

    pub fn handle(&mut self, address: u64) {
        self.neighbourhoods.insert(address >> NEIGHBOURHOOD);
        self.allocation(address);
    }

    pub fn allocation(&mut self, address: u64) {
        self.halves.insert(address >> 32);
    }

    /// For a word that points into no allocation.
    pub fn word(&mut self, place: u64, word: u64) {
        if is_high((word >> 32) as u32) {
            let (seen, around) = (self.places.entry(place).or_default(), word >> NEIGHBOURHOOD);
            seen.words += 1;
            seen.near += u64::from((around - 1..=around + 1).any(|near| self.neighbourhoods.contains(&near)));
            seen.has_own_half |= self.halves.contains(&(word >> 32));
            seen.has_stray_byte |= word as u8 > 15 && word % 2 == 1;
            seen.has_unaligned_byte |= !word.is_multiple_of(8);
        }
    }

    pub fn unused(&mut self, place: u64, bits: u64) {
        self.places.entry(place).or_default().unused |= bits;
    }

    /// The bits of a place that the two runs show to be padding.
    pub fn padding(runs: [&Self; 2], place: u64) -> u64 {
        let seen = runs.map(|run| run.places.get(&place).copied().unwrap_or_default());
        let in_both = |holds: fn(&Seen) -> bool| seen.iter().all(holds);
        let by_remains = match () {
            _ if in_both(|seen| 2 * seen.near > seen.words && seen.has_stray_byte) => !0,
            // An empty struct can hold the first byte of an address, and randomisation changes half of that byte.
            _ if in_both(|seen| 2 * seen.near > seen.words && !seen.has_unaligned_byte) => !0xf,
            _ if in_both(|seen| 2 * seen.near > seen.words) => !0xff,
            _ if in_both(|seen| seen.words > 0) || seen.iter().any(|seen| seen.has_own_half) => UPPER_HALF,
            _ => 0,
        };
        by_remains | seen[0].unused | seen[1].unused
    }
}

#[test]
fn padding_is_as_wide_as_the_addresses_that_lie_in_it() {
    const HEAPS: [u64; 2] = [0x55f5_1c87_b400, 0x55a3_778f_3900];
    let padding = |words: [&[u64]; 2]| {
        let [a, b] = [0, 1].map(|side| {
            let mut run = Residue::default();
            run.handle(HEAPS[side]);
            words[side].iter().for_each(|&word| run.word(0, word));
            run
        });
        Residue::padding([&a, &b], 0)
    };
    let [a, b] = HEAPS;
    // An empty struct, a bool and a float, each with the rest of a word after it.
    assert_eq!(padding([&[a + 0x2a0_00ff, 0x2_0022_0070], &[b | 0xeb, 0]]), !0);
    assert_eq!(padding([&[a | 1], &[b, 0x2_0022_0001]]), !0xff);
    assert_eq!(padding([&[a & UPPER_HALF | 0x3dcc_cccd], &[b & UPPER_HALF | 0x3e99_999a]]), UPPER_HALF);
    assert_eq!(padding([&[a | 0x70, 0x70], &[b | 0x60, 0x2_0024_0060]]), !0xf);
    // One run is evidence only with an address of its own.
    assert_eq!(padding([&[a & UPPER_HALF | 1], &[63 << 32 | 1]]), UPPER_HALF);
    assert_eq!(padding([&[30_000 << 32 | 1], &[63 << 32 | 1]]), 0);
}

#[test]
fn one_run_that_knows_the_type_is_enough() {
    let (mut typed, untyped) = (Residue::default(), Residue::default());
    typed.unused(0, UPPER_HALF);
    assert_eq!([0, 1].map(|place| Residue::padding([&untyped, &typed], place)), [UPPER_HALF, 0]);
}
