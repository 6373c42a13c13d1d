//! Diverts functions of the C library, also where it calls them itself.

use super::detour::{Detours, Function};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{ffi::c_void, ptr::null_mut};
use ur_host::foreign::{Address, Module};

pub const LIBRARY: &str = "libc.so.6";
/// With it, `dladdr1` gives a symbol's entry.
const RTLD_DL_SYMENT: libc::c_int = 1;

/// Any function whose arguments are up to seven integers or pointers.
pub type Plain = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64) -> i64;

pub struct Hook {
    name: &'static str,
    target: Plain,
    original: AtomicPtr<()>,
}

impl Hook {
    pub const fn new(name: &'static str, target: Plain) -> Self {
        Self { name, target, original: AtomicPtr::new(null_mut()) }
    }

    /// Does what the function did.
    ///
    /// # Safety
    /// It has been diverted, and the arguments suit it.
    pub unsafe fn original(&self, [a, b, c, d, e, f, g]: [u64; 7]) -> i64 {
        // SAFETY: as for the caller. A function ignores arguments that it does not have.
        unsafe { std::mem::transmute::<*mut (), Plain>(self.original.load(Relaxed))(a, b, c, d, e, f, g) }
    }

    fn function(&self, library: &Module) -> Option<Function<'static>> {
        let (address, mut symbol) = (library.symbol(self.name)?, null_mut::<c_void>());
        // SAFETY: the entry gives the length of the code, which stays loaded.
        let code = unsafe {
            libc::dladdr1(address.cast(), &mut std::mem::zeroed(), &mut symbol, RTLD_DL_SYMENT);
            std::slice::from_raw_parts(address.cast(), symbol.cast::<libc::Elf64_Sym>().as_ref()?.st_size as usize)
        };
        Some(Function { name: self.name, address: address.addr() as u64, code, target: self.target as Address })
    }
}

/// Defines a [`Hook`] that calls `$handler(hook, arguments)`.
macro_rules! hook {
    ($name:literal, $handler:expr) => {{
        unsafe extern "C-unwind" fn target(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64) -> i64 {
            let handler: unsafe fn(&Hook, [u64; 7]) -> i64 = $handler;
            // SAFETY: only calls to the function come here.
            unsafe { handler(&HOOK, [a, b, c, d, e, f, g]) }
        }
        static HOOK: Hook = Hook::new($name, target);
        &HOOK
    }};
}
pub(crate) use hook;

/// Diverts all that this C library has, or else none.
///
/// # Safety
/// No other thread is at the first bytes of these functions.
pub unsafe fn divert<'a>(hooks: impl Iterator<Item = &'a Hook> + Clone) -> anyhow::Result<()> {
    let library = Module::loaded(LIBRARY.as_ref()).ok_or_else(|| anyhow::anyhow!("{LIBRARY} is not loaded"))?;
    let mut functions: Vec<_> = hooks.clone().filter_map(|hook| hook.function(&library)).collect();
    functions.sort_by_key(|function| function.address);
    // SAFETY: the C library stays loaded.
    let detours = unsafe { Detours::prepare(&functions) };
    if let Some((name, reason)) = detours.failed.first() {
        anyhow::bail!("{name} cannot be diverted, as {reason}");
    }
    for hook in hooks {
        detours.original(hook.name).inspect(|original| hook.original.store(original.cast_mut(), Relaxed));
    }
    // SAFETY: as for the caller, and each hook has its original.
    unsafe { detours.divert() }
}
