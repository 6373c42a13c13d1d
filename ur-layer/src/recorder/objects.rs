//! Numbers long-lived objects, and notes their names and back ends.

use super::Recorder;
use crate::capture::Call;
use crate::capture::words::{load, written};
use crate::entrance::below;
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

/// Such as `level_zero`.
unsafe fn backend(call: &Call, function: Steady, handle: u64, constant: &str) -> Option<String> {
    let schema = &call.runtime.schema;
    // SAFETY: as for the caller.
    let value = u32::from_le_bytes(*unsafe { below::query(function, &[handle], constant) }?.first_chunk()?);
    let query = schema.enums.iter().flat_map(|item| &item.values).find(|query| query.name == constant)?;
    let Some(Type::Enum(backends)) = &query.ty else { return None };
    Some(schema.enums[backends.index].constant(value)?.name.split_once("BACKEND_")?.1.to_lowercase())
}

/// Asks the adapter for what is not known of an object yet. Only handles that a call has just used are asked about,
/// because the end of a list that was returned may never have been written.
unsafe fn complete(call: &Call, object: &mut Object) -> bool {
    let (handle, before) = (object.handle, (object.backend.is_some(), object.name.is_some()));
    // SAFETY: the handle is alive.
    unsafe {
        match (object.kind.as_str(), before) {
            ("adapter", (false, _)) => {
                object.backend = backend(call, Steady::AdapterGetInfo, handle, "UR_ADAPTER_INFO_BACKEND")
            }
            ("platform", (false, _)) => {
                object.backend = backend(call, Steady::PlatformGetInfo, handle, "UR_PLATFORM_INFO_BACKEND")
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
        self.note(&Note::Object(object.clone()));
    }
}

/// # Safety
/// The call has just succeeded, at `end`.
pub unsafe fn note(call: &Call, end: u64) -> Option<()> {
    let recorder = Recorder::get()?;
    let (mut backends, mut device) = (Vec::new(), None);
    for param in call.function.params.iter().filter(|param| !param.out && param.ty.handle().is_some()) {
        // SAFETY: as for the caller.
        for mut parent in unsafe { handles(call, param) }.into_iter().filter_map(|handle| recorder.object(handle)) {
            // SAFETY: as for the caller.
            if unsafe { complete(call, &mut parent) } {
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
                unsafe { complete(call, &mut object) };
            }
            recorder.keep(object);
        }
    }
    Some(())
}
