//! What one call does, in the model's terms.

use super::access::Access;
use super::mark::{Context, Mark};
use super::memory::Allocation;
use super::objects::Object;
use super::order::{Frontier, Task};
use smallvec::SmallVec;
use ur_trace::format::touches::Touches;

#[derive(Debug, Default)]
pub struct Facts<'a> {
    pub mark: Mark,
    /// The handles among its inputs whose objects are known, released or not.
    pub inputs: SmallVec<[u64; 4]>,
    /// That of the first of its handles that has one.
    pub context: Option<Context>,
    /// The memory that its work uses.
    pub accesses: Vec<Access<'a>>,
    /// What its kernel does, if the model was given that.
    pub touches: Option<&'a Touches>,
    /// The work that it submits. A marker or barrier is none: it only passes an order on.
    pub task: Option<Task>,
    /// If its work goes into a native graph and does not run, the queue on which that capture began.
    pub captured_by: Option<u64>,
    /// What its work, marker or barrier comes after: by its wait list, its queue's order, or an earlier barrier.
    pub after: Frontier,
    /// What has ended when it returns, because it blocks until then.
    pub waited: Frontier,
    /// For an append, the number of its node in the graph, and the numbers of the nodes that it comes after.
    pub node: Option<(u64, Vec<u64>)>,
    /// These exist once it has returned.
    pub objects: Vec<(u64, Object<'a>)>,
    pub allocation: Option<Allocation>,
    /// The handles that it looked up.
    pub found: Vec<u64>,
    /// The work that its event stands for.
    pub(super) signal: Frontier,
}
