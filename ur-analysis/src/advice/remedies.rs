//! What to say of a slow pattern of calls. The program cannot mend what a library does for itself in the way that it
//! would mend its own calls.

use crate::makers::Maker;

const FEWER_CALLS: &str = "Call it less often, on more data";

fn for_reduction(maker: Maker) -> &'static str {
    match maker {
        Maker::SyclReduction => {
            "Give one launch several reductions, or add each group's result to your own memory with an atomic_ref"
        }
        Maker::KokkosReduction(_) => "Reduce into a View on the device, or give one call several reducers",
        _ => FEWER_CALLS,
    }
}

/// For allocations that `name` makes for itself.
pub fn allocations(maker: Maker, name: &str, count: u64) -> String {
    match maker {
        Maker::Package(_) => format!(
            "{name} allocates and frees memory {count} times, for results and for its own use. \
             Use fewer and larger operations, and write into arrays that you have, with += or out="
        ),
        _ => format!("{name} allocates and frees memory of its own {count} times. {}", for_reduction(maker)),
    }
}

/// For the tiny copies that `name` makes for itself.
pub fn copies(maker: Maker, name: &str, count: u64) -> String {
    match maker {
        Maker::Package(_) => format!(
            "{name} makes {count} copies of a few bytes, as it does for a view's strides and for single numbers. \
             Use fewer operations, on contiguous arrays, and leave numbers on the device"
        ),
        _ => format!("{name} makes {count} copies of a few bytes for itself. {}", for_reduction(maker)),
    }
}

/// What to do about a wait after each launch.
pub fn for_waits(maker: Maker) -> &'static str {
    match maker {
        Maker::Program | Maker::SyclReduction => "Queue more work before you wait",
        Maker::Package(_) => "Read fewer results on the host, as float(), print and if do",
        _ => for_reduction(maker),
    }
}
