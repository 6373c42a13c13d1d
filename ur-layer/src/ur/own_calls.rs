//! The layer's own calls to the adapters. They go through the loader's tables, below UR's layers, so that logs,
//! subscribers and validation see only the program's calls.

use super::release::{ReleaseInUse, api_version};
use std::sync::OnceLock;
use ur_abi::{OwnCall, Schema};
use ur_host::foreign::{Address, invoke};
use ur_trace::format::notes::Hardware;

/// More than any table has.
const MAX_ENTRIES: usize = 128;

/// The entries that a `urGet*ProcAddrTable` gives, up to the last that it sets.
///
/// # Safety
/// It is such a function.
pub unsafe fn table(getter: Address, schema: &Schema) -> Option<Vec<Address>> {
    let (version, unset) = (api_version(schema)?.into(), std::ptr::dangling());
    let mut entries: Vec<Address> = vec![unset; MAX_ENTRIES];
    // SAFETY: as for the caller.
    unsafe { invoke(getter, &[version, entries.as_mut_ptr() as u64]) }.filter(|&result| result == 0)?;
    entries.truncate(entries.iter().rposition(|&entry| entry != unset)? + 1);
    Some(entries.into_iter().map(|entry| if entry == unset { std::ptr::null() } else { entry }).collect())
}

/// A build whose `ur_ddi.h` is missing, or has a table of another length, is called through UR's layers.
fn find(in_use: &ReleaseInUse, function: OwnCall) -> Option<Address> {
    let (schema, entry_point) = (&in_use.schema, ReleaseInUse::entry_point(&function.name()));
    let in_table = || {
        let (getter, index) = function.place(schema)?;
        // SAFETY: it is a getter.
        let entries = unsafe { table((in_use.find)(&getter)?, schema) }?;
        let is_as_declared =
            schema.tables.iter().any(|table| table.getter == getter && table.functions.len() == entries.len());
        entries.get(index).copied().filter(|_| in_use.release.is_some() || is_as_declared)
    };
    match in_use.release {
        Some(_) => in_table(),
        None => (!entry_point.is_null()).then(|| in_table().unwrap_or(entry_point)),
    }
}

/// Calls a function whose parameters are all integers and pointers. `None` if the adapter lacks it.
///
/// # Safety
/// The arguments are valid for it.
pub unsafe fn call(function: OwnCall, arguments: &[u64]) -> Option<u32> {
    static FOUND: [OnceLock<usize>; OwnCall::COUNT] = [const { OnceLock::new() }; OwnCall::COUNT];
    let found = &FOUND[function as usize];
    if found.get().is_none() {
        _ = found.set(find(ReleaseInUse::get()?, function).map_or(0, Address::expose_provenance));
    }
    // SAFETY: as for the caller.
    unsafe { invoke(std::ptr::with_exposed_provenance(*found.get()?), arguments) }
}

/// The answer to a `GetInfo` query, whatever its length. `subject` is the handles that come before the query.
///
/// # Safety
/// The handles are alive.
pub unsafe fn query(function: OwnCall, subject: &[u64], constant: &str) -> Option<Vec<u8>> {
    let query = ReleaseInUse::get()?.schema.value(constant)?.into();
    // SAFETY: as for the caller, and the buffer has the size that is passed.
    let ask =
        |rest: [u64; 3]| unsafe { call(function, &[subject, &[query], &rest].concat()) }.filter(|&result| result == 0);
    let mut len = 0_u64;
    ask([0, 0, (&raw mut len).expose_provenance() as u64])?;
    let mut answer = vec![0_u8; len.min(ur_trace::format::words::MAX_BYTES) as usize];
    ask([answer.len() as u64, answer.as_mut_ptr().expose_provenance() as u64, 0]).map(|_| answer)
}

/// [`query`], for a string.
///
/// # Safety
/// The handles are alive.
pub unsafe fn text(function: OwnCall, subject: &[u64], constant: &str) -> Option<String> {
    // SAFETY: as for the caller.
    as_text(&unsafe { query(function, subject, constant) }?)
}

pub fn as_text(answer: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(answer.split(|&byte| byte == 0).next()?).trim().to_owned())
}

/// Such as `level_zero`, from the answer to a query for a back end.
pub fn as_backend(constant: &str, answer: &[u8]) -> Option<String> {
    let schema = &ReleaseInUse::get()?.schema;
    let query = schema.enums.iter().flat_map(|item| &item.values).find(|query| query.name == constant)?;
    let Some(ur_abi::Type::Enum(backends)) = &query.ty else { return None };
    let backend = schema.enums[backends.index].constant(u32::from_le_bytes(*answer.first_chunk()?))?;
    Some(backend.name.split_once("BACKEND_")?.1.to_lowercase())
}

/// # Safety
/// The handle is alive.
pub unsafe fn backend(function: OwnCall, handle: u64, constant: &str) -> Option<String> {
    // SAFETY: as for the caller.
    as_backend(constant, &unsafe { query(function, &[handle], constant) }?)
}

/// # Safety
/// The device is alive.
pub unsafe fn backend_of_device(device: u64) -> Option<String> {
    // SAFETY: as for the caller.
    unsafe {
        let platform = query(OwnCall::DeviceGetInfo, &[device], "UR_DEVICE_INFO_PLATFORM")?;
        backend(OwnCall::PlatformGetInfo, u64::from_le_bytes(*platform.first_chunk()?), "UR_PLATFORM_INFO_BACKEND")
    }
}

/// Only CUDA's adapter knows the peak of its memory. The others would keep the question's failure as their last error.
/// Only Level Zero and OpenCL hold to the largest allocation that they state.
///
/// # Safety
/// The device is alive.
pub unsafe fn hardware(device: u64, backend: Option<&str>) -> Option<Hardware> {
    let ask = |constant: &str| {
        let (query, mut answer) = (ReleaseInUse::get()?.schema.value(constant)?, 0_u64);
        let size = if constant.ends_with("BANDWIDTH") || constant.ends_with("SIZE") { 8 } else { 4 };
        // SAFETY: as for the caller, and the answer has room.
        (unsafe { call(OwnCall::DeviceGetInfo, &[device, query.into(), size, &raw mut answer as u64, 0]) }? == 0)
            .then_some(answer)
    };
    Some(Hardware {
        is_gpu: ask("UR_DEVICE_INFO_TYPE")? == u64::from(ReleaseInUse::get()?.schema.value("UR_DEVICE_TYPE_GPU")?),
        units: ask("UR_DEVICE_INFO_MAX_COMPUTE_UNITS")? as u32,
        bytes_per_second: (backend == Some("cuda"))
            .then(|| ask("UR_DEVICE_INFO_MAX_MEMORY_BANDWIDTH"))
            .flatten()
            .filter(|&peak| peak > 0),
        memory_bytes: ask("UR_DEVICE_INFO_GLOBAL_MEM_SIZE").filter(|&bytes| bytes > 0),
        largest_allocation: matches!(backend, Some("level_zero" | "opencl"))
            .then(|| ask("UR_DEVICE_INFO_MAX_MEM_ALLOC_SIZE"))
            .flatten()
            .filter(|&bytes| bytes > 0),
    })
}
