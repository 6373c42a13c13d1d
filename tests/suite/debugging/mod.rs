//! The answers to what went wrong: `check`, `diff`, the reasons for failures, and the recipes.

mod check;
mod checked;
mod diff;
mod failures;
mod own_time;
mod paging;
mod recipes;
mod slow;
mod stuck;
mod waiting;
mod wrong;
