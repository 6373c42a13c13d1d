//! With `--stacks`, the lines of the Python script that a call comes from. A thread's own frames do not change while it
//! is in native code, so they are read with no need for the GIL.

use crate::store::Recorder;
use once_cell::race::OnceBox;
use std::borrow::Cow;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_host::foreign::{Module, c_text};
use ur_host::python::Layout;
use ur_trace::names::is_library_script;

const MAX_FRAMES: usize = 128;
/// In characters, from its end.
const MAX_TEXT: isize = 1024;
/// Where a string has its flags, and those that say that it holds ASCII within itself.
const STRING_FLAGS: usize = 32;
const IS_PLAIN_ASCII: u8 = 0x60;

struct Python {
    layout: Layout,
    code_type: usize,
    is_running: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
    length: unsafe extern "C" fn(usize) -> isize,
    letter: unsafe extern "C" fn(usize, isize) -> u32,
    utf8: unsafe extern "C" fn(usize, *mut isize) -> *const c_char,
}

static IS_WANTED: AtomicBool = AtomicBool::new(false);

pub fn want() {
    IS_WANTED.store(true, Relaxed);
}

#[inline]
fn python() -> Option<&'static Python> {
    static PYTHON: OnceBox<Option<Python>> = OnceBox::new();
    IS_WANTED.load(Relaxed).then(|| PYTHON.get_or_init(|| Box::new(Python::find())).as_ref())?
}

pub fn is_present() -> bool {
    python().is_some()
}

/// The id of the source of the script's innermost frame, or 0.
#[inline]
pub fn source() -> u32 {
    let innermost = |python: &Python| Some(python.source(&python.frames().find(|frame| !frame.is_in_library())?));
    python().and_then(innermost).unwrap_or(0)
}

/// Fills `ids` as [`Stack::script`](ur_trace::format::notes::Stack::script) has them. Returns [`source`], and how many
/// there are.
#[inline]
pub fn stack(ids: &mut [usize]) -> Option<(u32, usize)> {
    python()?.stack(ids)
}

/// A frame of this thread, which cannot end while the thread is in the layer.
struct ScriptFrame<'a> {
    address: usize,
    code: usize,
    file: Cow<'a, str>,
}

impl ScriptFrame<'_> {
    fn is_in_library(&self) -> bool {
        is_library_script(&self.file)
    }
}

/// # Safety
/// There is one at that offset from the object.
unsafe fn field<T>(object: usize, offset: usize) -> T {
    // SAFETY: as for the caller.
    unsafe { std::ptr::with_exposed_provenance::<T>(object + offset).read() }
}

impl Python {
    fn find() -> Option<Self> {
        let program = Module::loaded("".as_ref())?;
        // SAFETY: that is its signature, and it may be called at any time.
        let version =
            unsafe { c_text(program.function::<unsafe extern "C" fn() -> *const c_char>("Py_GetVersion").ok()?()) };
        let number = version.split(' ').next()?;
        // Previews, debug builds and those without the GIL lay their objects out in other ways.
        let is_plain = !version.contains("free-threading") && program.symbol("_Py_RefTotal").is_none();
        let layout = match number.trim_end_matches('+').split('.').map(|part| part.parse().ok()).collect::<Vec<_>>()[..]
        {
            [Some(3_usize), Some(minor), Some(_)] if is_plain => ur_host::python::layout(minor),
            _ => None,
        };
        if layout.is_none() {
            Recorder::tell(&format!("there are no Python lines, since this build of Python {number} is not known"));
        }
        // SAFETY: these are CPython's signatures.
        unsafe {
            Some(Self {
                layout: *layout?,
                code_type: program.symbol("PyCode_Type")?.addr(),
                is_running: program.function("Py_IsInitialized").ok()?,
                this_thread: program.function("PyGILState_GetThisThreadState").ok()?,
                line_at: program.function("PyCode_Addr2Line").ok()?,
                length: program.function("PyUnicode_GetLength").ok()?,
                letter: program.function("PyUnicode_ReadChar").ok()?,
                utf8: program.function("PyUnicode_AsUTF8AndSize").ok()?,
            })
        }
    }

    /// # Safety
    /// It is a string that lives while the thread is in the layer.
    unsafe fn text(&self, string: usize) -> Cow<'_, str> {
        // SAFETY: as for the caller. For plain ASCII, CPython gives the string's own bytes, and allocates nothing.
        unsafe {
            let length = (self.length)(string);
            if field::<u8>(string, STRING_FLAGS) & IS_PLAIN_ASCII == IS_PLAIN_ASCII && (0..=MAX_TEXT).contains(&length)
            {
                let bytes =
                    std::slice::from_raw_parts((self.utf8)(string, std::ptr::null_mut()).cast(), length as usize);
                return String::from_utf8_lossy(bytes);
            }
            let letter = |at| char::from_u32((self.letter)(string, at)).unwrap_or(char::REPLACEMENT_CHARACTER);
            ((length - MAX_TEXT).max(0)..length).map(letter).collect()
        }
    }

    /// Innermost first.
    fn frames(&self) -> impl Iterator<Item = ScriptFrame<'_>> {
        let Layout { top, caller, code, file, .. } = self.layout;
        // SAFETY: the layout is that of its version, and these are the thread's own state and frames.
        let follow = |object, offset| Some(unsafe { field::<usize>(object, offset) }).filter(|&next| next != 0);
        // SAFETY: neither needs the GIL.
        let thread = unsafe { ((self.is_running)() != 0).then(|| (self.this_thread)()) }.filter(|&thread| thread != 0);
        let innermost = thread.and_then(|thread| top.iter().try_fold(thread, |object, &offset| follow(object, offset)));
        std::iter::successors(innermost, move |&frame| follow(frame, caller)).take(MAX_FRAMES).filter_map(
            move |address| {
                // The low bits may be a tag, and a frame that only marks a call from C has no code.
                let code = Some(follow(address, code)? & !7)
                    .filter(|&code| code != 0 && follow(code, 8) == Some(self.code_type))?;
                // SAFETY: the frame keeps its code alive, and that its file's name.
                Some(ScriptFrame { address, code, file: unsafe { self.text(follow(code, file)?) } })
            },
        )
    }

    /// The id of a frame's source.
    fn source(&self, &ScriptFrame { address, code, ref file }: &ScriptFrame) -> u32 {
        // SAFETY: the frame and its code are alive, and finding a line needs no GIL.
        let (line, function) = unsafe {
            let at = self.layout.place.instruction(field(address, self.layout.place.in_frame()), code);
            (u32::try_from((self.line_at)(code, at)).ok(), self.text(field(code, self.layout.file + 8)))
        };
        Recorder::source([Some(file.as_bytes()), Some(function.as_bytes())], [line, None])
    }

    #[inline(never)]
    fn stack(&self, ids: &mut [usize]) -> Option<(u32, usize)> {
        let (mut frames, mut entry) = (self.frames().peekable(), None);
        while let Some(frame) = frames.next_if(ScriptFrame::is_in_library) {
            entry = Some(frame).filter(|frame| frame.file.contains("-packages/")).or(entry);
        }
        frames.peek()?;
        let first_own = usize::from(entry.is_some());
        let frames = entry.into_iter().chain(frames.filter(|frame| !frame.is_in_library()));
        let len = ids.iter_mut().zip(frames).map(|(id, frame)| *id = self.source(&frame) as usize).count();
        Some((*ids.get(first_own)? as u32, len))
    }
}
