//! Notes what a GPU's driver prints when a kernel uses an address that has no memory. Intel's and AMD's drivers give
//! that address in no other way, and then abort the program.

use crate::store::Recorder;
use crate::sys::{clock, shield::guarded, taps::Listener, taps::tap};
use std::ffi::{CStr, c_char, c_int};
use std::{path::Path, sync::Mutex};
use ur_host::foreign::{Address, Importer, Module, find_in_modules, is_named};
use ur_trace::format::notes::{DriverFault, Note};

/// Intel's for Level Zero and for OpenCL, and AMD's.
const DRIVERS: [&str; 3] = ["libze_intel_gpu.so", "libigdrcl.so", "libhsa-runtime64.so"];
const LONGEST: usize = 512;

/// The functions that they print with. In a fortified build the format is the third argument, and not the second.
const PRINTERS: [(&str, Listener); 4] = [
    ("fprintf", after_format::<1>),
    ("__fprintf_chk", after_format::<2>),
    ("vfprintf", in_list::<1>),
    ("__vfprintf_chk", in_list::<2>),
];

/// Where each driver that has been tapped starts. No thread waits for the lock, which a fork may have left held.
static TAPPED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// C's `va_list`. The offsets are those of the next integer and the next float among the saved registers.
#[repr(C)]
#[derive(Clone, Copy)]
struct Arguments {
    integer_offset: u32,
    float_offset: u32,
    stack: u64,
    registers: u64,
}

unsafe extern "C" {
    fn vsnprintf(text: *mut c_char, size: usize, format: *const c_char, arguments: *mut Arguments) -> c_int;
}

/// # Safety
/// The arguments suit the format.
unsafe fn overhear(format: u64, mut arguments: Arguments) -> Option<()> {
    // SAFETY: the driver is about to print with it.
    let format = unsafe { CStr::from_ptr(format as _) };
    format.to_str().ok().filter(|format| DriverFault::is_in(format))?;
    let mut text = [0_u8; LONGEST];
    // SAFETY: as for the caller. Only our copy of the list moves on, so the driver still prints all of it.
    unsafe { vsnprintf(text.as_mut_ptr().cast(), LONGEST, format.as_ptr(), &mut arguments) };
    let text = CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().trim().into();
    Recorder::existing().map(|recorder| recorder.note(&Note::DriverFault(DriverFault { ticks: clock::now(), text })))
}

fn after_format<const FORMAT: usize>(registers: &[u64; 6], stack: u64) {
    let (integer_offset, saved) = (8 * (FORMAT as u32 + 1), registers.as_ptr().expose_provenance() as u64);
    let arguments = Arguments { integer_offset, float_offset: 48, stack, registers: saved };
    // SAFETY: a tap saves the registers as a function with variable arguments does.
    guarded(|| unsafe { overhear(registers[FORMAT], arguments) });
}

fn in_list<const FORMAT: usize>(registers: &[u64; 6], _: u64) {
    // SAFETY: the list follows the format.
    guarded(|| unsafe { overhear(registers[FORMAT], *(registers[FORMAT + 1] as *const Arguments)) });
}

fn tap_printers(path: &Path, start: usize) -> Option<()> {
    let importer = Importer::naming_any(path, start, &["fprintf"]).ok()??;
    let taps = PRINTERS.map(|(name, listener)| (name, bound(name).and_then(|target| tap(target, listener))));
    // SAFETY: the program is using the driver, and a tap takes any signature.
    unsafe { importer.redirect(|symbol| taps.iter().find(|(name, _)| *name == symbol)?.1) }.ok()
}

/// What the dynamic linker has bound a driver's calls to, which may be a sanitizer's function.
fn bound(name: &str) -> Option<Address> {
    Module::loaded("".as_ref())?.symbol(name)
}

/// To be called when the program has made a context, since its driver is loaded by then.
pub fn listen() {
    let (Ok(mut tapped), mut drivers) = (TAPPED.try_lock(), Vec::new()) else { return };
    find_in_modules(|path, segments| {
        let first = segments.next().filter(|_| DRIVERS.iter().any(|driver| is_named(path, driver)));
        drivers.extend(first.map(|first| (path.to_owned(), first.start)));
        None::<()>
    });
    for (path, start) in drivers {
        if !tapped.contains(&start) {
            tapped.push(start);
            tap_printers(&path, start);
        }
    }
}
