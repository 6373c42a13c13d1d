//! Answers the loaders' `getenv` calls. The environment itself is never changed, so there is no race with other
//! threads, and the program and its children see what the user set.

use super::{Address, module, posing};
use crate::config::{Config, LAYER, variable};
use crate::runtime::Runtime;
use crate::unnoticed::guarded;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use ur_abi::Release;

type Getenv = unsafe extern "C" fn(*const c_char) -> *mut c_char;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *mut c_char;
}

/// Until [`prepare`] has run, glibc's other name for it serves: `dlsym` is not safe in a `malloc` that is starting up.
static NEXT: AtomicPtr<()> = AtomicPtr::new(secure_getenv as *mut ());

pub fn prepare() {
    if let Some(next) = module::shadowed("getenv", std::ptr::null()) {
        NEXT.store(next.cast_mut(), Relaxed);
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    // Runtimes call it on their hot paths, so names that start with neither U nor X go straight on.
    std::arch::naked_asm!(
        "cmp byte ptr [rdi], 0x58",
        "je 3f",
        "cmp byte ptr [rdi], 0x55",
        "jne 2f",
        "3: mov rsi, [rsp]",
        "jmp {ours}",
        "2: jmp qword ptr [rip + {next}]",
        ours = sym getenv_from,
        next = sym NEXT,
    )
}

unsafe extern "C" fn getenv_from(name: *const c_char, caller: Address) -> *mut c_char {
    // SAFETY: `getenv` takes a C string.
    let wanted = unsafe { CStr::from_ptr(name) }.to_bytes();
    let answer = match wanted {
        b"UR_ENABLE_LAYERS" => Some(layers as fn(Address) -> Answer),
        b"UR_ADAPTERS_FORCE_LOAD" => Some(adapters as _),
        b"UR_ENABLE_LOADER_INTERCEPT" => Some(intercept as _),
        b"XPTI_SUBSCRIBERS" => Some(subscribers as _),
        _ => None,
    };
    let ours = |answer: fn(Address) -> Answer| {
        (!module::is_ours(caller) && Config::get().is_some()).then(|| answer(caller))?
    };
    match answer.and_then(|answer| guarded(|| ours(answer))?) {
        // The caller may keep the pointer, and asks a few times in the life of a process.
        Some(value) if !value.is_empty() => CString::new(value).map_or(std::ptr::null_mut(), CString::into_raw),
        Some(_) => std::ptr::null_mut(),
        // SAFETY: it is the next `getenv`.
        None => unsafe { std::mem::transmute::<*mut (), Getenv>(NEXT.load(Relaxed))(name) },
    }
}

/// `None` gives the real value, and an empty one stands for a variable that is not set.
type Answer = Option<Vec<u8>>;

/// The user's list without our name, in the syntax of the release that asks. Layers run in the outer loader only.
fn layers(caller: Address) -> Answer {
    let list = variable("UR_ENABLE_LAYERS")?;
    let others: Vec<_> = ur_trace::settings::items(&list).filter(|name| !name.eq_ignore_ascii_case(LAYER)).collect();
    if posing::is_starting_inner() {
        return Some(Vec::new());
    }
    let (loader, _) = module::loader_at(caller)?;
    let separator = loader.release.or(ur_abi::RELEASES.last()).map(Release::layer_separator)?;
    Some(others.join(separator).into())
}

/// Our own path, for a built-in loader. The inner loader gets the user's value.
fn adapters(caller: Address) -> Answer {
    let (loader, path) =
        module::loader_at(caller).filter(|(loader, _)| loader.built_in && !posing::is_starting_inner())?;
    let offered = match loader.release {
        Some(release) => posing::offer(caller, release, &path).map_err(|error| format!("{error:#}")),
        None => Err(super::unknown_release(&path)),
    };
    offered.inspect_err(|reason| Runtime::refuse(reason)).ok()?;
    Some(module::file_at(adapters as Address)?.into_os_string().into_vec())
}

/// With it, the outer loader would dispatch through each handle, past the layer. The inner one honours it.
fn intercept(caller: Address) -> Answer {
    posing::is_outer(caller).then(Vec::new)
}

thread_local! {
    static FEIGNING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `load` as if `XPTI_SUBSCRIBERS` named some other tool.
pub fn with_other_subscriber<T>(load: impl FnOnce() -> T) -> T {
    FEIGNING.set(true);
    let loaded = load();
    FEIGNING.set(false);
    loaded
}

fn subscribers(caller: Address) -> Answer {
    let is_pti = || {
        module::file_at(caller)
            .is_some_and(|path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"libpti")))
    };
    (FEIGNING.get() && is_pti()).then(|| "liburscope.so".into())
}
