//! `liburscope.so`: the only part of urscope that runs inside the traced program.
//!
//! It is preloaded, and `UR_ENABLE_LAYERS` or the `urscope` command switches it on:
//!
//! ```sh
//! LD_PRELOAD=$(urscope layer-path) UR_ENABLE_LAYERS=UR_LAYER_URSCOPE ./app
//! ```
//!
//! A call comes in through an export in [`entry`], which jumps through the function's slot in [`ur`]. The slot leads
//! straight to the real function, or to a wrapper that has [`capture`] write the call to an extent from the [`store`].
//! A call that needs more takes the general path in [`session`], past the observers in [`observe`].
//!
//! Each of these uses only those before it: [`sys`], [`config`], [`store`], [`ur`], [`capture`], [`observe`],
//! [`session`], [`entry`].

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("urscope runs on x86-64 Linux, as Intel's runtimes do");

mod capture;
mod config;
mod entry;
mod observe;
mod session;
mod store;
mod sys;
mod ur;
