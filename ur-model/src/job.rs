//! What one launch, copy or fill does to memory.

use crate::area::Kind;
use crate::{doubt::Doubt, inquiry::Inquiry, mark::Mark, parts::Part};
use smallvec::SmallVec;
use std::{cell::Cell, rc::Rc};
use ur_abi::{Space, Work};
use ur_kernel::{Launch, Way};
use ur_trace::names::KernelName;

#[derive(Default)]
pub struct Job<'a> {
    pub mark: Mark,
    pub work: Work,
    pub kernel: Option<&'a KernelName>,
    /// For a kernel whose code was followed.
    pub launch: Option<Rc<Launch<'a>>>,
    pub parts: SmallVec<[Part<'a>; 2]>,
    /// What its bounds leave open, until an [`Inspector`](crate::Inspector) takes it.
    pub inquiry: Cell<Option<Box<Inquiry<'a>>>>,
    /// Once a run of it has been counted, the doubt that it is counted under.
    pub counted: Cell<Option<Option<Doubt>>>,
    /// The keys of areas that it may write anywhere in, beside its parts.
    pub may_write: SmallVec<[u64; 2]>,
    pub writes_anywhere: bool,
    /// For a kernel, what is left open wherever it runs.
    pub doubt: Cell<Option<Doubt>>,
}

impl<'a> Job<'a> {
    /// Such as `axpy`, or `the copy`.
    pub fn name(&self) -> String {
        self.kernel.map_or_else(|| format!("the {}", self.work.name()), |kernel| kernel.short.clone())
    }

    /// The same for jobs of one kind, and for the instances of one kernel's template.
    pub fn family(&self) -> impl std::hash::Hash + use<'a> {
        (self.work, self.kernel.map(KernelName::family))
    }

    /// Whether it uses memory that the host can see in this way, and so may be talking to it.
    pub fn talks(&self, way: Way) -> bool {
        let is_visible = |part: &&Part| matches!(part.area.kind, Kind::Plain | Kind::Usm(Space::Host | Space::Shared));
        self.launch.is_some() && self.parts.iter().filter(is_visible).any(|part| part.has(|own| own == way))
    }

    pub fn add_doubt(&self, doubt: Option<Doubt>) {
        self.doubt.set(self.doubt.get().max(doubt));
    }
}
