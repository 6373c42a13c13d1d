//! Where the time and the memory went. Start from [`Summary::of`].

mod causes;
mod counters;
mod course;
mod device;
mod device_tally;
mod estimate;
mod failures;
mod groups;
mod histogram;
mod host;
mod last_seen;
mod lives;
mod ranks;
mod review;
mod stuck;
mod summary;
mod tally;
mod times;

pub use causes::{Awaited, Causes, CopyRow, DeviceGap, Holder, Share, SizeRow};
pub use counters::{KernelCounters, Limit};
pub use course::Series;
pub use device::{Activity, Kernel, Transfer};
pub use device_tally::Device;
pub(crate) use estimate::joint_error;
pub use failures::Failure;
pub use groups::{By, Group, Grouped};
pub use host::{HostFunction, HostLibrary, HostLine, HostSampling, HostStack, HostTime, LibraryCall, StateShare};
pub use last_seen::LastSeen;
pub use ranks::{Job, Rank, Spread};
pub use review::Review;
pub use stuck::{Node, Wait};
pub use summary::{Backend, Completeness, Ending, ProcessRow, Summary};
pub use tally::{InFlight, MemoryUse};
pub use times::{Row, Sampled};
