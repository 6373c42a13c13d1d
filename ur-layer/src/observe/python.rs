//! With `--stacks`, the line of the Python script that a call comes from. A thread's own frames do not change while it
//! is in native code, so they are read with no need for the GIL.

use crate::store::Recorder;
use once_cell::race::OnceBox;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_host::foreign::{Module, c_text};

/// A call comes from the innermost frame that is in none of these.
const PACKAGES: [&str; 7] = ["dpnp", "dpctl", "torch", "numpy", "numba", "numba_dpex", "intel_extension_for_pytorch"];
const MAX_FRAMES: usize = 128;
/// In characters, from its end.
const MAX_TEXT: isize = 1024;

/// Offsets, from the headers of each version.
#[derive(Clone, Copy)]
struct Layout {
    /// From a thread's state to its innermost frame, by one pointer or two.
    top: &'static [usize],
    /// In a frame.
    caller: usize,
    code: usize,
    place: Place,
    /// In a code object. The function's name follows it.
    file: usize,
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
enum Place {
    /// Where its position is, and how many bytes a step of that is.
    Position(usize, c_int),
    /// Where its address is, and where a code object's instructions start.
    Address(usize, usize),
}

/// By minor version, from 3.9.
const LAYOUTS: [Layout; 6] = [
    Layout { top: &[24], caller: 24, code: 32, place: Place::Position(104, 1), file: 104 },
    Layout { top: &[24], caller: 24, code: 32, place: Place::Position(96, 2), file: 104 },
    Layout { top: &[56, 8], caller: 48, code: 32, place: Place::Address(56, 184), file: 112 },
    Layout { top: &[56, 0], caller: 8, code: 0, place: Place::Address(56, 192), file: 112 },
    Layout { top: &[72], caller: 8, code: 0, place: Place::Address(56, 200), file: 112 },
    Layout { top: &[72], caller: 8, code: 0, place: Place::Address(56, 208), file: 112 },
];

struct Python {
    layout: Layout,
    code_type: usize,
    is_running: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
    length: unsafe extern "C" fn(usize) -> isize,
    letter: unsafe extern "C" fn(usize, isize) -> u32,
}

static IS_WANTED: AtomicBool = AtomicBool::new(false);

pub fn want() {
    IS_WANTED.store(true, Relaxed);
}

/// The id of the source, or 0.
#[inline]
pub fn source() -> u32 {
    static PYTHON: OnceBox<Option<Python>> = OnceBox::new();
    if !IS_WANTED.load(Relaxed) {
        return 0;
    }
    // SAFETY: the layout is that of its version.
    PYTHON.get_or_init(|| Box::new(Python::find())).as_ref().and_then(|it| unsafe { it.source() }).unwrap_or(0)
}

fn is_library(file: &str) -> bool {
    match file.rsplit_once("-packages/") {
        Some((_, inside)) => inside.split('/').next().is_some_and(|package| PACKAGES.contains(&package)),
        None => {
            file.starts_with("<frozen ")
                || file == "<shim>"
                || ["/lib/python3.", "/lib64/python3."].iter().any(|it| file.contains(it))
        }
    }
}

/// # Safety
/// There is one at that offset from the object.
unsafe fn field<T>(object: usize, offset: usize) -> T {
    // SAFETY: as for the caller.
    unsafe { std::ptr::with_exposed_provenance::<T>(object + offset).read() }
}

// SAFETY (all blocks): these are CPython's signatures. None of them changes an object or needs the GIL.
impl Python {
    fn find() -> Option<Self> {
        let program = Module::loaded("".as_ref())?;
        let version =
            unsafe { c_text(program.function::<unsafe extern "C" fn() -> *const c_char>("Py_GetVersion").ok()?()) };
        let number = version.split(' ').next()?;
        // Previews, debug builds and those without the GIL lay their objects out in other ways.
        let is_plain = !version.contains("free-threading") && program.symbol("_Py_RefTotal").is_none();
        let layout = match number.trim_end_matches('+').split('.').map(|it| it.parse().ok()).collect::<Vec<_>>()[..] {
            [Some(3_usize), Some(minor @ 9..), Some(_)] if is_plain => LAYOUTS.get(minor - 9),
            _ => None,
        };
        if layout.is_none() {
            Recorder::tell(&format!("there are no Python lines, since this build of Python {number} is not known"));
        }
        unsafe {
            Some(Self {
                layout: *layout?,
                code_type: program.symbol("PyCode_Type")?.addr(),
                is_running: program.function("Py_IsInitialized").ok()?,
                this_thread: program.function("PyGILState_GetThisThreadState").ok()?,
                line_at: program.function("PyCode_Addr2Line").ok()?,
                length: program.function("PyUnicode_GetLength").ok()?,
                letter: program.function("PyUnicode_ReadChar").ok()?,
            })
        }
    }

    unsafe fn text(&self, string: usize) -> String {
        let length = unsafe { (self.length)(string) };
        let letter = |at| char::from_u32(unsafe { (self.letter)(string, at) }).unwrap_or(char::REPLACEMENT_CHARACTER);
        ((length - MAX_TEXT).max(0)..length).map(letter).collect()
    }

    #[inline(never)]
    unsafe fn source(&self) -> Option<u32> {
        let Layout { top, caller, code, place, file } = self.layout;
        let follow = |object, offset| Some(unsafe { field::<usize>(object, offset) }).filter(|&it| it != 0);
        let thread = unsafe { ((self.is_running)() != 0).then(|| (self.this_thread)()) }.filter(|&it| it != 0)?;
        let innermost = top.iter().try_fold(thread, |object, &offset| follow(object, offset));
        std::iter::successors(innermost, |&frame| follow(frame, caller)).take(MAX_FRAMES).find_map(|frame| unsafe {
            // The low bits may be a tag, and a frame that only marks a call from C has no code.
            let code = Some(field::<usize>(frame, code) & !7)
                .filter(|&it| it != 0 && field::<usize>(it, 8) == self.code_type)?;
            let path = Some(self.text(field(code, file))).filter(|it| !is_library(it))?;
            let at = match place {
                Place::Position(offset, step) => field::<c_int>(frame, offset).saturating_mul(step),
                Place::Address(offset, first) => field::<usize>(frame, offset).wrapping_sub(code + first) as c_int,
            };
            let (line, function) = (u32::try_from((self.line_at)(code, at)).ok(), self.text(field(code, file + 8)));
            Some(Recorder::source([Some(path.as_bytes()), Some(function.as_bytes())], [line, None]))
        })
    }
}
