//! The ranges and correlation ids that each thread is in.

use std::cell::RefCell;
use ur_trace::format::spans::{Label, Range};

/// What a thread has pushed, and how deep each one was. Pushes that were not recorded only count.
#[derive(Default)]
pub struct Open {
    pub recorded: Vec<(usize, Range)>,
    pub depth: usize,
}

thread_local! {
    /// Ranges and correlation ids nest apart from one another.
    pub static OPEN: RefCell<[Open; 2]> = RefCell::default();
}

/// Of the ranges that this thread is in.
pub fn names() -> Vec<String> {
    let name = |(_, range): &(_, Range)| if let Label::Range(name) = &range.label { Some(name.clone()) } else { None };
    OPEN.try_with(|open| open.borrow()[0].recorded.iter().filter_map(name).collect()).unwrap_or_default()
}
