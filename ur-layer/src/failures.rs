//! Adds to a call that failed what the adapter can say of it. Nothing is read that the program could then no longer
//! read.

use crate::capture::{Call, stream::Stream, words::load};
use crate::config::Config;
use crate::entrance::{self, below};
use crate::foreign::Record;
use crate::recorder::Recorder;
use crate::runtime::Runtime;
use crate::{sources, stacks, unnoticed::guarded};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{cell::Cell, ffi::c_char};
use ur_abi::{Function, Steady};
use ur_trace::format::{ops::blob, words::MAX_BYTES};

/// How many of a call's first words are looked at. No build function has more.
pub const HEAD: usize = 8;
const MAX_ADAPTERS: usize = 8;

/// Each adapter, and the program's references to it. An adapter that has none left must not be called.
static ADAPTERS: [(AtomicU64, AtomicU32); MAX_ADAPTERS] = [const { (AtomicU64::new(0), AtomicU32::new(0)) }; _];

thread_local! {
    /// By adapter: the hash of its message, and the slot and result of the failure that it first came with.
    static SAID: [Cell<(u64, usize, u32)>; MAX_ADAPTERS] = const { [const { Cell::new((0, 0, 0)) }; _] };
}

pub fn ends_adapters(function: &Function) -> bool {
    matches!(function.name.as_str(), "urAdapterRetain" | "urAdapterRelease" | "urLoaderTearDown")
}

/// To be told of each adapter that `urAdapterGet` returns.
pub fn hold(adapter: u64) {
    let known = ADAPTERS.iter().find(|(handle, _)| handle.load(Relaxed) == adapter);
    if let Some((handle, references)) = known.or(ADAPTERS.iter().find(|(_, it)| it.load(Relaxed) == 0)) {
        handle.store(adapter, Relaxed);
        references.fetch_add(1, Relaxed);
    }
}

/// To be told of each successful call for which [`ends_adapters`] holds.
pub fn count_references(call: &Call) {
    for (handle, references) in &ADAPTERS {
        let is_it = call.head.first() == Some(&handle.load(Relaxed));
        _ = references.fetch_update(Relaxed, Relaxed, |count| match call.function.name.as_str() {
            "urLoaderTearDown" => Some(0),
            "urAdapterRetain" => is_it.then_some(count + 1),
            _ => count.checked_sub(is_it.into()),
        });
    }
}

/// An adapter keeps each thread's last message until the next one, so an old one says nothing of another failure.
/// Returns whether there was one.
fn message(stream: &Stream, slot: usize, result: u32) -> bool {
    for (at, (adapter, _)) in ADAPTERS.iter().enumerate().filter(|(_, (_, it))| it.load(Relaxed) > 0) {
        let (mut text, mut code) = (std::ptr::null::<c_char>(), 0_i32);
        // SAFETY: the program holds the adapter, which answers with a C string or leaves the pointer null.
        let text = unsafe {
            below::call(
                Steady::AdapterGetLastError,
                &[adapter.load(Relaxed), &raw mut text as u64, &raw mut code as u64],
            );
            Record::c_text(text)
        };
        let now = (FxBuildHasher.hash_one((&text, code)), slot, result);
        let before = SAID.with(|said| said[at].get());
        if !text.is_empty() && (before == now || before.0 != now.0) {
            SAID.with(|said| said[at].set(now));
            stream.blob(blob::ERROR, &[&code.to_le_bytes(), &text.as_bytes()[..text.len().min(MAX_BYTES as usize)]]);
            return true;
        }
    }
    false
}

/// On the first of the devices.
fn build_log(function: &Function, head: &[u64]) -> Option<String> {
    let (recorder, word) =
        (Recorder::get()?, |name| head.get(function.param(name)?.offset).copied().filter(|&it| it != 0));
    // SAFETY: the build got as far as the compiler, so the adapter has used these pointers and handles. A link sets
    // its output even when it fails.
    unsafe {
        let device =
            word("phDevices").map(|list| load::<u64>(list)).or_else(|| recorder.object(word("hContext")?)?.device)?;
        let program = word("hProgram").or_else(|| Some(load::<u64>(word("phProgram")?))).filter(|&it| it != 0)?;
        // Level Zero's adapter gives the log of a failed build only once. The reader takes the program's own copy.
        recorder.object(device)?.backend.filter(|backend| backend != "level_zero")?;
        below::text(Steady::ProgramGetBuildInfo, &[program, device], "UR_PROGRAM_BUILD_INFO_LOG")
    }
}

/// Adds to the exit that has just been written. `places` is [`crate::capture::Signature::PLACES`].
#[cold]
#[inline(never)]
pub fn explain(stream: &Stream, slot: usize, result: u32, head: [u64; HEAD], places: u64) {
    // SYCL asks at every launch whether some features are supported. Once the adapter has said no to a question, and
    // has had nothing to add, the same question and answer need no more work.
    let routine = &entrance::SLOTS[slot].routine_failure;
    let question: [u64; HEAD] = std::array::from_fn(|at| if places >> at & 1 == 0 { head[at] } else { 0 });
    let this = FxBuildHasher.hash_one((question, result)) as u32;
    if routine.load(Relaxed) == this {
        return;
    }
    guarded(|| {
        let schema = &Runtime::in_use().schema;
        let function = &schema.functions[usize::from(entrance::position(slot))];
        let name = schema.enumeration("ur_result_t").and_then(|it| it.constant(result)).map_or("", |it| &it.name);
        let is_bare = !message(stream, slot, result) && !Config::switch_on().stacks;
        if is_bare && function.is_query() && name.contains("UNSUPPORTED_") {
            return routine.store(this, Relaxed);
        }
        let has_log = function.builds() && name.ends_with("_FAILURE");
        if let Some(log) = has_log.then(|| build_log(function, &head)).flatten() {
            stream.blob(blob::BUILD_LOG, &[log.as_bytes()]);
        }
        if Config::switch_on().stacks && !stacks::are_taken_at(function) {
            let source = if sources::are_wanted() { sources::of_call(function) } else { 0 };
            stream.blob(blob::SOURCE, &[&stacks::take(source).to_le_bytes()]);
        }
    });
}
