//! Builds of UR that Intel has not published.

mod altered;
mod changed;
mod headers;
mod upstream;
