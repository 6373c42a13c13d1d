//! The processor, the kernel and the dynamic linker. Nothing here knows of UR's calls or of recordings.

pub mod child;
pub mod clock;
pub mod detour;
pub mod faults;
pub mod fork;
pub mod frame;
pub mod heap;
pub mod instruction;
pub mod libc_hooks;
pub mod mapping;
pub mod modules;
pub mod owed;
pub mod own_work;
pub mod pause;
pub mod per_process;
pub mod processor;
pub mod reachable;
pub mod readable;
pub mod shield;
pub mod side_stack;
pub mod signals;
pub mod stderr;
pub mod taps;
pub mod trails;
pub mod unwind;
