//! The layer's own calls to the adapters. They go through the loader's tables, below UR's layers, so that logs,
//! subscribers and validation see only the program's calls.

use super::{Address, module::Module};
use crate::runtime::Runtime;
use std::sync::OnceLock;
use ur_abi::{Schema, Steady};

/// More than any table has.
const MAX_ENTRIES: usize = 128;

/// The entries that `getter` gives.
pub fn table(loader: &Module, schema: &Schema, getter: &str) -> Option<[Address; MAX_ENTRIES]> {
    let version = schema.enumeration("ur_api_version_t")?.values.last()?.value;
    let mut entries = [std::ptr::null(); MAX_ENTRIES];
    // SAFETY: all getters have this signature.
    let result = unsafe {
        let getter =
            std::mem::transmute::<Address, unsafe extern "C" fn(u32, *mut Address) -> u32>(loader.symbol(getter)?);
        getter(version, entries.as_mut_ptr())
    };
    (result == 0).then_some(entries)
}

/// Calls a function whose parameters are all integers and pointers. `None` if the adapter lacks it.
///
/// # Safety
/// The arguments are valid for it.
pub unsafe fn call(function: Steady, arguments: &[u64]) -> Option<u32> {
    static FOUND: [OnceLock<usize>; Steady::COUNT] = [const { OnceLock::new() }; Steady::COUNT];
    let found = &FOUND[function as usize];
    if found.get().is_none() {
        let runtime = Runtime::get()?;
        let (getter, index) = function.place(&runtime.schema)?;
        let entries = table(runtime.loader.as_ref()?, &runtime.schema, &getter);
        _ = found.set(entries.map_or(0, |entries| entries[index].expose_provenance()));
    }
    // SAFETY: as for the caller.
    unsafe { invoke(std::ptr::with_exposed_provenance(*found.get()?), arguments) }
}

/// Calls a C function that takes up to six integers and pointers. `None` if it is null.
///
/// # Safety
/// `function` is null, or takes these integers and pointers.
pub unsafe fn invoke(function: Address, arguments: &[u64]) -> Option<u32> {
    let mut all = [0; 6];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f] = all;
    // SAFETY: six integers travel in registers, so those that it does not take do no harm.
    let function = unsafe {
        std::mem::transmute::<Address, Option<unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> u32>>(function)
    }?;
    // SAFETY: as for the caller.
    Some(unsafe { function(a, b, c, d, e, f) })
}

/// The answer to a `GetInfo` query of a known type. `subject` is the handles and the query.
///
/// # Safety
/// The handles are alive.
pub unsafe fn value<T: Default>(function: Steady, subject: &[u64]) -> Option<T> {
    let (mut answer, mut arguments) = (T::default(), [0; 6]);
    arguments[..subject.len()].copy_from_slice(subject);
    arguments[subject.len()..][..2]
        .copy_from_slice(&[size_of::<T>() as u64, (&raw mut answer).expose_provenance() as u64]);
    // SAFETY: as for the caller, and the answer has the size that is passed.
    (unsafe { call(function, &arguments) }? == 0).then_some(answer)
}

/// The answer to a `GetInfo` query, whatever its length. `subject` is the handles that come before the query.
///
/// # Safety
/// The handles are alive.
pub unsafe fn query(function: Steady, subject: &[u64], constant: &str) -> Option<Vec<u8>> {
    let query = Runtime::get()?.schema.value(constant)?.into();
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
pub unsafe fn text(function: Steady, subject: &[u64], constant: &str) -> Option<String> {
    // SAFETY: as for the caller.
    as_text(&unsafe { query(function, subject, constant) }?)
}

pub fn as_text(answer: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(answer.split(|&byte| byte == 0).next()?).trim().to_owned())
}

/// Such as `level_zero`, from the answer to a query for a back end.
pub fn as_backend(constant: &str, answer: &[u8]) -> Option<String> {
    let schema = &Runtime::get()?.schema;
    let query = schema.enums.iter().flat_map(|item| &item.values).find(|query| query.name == constant)?;
    let Some(ur_abi::Type::Enum(backends)) = &query.ty else { return None };
    let backend = schema.enums[backends.index].constant(u32::from_le_bytes(*answer.first_chunk()?))?;
    Some(backend.name.split_once("BACKEND_")?.1.to_lowercase())
}

/// # Safety
/// The handle is alive.
pub unsafe fn backend(function: Steady, handle: u64, constant: &str) -> Option<String> {
    // SAFETY: as for the caller.
    as_backend(constant, &unsafe { query(function, &[handle], constant) }?)
}

/// # Safety
/// The device is alive.
pub unsafe fn backend_of_device(device: u64) -> Option<String> {
    let query = Runtime::get()?.schema.value("UR_DEVICE_INFO_PLATFORM")?;
    // SAFETY: as for the caller.
    unsafe {
        backend(
            Steady::PlatformGetInfo,
            value(Steady::DeviceGetInfo, &[device, query.into()])?,
            "UR_PLATFORM_INFO_BACKEND",
        )
    }
}
