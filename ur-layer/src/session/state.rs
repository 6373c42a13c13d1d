//! What the observers keep between calls.

use crate::config::Config;
use crate::observe::xpti::{producer::Producer, sycl::SyclGraph};
use crate::observe::{adapters::Adapters, locations::Locations, objects::ObjectTable, stacks::StackTable};
use crate::observe::{data::CaptureState, sync::Waits, tables::Tables};
use crate::sys::{per_process::PerProcess, trails::Trails};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, RwLock};

pub struct State {
    /// It is set when the layer is switched on.
    pub config: OnceLock<Config>,
    /// The program has a UR that is not traced.
    pub refused: AtomicBool,
    /// The calls that reach us are those of a sanitizer layer, and not the program's own.
    pub is_below_sanitizer: AtomicBool,
    pub adapters: Adapters,
    pub locations: Locations,
    pub producer: Producer,
    pub waits: Waits,
    pub objects: PerProcess<ObjectTable>,
    pub capture: PerProcess<Mutex<CaptureState>>,
    pub stacks: PerProcess<RwLock<StackTable>>,
    pub trails: PerProcess<Trails>,
    pub tables: PerProcess<Tables>,
    pub sycl: PerProcess<Mutex<SyclGraph>>,
}

pub static STATE: State = State {
    config: OnceLock::new(),
    refused: AtomicBool::new(false),
    is_below_sanitizer: AtomicBool::new(false),
    adapters: Adapters::new(),
    locations: Locations::new(),
    producer: Producer::new(),
    waits: Waits::new(),
    objects: PerProcess::new(),
    capture: PerProcess::new(),
    stacks: PerProcess::new(),
    trails: PerProcess::new(),
    tables: PerProcess::new(),
    sycl: PerProcess::new(),
};

impl State {
    /// Whether the program has not been seen to use UR at all.
    pub fn is_ur_unseen(&self) -> bool {
        crate::ur::release::ReleaseInUse::get().is_none() && !self.refused.load(Relaxed)
    }

    /// Forgets what belongs to the parent's recording.
    ///
    /// # Safety
    /// This is the child of a fork, where no other thread is in the layer.
    pub unsafe fn start_afresh(&self) {
        // SAFETY: as for the caller.
        unsafe {
            self.objects.start_afresh();
            self.capture.start_afresh();
            self.stacks.start_afresh();
            self.trails.start_afresh();
            self.tables.start_afresh();
            self.sycl.start_afresh();
            crate::observe::libraries::LIBRARIES.start_afresh();
            crate::observe::handles::HANDLES.start_afresh();
            crate::observe::statics::LIVE.start_afresh();
        }
    }
}
