//! What the data in a capture means: the types of its elements, how far apart two results are, and where two captures
//! part.

mod comparison;
mod distance;
mod sharing;
mod uncaptured;
mod uses;

pub use comparison::{CopyDifference, DataComparison, ResultDifference};
pub use distance::{Distance, Element};
pub use uncaptured::{for_each_uncaptured, timeline_of};
pub use uses::{MemoryUse, Uses};
