//! How one run's results stand to the captured ones.

use crate::protocol::Ran;
use crate::runner::Runner;
use anyhow::Result;
use ur_analysis::{count, data::Distance};
use ur_trace::capture::Captured;
use ur_trace::format::capture::{BLOCK, hash};

pub const KEEP_RESULTS: &str = "A capture with --data-results would have them";

#[derive(Default)]
pub struct Gap {
    pub is_close: bool,
    pub error: Option<f64>,
    pub text: String,
    /// The results have the captured elements, in other places.
    pub is_reordered: bool,
    /// The capture has only the hashes of some results that differ.
    pub lacks_values: bool,
}

/// A digest of the elements of `size` bytes, whatever their order. Those of several blocks add up.
fn in_any_order(bytes: &[u8], size: usize) -> u64 {
    bytes.chunks(size).map(hash).fold(0, u64::wrapping_add)
}

impl Gap {
    /// `ran` is the last run on the chosen device.
    pub fn of(runner: &mut Runner, launch: &Captured, ran: &Ran) -> Result<Self> {
        let wrong = |text| Self { text, ..Self::default() };
        let are_overruns_equal = launch.outcome().is_some_and(|results| results.overruns == ran.overruns);
        let overrun = ran.overruns.first().filter(|_| !are_overruns_equal);
        if let Some(reached) = overrun.and_then(|overrun| launch.memory(overrun.memory)) {
            let way = launch.way_to(&reached.memory);
            return Ok(wrong(format!("it wrote outside {way}, and not as it did when it was captured")));
        }
        let (mut gaps, mut imbalance, mut lacks_values) = (Vec::new(), 0_u64, false);
        let memories = launch.reached.iter().zip(&ran.memories);
        for (reached, got) in memories.filter(|(reached, got)| reached.after.blocks != **got) {
            let (way, element) =
                (launch.way_to(&reached.memory), runner.uses.of_memory(&launch.launch, reached.memory.id).written);
            let (mut distance, mut unknown) = (Distance::default(), None);
            let blocks = (0..).step_by(BLOCK).zip(reached.after.blocks.iter().zip(got));
            for (start, (&expected, &got)) in blocks.filter(|(_, (expected, got))| expected != got) {
                let Some((expected, got)) = runner.block(expected)?.zip(runner.block(got)?) else {
                    (unknown, lacks_values) = (unknown.or(Some(start)), true);
                    continue;
                };
                distance.add(element, start, &expected, &got);
                let size = element.map_or(4, |element| element.size);
                imbalance =
                    imbalance.wrapping_add(in_any_order(&expected, size)).wrapping_sub(in_any_order(&got, size));
            }
            let tolerance = runner.options.tolerance.or(element.map(|element| element.tolerance())).unwrap_or(0.0);
            let (is_close, error) =
                (distance.error <= tolerance, Some(distance.error).filter(|error| error.is_finite()));
            gaps.push(match unknown.filter(|_| is_close) {
                Some(start) => wrong(format!(
                    "{way} differs from byte {start} on or soon after, by how much is not known, since the capture lacks its values. {KEEP_RESULTS}"
                )),
                None => {
                    let size = error.map(|error| format!(", an error of {error:.1e} where {tolerance:.0e} is allowed"));
                    let text = format!(
                        "in {way}, {}{}. {}{} {}",
                        distance.describe(element),
                        size.unwrap_or_default(),
                        if unknown.is_some() { "At least " } else { "" },
                        count(distance.count, element.map_or("byte", |_| "element")),
                        if distance.count == 1 { "differs" } else { "differ" }
                    );
                    Self { is_close, error, text, ..Self::default() }
                }
            });
        }
        let worst = gaps.into_iter().max_by(|one, other| {
            let [one, other] = [one, other].map(|gap| (!gap.is_close, gap.error.unwrap_or(f64::INFINITY)));
            one.partial_cmp(&other).expect("no error is a NaN")
        });
        Ok(match worst {
            Some(worst) => Self { is_reordered: imbalance == 0 && !lacks_values, lacks_values, ..worst },
            None => wrong("it did not write outside its memory, as it did when it was captured".into()),
        })
    }
}
