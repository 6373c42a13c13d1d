//! The line that a GPU's driver prints when a kernel uses an address that has no memory.

use serde::{Deserialize, Serialize};

/// For Intel's driver and for AMD's: the words that mark such a line, and those before its address.
const FORMS: [(&str, &str); 2] = [("fault from GPU at", "GPU at "), ("Memory access fault by GPU", "on address ")];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DriverFault {
    pub ticks: u64,
    pub text: String,
}

impl DriverFault {
    /// Whether this is such a line, or the format of one.
    pub fn is_in(text: &str) -> bool {
        FORMS.iter().any(|(mark, _)| text.contains(mark))
    }

    /// It is that of a page. Intel's pointers repeat bit 47 or bit 56 in all higher bits, and so does this.
    pub fn address(&self) -> Option<u64> {
        let (_, rest) = FORMS.iter().find_map(|(_, before)| self.text.split_once(before))?;
        let digits = if rest.starts_with("(nil)") { "0" } else { rest.strip_prefix("0x")? };
        let address = u64::from_str_radix(digits.split(|next: char| !next.is_ascii_hexdigit()).next()?, 16).ok()?;
        Some([47, 56].into_iter().find(|bit| address >> bit == 1).map_or(address, |bit| address | !0 << bit))
    }
}

#[test]
fn each_drivers_line_gives_its_address() {
    for (text, address) in [
        ("Segmentation fault from GPU at 0xff00fffffffe0000, ctx_id: 9 (CCS)", Some(0xff00_ffff_fffe_0000)),
        ("FATAL: Unexpected page fault from GPU at 0x100fffffffe0000, ctx_id: 1", Some(0xff00_ffff_fffe_0000)),
        ("Segmentation fault from GPU at 0xd556aa7e0000, ctx_id: 1 (CCS)", Some(0xffff_d556_aa7e_0000)),
        (
            "Memory access fault by GPU node-2 (Agent handle: 0x38b6960) on address 0x7fe55fb03000.",
            Some(0x7fe5_5fb0_3000),
        ),
        ("Memory access fault by GPU node-4 (Agent handle: 0x152e220) on address (nil). Reason", Some(0)),
        ("Segmentation fault from GPU at 0x", None),
    ] {
        assert!(DriverFault::is_in(text));
        assert_eq!(DriverFault { ticks: 0, text: text.into() }.address(), address, "{text}");
    }
}
