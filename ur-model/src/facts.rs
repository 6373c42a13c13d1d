//! What one call does, in the model's terms.

use crate::access::Access;
use crate::job::Job;
use crate::kernels::Code;
use crate::mark::{Context, Mark};
use crate::memory::Allocation;
use crate::objects::Object;
use crate::order::{Frontier, Task};
use smallvec::SmallVec;
use std::rc::Rc;

#[derive(Default)]
pub struct Facts<'a> {
    pub mark: Mark,
    /// The handles among its inputs whose objects are known, released or not.
    pub inputs: SmallVec<[u64; 4]>,
    /// That of the first of its handles that has one.
    pub context: Option<Context>,
    /// The memory that its work uses.
    pub accesses: Vec<Access<'a>>,
    /// If the model was given the kernels: that of its own kernel, and what its work does to memory.
    pub code: Option<&'a Code>,
    pub job: Option<Rc<Job<'a>>>,
    /// The work that it submits. A marker or barrier is none: it only passes an order on.
    pub task: Option<Task>,
    /// The program can wait for that work only through calls that the recording has. Otherwise it may have ended at once.
    pub is_followed: bool,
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
    pub(crate) signal: Frontier,
}
