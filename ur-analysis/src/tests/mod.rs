//! Tests of the model and what reads it, on calls that are built in memory.

mod built;
mod check;
mod diff;
mod naive;
mod order;
mod races;
mod unfinished;
