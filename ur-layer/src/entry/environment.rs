//! Answers the `getenv` calls of loaders, XPTI, PTI and annotation interfaces. The environment itself is never changed, so there is no race with
//! other threads, and the program and its children see what the user set.

use super::{annotations, any_build, own_path, posing, stream};
use crate::config::{self, LAYER};
use crate::observe::xpti::framework;
use crate::session::{lifecycle, start, state::STATE};
use crate::sys::modules::{self, is_in};
use crate::sys::shield::guarded;
use crate::ur::{description::Description, release::Entrance, release::ReleaseInUse};
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use ur_abi::{Release, SHARED_LOADER};
use ur_host::{foreign::Address, variable};

type Getenv = unsafe extern "C" fn(*const c_char) -> *mut c_char;

unsafe extern "C" {
    fn secure_getenv(name: *const c_char) -> *mut c_char;
}

/// Until [`prepare`] has run, glibc's other name for it serves: `dlsym` is not safe in a `malloc` that is starting up.
static NEXT: AtomicPtr<()> = AtomicPtr::new(secure_getenv as *mut ());

pub fn prepare() {
    if let Some(next) = modules::shadowed("getenv", std::ptr::null()) {
        NEXT.store(next.cast_mut(), Relaxed);
    }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    // Runtimes call it on their hot paths, so names that do not start with I, K, N, P, U or X go straight on.
    std::arch::naked_asm!(
        "cmp byte ptr [rdi], 0x49",
        "je 3f",
        "cmp byte ptr [rdi], 0x4b",
        "je 3f",
        "cmp byte ptr [rdi], 0x4e",
        "je 3f",
        "cmp byte ptr [rdi], 0x50",
        "je 3f",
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

/// `None` gives the real value, and an empty one stands for a variable that is not set.
type Answer = Option<Vec<u8>>;

unsafe extern "C" fn getenv_from(name: *const c_char, caller: Address) -> *mut c_char {
    // SAFETY: `getenv` takes a C string.
    let answer: Option<fn(Address) -> Answer> = match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"UR_ENABLE_LAYERS" => Some(layers),
        b"UR_ADAPTERS_FORCE_LOAD" => Some(adapters),
        b"UR_ENABLE_LOADER_INTERCEPT" => Some(intercept),
        b"XPTI_TRACE_ENABLE" => Some(|caller| for_xpti(caller, || "1".into())),
        b"XPTI_FRAMEWORK_DISPATCHER" => {
            Some(|caller| for_xpti(caller, || framework::dispatcher().into_os_string().into_vec()))
        }
        b"XPTI_SUBSCRIBERS" => Some(subscribers),
        b"KOKKOS_TOOLS_LIBS" => Some(annotations::for_kokkos),
        b"INTEL_LIBITTNOTIFY64" => Some(annotations::for_itt),
        b"NVTX_INJECTION64_PATH" => Some(annotations::for_nvtx),
        b"PTILOG_LEVEL" => Some(|caller| for_pti(caller, "PTILOG_LEVEL")),
        b"UR_LAYER_ASAN_OPTIONS" | b"UR_LAYER_MSAN_OPTIONS" | b"UR_LAYER_TSAN_OPTIONS" => Some(sanitizer_options),
        _ => None,
    };
    let ours = |answer: fn(Address) -> Answer| {
        (!modules::is_ours(caller) && lifecycle::config().is_some()).then(|| answer(caller))?
    };
    match answer.and_then(|answer| guarded(|| ours(answer))?) {
        // The caller may keep the pointer, and asks a few times in the life of a process.
        Some(value) if !value.is_empty() => CString::new(value).map_or(std::ptr::null_mut(), CString::into_raw),
        Some(_) => std::ptr::null_mut(),
        // SAFETY: it is the next `getenv`.
        None => unsafe { std::mem::transmute::<*mut (), Getenv>(NEXT.load(Relaxed))(name) },
    }
}

/// Whether the user has named a sanitizer. The first answer stays, since XPTI cannot be switched on later.
fn names_sanitizer() -> bool {
    static NAMED: OnceLock<bool> = OnceLock::new();
    *NAMED.get_or_init(|| ["UR_LAYER_ASAN", "UR_LAYER_MSAN", "UR_LAYER_TSAN"].into_iter().any(config::lists_layer))
}

/// Takes another entrance if `caller` is in a library that has UR built in, and posing will not do. Returns whether that
/// is the stream.
fn needs_stream(caller: Address) -> bool {
    if STATE.is_ur_unseen()
        && let Some((loader, path)) =
            modules::loader_at(caller).filter(|(loader, _)| loader.built_in || loader.release.is_none())
        && !any_build::meet(caller, loader, &path, false)
        && let Some(release) = loader.release
    {
        if posing::inner_path(release, &path).is_none() {
            let reason = format!("{} has no {SHARED_LOADER} of its release beside it", path.display());
            stream::adopt(Description::of_release(release), &reason);
        } else if names_sanitizer() {
            // An adapter gets the sanitizer's calls in place of the program's. The tracing layer is above it.
            stream::adopt(Description::of_release(release), "a sanitizer layer is on");
        }
    }
    stream::is_wanted()
}

/// The user's list without our name, in the syntax of the release that asks. Layers run in the outer loader only.
fn layers(caller: Address) -> Answer {
    if posing::is_starting_inner() {
        return Some(Vec::new());
    }
    let ((loader, _), list) = (modules::loader_at(caller)?, variable("UR_ENABLE_LAYERS").unwrap_or_default());
    let mut others: Vec<_> =
        ur_trace::settings::items(&list).filter(|name| !name.eq_ignore_ascii_case(LAYER)).collect();
    if needs_stream(caller) && !others.contains(&"UR_LAYER_TRACING") {
        others.push("UR_LAYER_TRACING");
    }
    others.iter().for_each(|name| STATE.producer.layer_enabled(name.as_bytes()));
    let typed = if list.contains(';') { ";" } else { "," };
    Some(others.join(loader.release.map_or(typed, Release::layer_separator)).into())
}

/// Our own path, for a built-in loader. The inner loader gets the user's value.
fn adapters(caller: Address) -> Answer {
    let wanted = !posing::is_starting_inner() && !needs_stream(caller);
    let (loader, path) = modules::loader_at(caller).filter(|(loader, _)| loader.built_in && wanted)?;
    if ReleaseInUse::get().is_some_and(|in_use| in_use.entrance == Entrance::Detour && in_use.loader == path) {
        return None;
    }
    let offered = match loader.release {
        Some(release) => own_path::for_loader()
            .and_then(|ours| posing::offer(caller, release, &path).map(|()| ours))
            .map_err(|error| format!("{error:#}")),
        None => Err(format!("{} holds a second copy of UR, and only the first is traced", path.display())),
    };
    if let Err(reason) = &offered {
        own_path::take_back();
        start::refuse(reason);
    }
    offered.ok()
}

/// With it, the outer loader would dispatch through each handle, past the layer. The inner one honours it.
fn intercept(caller: Address) -> Answer {
    posing::is_outer(caller).then(Vec::new)
}

/// Whether the code at `caller` must take XPTI to be on, for the layer to subscribe.
fn must_trace(caller: Address) -> bool {
    let sycl = lifecycle::switch_on().sycl
        && (is_in(caller, "libsycl.so") || is_in(caller, "libsycl-preview") || is_in(caller, "libxptifw"));
    sycl || (needs_stream(caller) && (is_in(caller, "libxptifw") || modules::loader_at(caller).is_some()))
}

/// Switches XPTI on where we need it. The inner loader gets none, or subscribers would see its streams start and end.
fn for_xpti(caller: Address, value: fn() -> Vec<u8>) -> Answer {
    match posing::is_starting_inner() {
        true => Some(Vec::new()),
        false => must_trace(caller).then(value),
    }
}

fn for_pti(caller: Address, name: &str) -> Answer {
    ur_adapters::variable_for_pti(name).filter(|_| is_in(caller, "libpti")).map(Into::into)
}

/// A sanitizer reads them as it starts, which is how we learn of one that the program's build has switched on.
fn sanitizer_options(caller: Address) -> Answer {
    if posing::is_outer(caller) || is_in(caller, "libur_sanitizer_layer") {
        posing::sanitizer_started();
    }
    None
}

fn subscribers(caller: Address) -> Answer {
    if let Some(answer) = for_pti(caller, "XPTI_SUBSCRIBERS") {
        return Some(answer);
    }
    let ours = (is_in(caller, "libxptifw") && must_trace(caller)).then(|| own_path::in_list(b','))?;
    // The user's subscribers stay asleep if they would have without us.
    let enabled = variable("XPTI_TRACE_ENABLE").is_some_and(|value| matches!(&*value, "1" | "true"))
        && !framework::is_stale()
        || lifecycle::switch_on().sinks.xpti;
    let theirs = std::env::var_os("XPTI_SUBSCRIBERS").filter(|list| enabled && !list.is_empty());
    Some(theirs.map(OsStringExt::into_vec).into_iter().chain([ours]).collect::<Vec<_>>().join(&b','))
}
