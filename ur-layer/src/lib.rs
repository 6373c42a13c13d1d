//! `liburscope.so`: the only part of urscope that runs inside the traced program.
//!
//! A call comes in through an [`entrance`], whose slot leads either straight to the real function or to a
//! [`generated`] wrapper. The wrapper has [`capture`] write it to an extent, which the [`recorder`] provides.
//! [`chrome`] and [`xpti`] are the other places that calls can go, and [`adapters`] add what the devices did.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("urscope runs on x86-64 Linux, as Intel's runtimes do");

mod adapters;
mod api;
mod capture;
mod chrome;
mod config;
mod entrance;
mod failures;
mod foreign;
mod generated;
mod lifecycle;
mod pause;
mod recorder;
mod runtime;
mod sources;
mod stacks;
mod unnoticed;
mod xpti;

/// A heap of our own, so that our allocations do not change which addresses the program gets.
#[global_allocator]
static HEAP: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;
