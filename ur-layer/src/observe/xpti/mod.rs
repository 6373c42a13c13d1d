//! XPTI, both ways: the layer is a [`producer`] of `ur.call`, and a subscriber of the [`sycl`] stream and, where it has
//! no other entrance, of upstream's `ur.call`. Signatures and layouts are the same in every release.

mod events;
pub mod framework;
mod layouts;
pub mod producer;
mod recent;
pub mod sycl;
