//! Numbers long-lived objects, and notes their names and back ends.

use super::Recorder;
use crate::capture::Call;
use crate::capture::words::{load, written};
use crate::entrance::below;
use crate::failures;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use ur_abi::{LONG_LIVED, Member, Steady, Type};
use ur_trace::format::notes::{Note, Object};
use ur_trace::format::words::{MAX_BYTES, MAX_COUNT};

#[derive(Default)]
pub struct Table {
    by_handle: FxHashMap<u64, Object>,
    /// By kind.
    counts: FxHashMap<&'static str, u32>,
}

/// The handles in a parameter of a call that succeeded.
unsafe fn handles(call: &Call, param: &Member) -> Vec<u64> {
    let word = call.head[param.offset];
    let sibling = |name: &ur_abi::Ref| call.head[call.function.params[name.index].offset];
    let count = match &param.ty {
        Type::Handle(_) => return vec![word],
        _ if word == 0 => 0,
        Type::List { count, .. } => {
            // SAFETY: counts of handles are 32 bits wide, and the adapter has used the pointer.
            unsafe {
                written::<u32>(count.member.as_ref().map_or(0, sibling), count.written.as_ref().map_or(0, sibling))
            }
        }
        _ => 1,
    };
    // SAFETY: the adapter has read or written that many.
    (0..count.min(MAX_COUNT)).map(|index| unsafe { load::<u64>(word + 8 * index) }).collect()
}

/// Asks the adapter for what is not known of an object yet. Only handles that a call has just used are asked about,
/// because the end of a list that was returned may never have been written.
unsafe fn complete(object: &mut Object) -> bool {
    let (handle, before) = (object.handle, (object.backend.is_some(), object.name.is_some()));
    // SAFETY: the handle is alive.
    unsafe {
        match (object.kind.as_str(), before) {
            ("adapter", (false, _)) => {
                object.backend = below::backend(Steady::AdapterGetInfo, handle, "UR_ADAPTER_INFO_BACKEND")
            }
            ("platform", (false, _)) => {
                object.backend = below::backend(Steady::PlatformGetInfo, handle, "UR_PLATFORM_INFO_BACKEND")
            }
            ("device", (_, false)) => {
                object.name = below::text(Steady::DeviceGetInfo, &[handle], "UR_DEVICE_INFO_NAME")
            }
            ("kernel", (_, false)) => {
                object.name = below::text(Steady::KernelGetInfo, &[handle], "UR_KERNEL_INFO_FUNCTION_NAME")
            }
            _ => {}
        }
    }
    before != (object.backend.is_some(), object.name.is_some())
}

impl Recorder {
    /// No lock is held while the adapter is called, since it may call back into UR.
    pub fn object(&self, handle: u64) -> Option<Object> {
        self.objects.lock().unwrap().by_handle.get(&handle).cloned()
    }

    fn keep(&self, object: Object) {
        self.objects.lock().unwrap().by_handle.insert(object.handle, object.clone());
        self.note_object(&object);
    }

    pub fn note_object(&self, object: &Object) {
        // A process that is paused throughout opens no extent, and its release would go unnoted.
        self.schema();
        self.note(&Note::Object(object.clone()));
    }
}

/// Learns from the program's own query what we could not ask.
unsafe fn overhear(call: &Call, recorder: &Recorder) -> Option<()> {
    let (mut object, at) = (recorder.object(call.head[0])?, call.get("pPropValue").filter(|&at| at != 0)?);
    // SAFETY: the adapter has written the answer into a buffer of that size.
    let answer = unsafe { std::slice::from_raw_parts(at as *const u8, call.get("propSize")? as usize) };
    let asked = |query| call.get("propName") == call.runtime.schema.value(query).map(u64::from);
    match object.kind.as_str() {
        "adapter" if object.backend.is_none() && asked("UR_ADAPTER_INFO_BACKEND") => {
            object.backend = below::as_backend("UR_ADAPTER_INFO_BACKEND", answer)
        }
        "kernel" if object.name.is_none() && asked("UR_KERNEL_INFO_FUNCTION_NAME") => {
            object.name = below::as_text(answer)
        }
        _ => return None,
    }
    recorder.keep(object);
    Some(())
}

/// # Safety
/// The call has just succeeded, at `end`.
pub unsafe fn note(call: &Call, end: u64) -> Option<()> {
    let recorder = Recorder::get()?;
    if call.function.name.ends_with("GetInfo") {
        // SAFETY: as for the caller.
        return unsafe { overhear(call, recorder) };
    }
    if failures::ends_adapters(call.function) {
        failures::count_references(call);
        return Some(());
    }
    let (mut backends, mut device) = (Vec::new(), None);
    for param in call.function.params.iter().filter(|param| !param.out && param.ty.handle().is_some()) {
        // SAFETY: as for the caller.
        for mut parent in unsafe { handles(call, param) }.into_iter().filter_map(|handle| recorder.object(handle)) {
            // SAFETY: as for the caller.
            if unsafe { complete(&mut parent) } {
                recorder.keep(parent.clone());
            }
            backends.extend(parent.backend);
            device = device.or((parent.kind == "device").then_some(parent.handle));
        }
    }
    // Before 2025.2, one call could return the platforms of several adapters.
    backends.dedup();
    let backend = backends.pop().filter(|_| backends.is_empty());
    // SAFETY: the adapter has read the string.
    let name =
        call.get("pKernelName").filter(|&name| name != 0).map(|name| unsafe { CStr::from_ptr(name as _) }.to_bytes());
    let name = name.map(|name| String::from_utf8_lossy(&name[..name.len().min(MAX_BYTES as usize)]).into_owned());

    for (param, kind) in call.function.returned_handles() {
        let Some(&kind) = LONG_LIVED.iter().find(|&&long_lived| long_lived == kind.name) else { continue };
        // SAFETY: as for the caller.
        for handle in unsafe { handles(call, param) }.into_iter().filter(|&handle| handle != 0) {
            if call.function.name == "urAdapterGet" {
                failures::hold(handle);
            }
            let mut table = recorder.objects.lock().unwrap();
            if !call.function.creates() && table.by_handle.get(&handle).is_some_and(|known| known.kind == kind) {
                continue;
            }
            let number = *table.counts.entry(kind).and_modify(|count| *count += 1).or_insert(1);
            let mut object = Object {
                kind: kind.into(),
                handle,
                number,
                ticks: end,
                backend: backend.clone(),
                name: name.clone(),
                device,
                nodes: Vec::new(),
            };
            table.by_handle.insert(handle, object.clone());
            drop(table);
            if kind == "kernel" {
                // SAFETY: as for the caller.
                unsafe { complete(&mut object) };
            }
            recorder.keep(object);
        }
    }
    Some(())
}
