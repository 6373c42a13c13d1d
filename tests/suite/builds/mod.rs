//! Builds of UR that Intel has not published.

pub mod altered;
mod breakpoints;
mod changed;
mod headers;
mod upstream;
