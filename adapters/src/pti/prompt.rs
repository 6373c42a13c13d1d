//! PTI looks for finished work only inside some of Level Zero's calls, and a program that hangs makes none. One of them
//! is the reset of a command list, so the collector resets an empty list of its own.

use std::path::Path;
use ur_host::foreign::Module;

const CONTEXT_DESC: u32 = 0xd;
const COMMAND_LIST_DESC: u32 = 0xf;

/// `ze_context_desc_t` or `ze_command_list_desc_t`, with every choice left at 0.
#[repr(C)]
struct Description {
    stype: u32,
    rest: [u64; 2],
}

pub struct Prompt {
    loader: Module,
    context: u64,
    list: u64,
}

fn place<T>(value: &mut T) -> u64 {
    std::ptr::from_mut(value).expose_provenance() as u64
}

impl Prompt {
    /// PTI must have started, since that initialises Level Zero.
    pub fn new() -> Option<Self> {
        let loader = Module::loaded(Path::new("libze_loader.so.1"))?;
        // SAFETY: these are Level Zero's signatures, and each place outlives its call.
        let call = |name, arguments: &[u64]| (unsafe { loader.call(name, arguments) }.ok()? == 0).then_some(());
        let describe = |stype| Description { stype, rest: [0; 2] };
        let [mut driver, mut device, mut context, mut list] = [0_u64; 4];
        call("zeDriverGet", &[place(&mut 1_u32), place(&mut driver)]).filter(|()| driver != 0)?;
        call("zeDeviceGet", &[driver, place(&mut 1_u32), place(&mut device)]).filter(|()| device != 0)?;
        call("zeContextCreate", &[driver, place(&mut describe(CONTEXT_DESC)), place(&mut context)])?;
        call("zeCommandListCreate", &[context, device, place(&mut describe(COMMAND_LIST_DESC)), place(&mut list)]);
        Some(Self { loader, context, list })
    }

    fn call(&self, name: &str, handle: u64) {
        if handle != 0 {
            // SAFETY: it takes one handle, and this one is ours.
            _ = unsafe { self.loader.call(name, &[handle]) };
        }
    }

    pub fn give(&self) {
        self.call("zeCommandListReset", self.list);
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        self.call("zeCommandListDestroy", self.list);
        self.call("zeContextDestroy", self.context);
    }
}
