//! Writes calls to the thread's extent. The hot path is [`fast::fast`], which formats nothing, locks nothing and
//! allocates nothing. A call that needs more is a [`call::LiveCall`], and what is added to it is up to its
//! [`call::Observer`]s, of which this folder knows none.

pub mod buffer;
pub mod call;
pub mod failure;
pub mod fast;
mod history;
pub mod interpreted;
pub mod own_time;
pub mod signature;
pub mod words;
