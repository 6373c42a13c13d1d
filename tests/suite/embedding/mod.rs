//! urscope as part of other programs and builds.

mod api;
mod kineto;
mod rust;
