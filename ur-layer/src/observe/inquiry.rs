//! `urUSMGetMemAllocInfo`, whose answers would give away that the layer has made an allocation larger.

use ur_abi::{Function, Schema};

#[derive(Clone)]
pub struct Inquiry {
    /// Words of the head.
    pointer: usize,
    query: usize,
    answer: usize,
    /// The queries for the start and the size.
    wanted: [u64; 2],
}

impl Inquiry {
    pub fn of(schema: &Schema, function: &Function) -> Option<Self> {
        let question = function.question().filter(|_| function.name == "urUSMGetMemAllocInfo")?;
        let wanted =
            [schema.value("UR_USM_ALLOC_INFO_BASE_PTR")?.into(), schema.value("UR_USM_ALLOC_INFO_SIZE")?.into()];
        Some(Self {
            pointer: function.param("pMem")?.offset,
            query: question.query.offset,
            answer: question.answer.offset,
            wanted,
        })
    }

    pub fn is_about_extent(&self, head: &[u64]) -> bool {
        self.wanted.contains(&head[self.query]) && head[self.answer] != 0
    }

    /// `extent` gives the start and the size that the program knows, for an address in a larger allocation.
    ///
    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn correct(&self, head: &[u64], extent: impl FnOnce(u64) -> Option<[u64; 2]>) {
        if let Some([start, size]) = self.is_about_extent(head).then(|| extent(head[self.pointer])).flatten() {
            let answer = if head[self.query] == self.wanted[0] { start } else { size };
            // SAFETY: the adapter has written eight bytes there.
            unsafe { (head[self.answer] as *mut u64).write_unaligned(answer) };
        }
    }
}
