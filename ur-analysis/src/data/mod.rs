//! What the data in a capture means: the types of its elements, how far apart two results are, and where two captures
//! part.

mod comparison;
mod distance;
mod uses;

pub use comparison::{CopyDifference, DataComparison, ResultDifference};
pub use distance::{Distance, Element};
pub use uses::{MemoryUse, Uses};
