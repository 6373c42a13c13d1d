//! urscope as part of other programs and builds.

mod annotations;
mod api;
mod kineto;
mod rust;
