//! Builds of UR that Intel has not published.

mod altered;
mod breakpoints;
mod changed;
mod headers;
mod upstream;
