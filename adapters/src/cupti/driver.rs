//! `--driver` on CUDA: a span for each driver call, with the arguments of launches, copies and allocations.

use super::layouts::{
    alloc, alloc_pitch, callback, copy_2d, copy_3d, free, graph_launch, launch, launch_config, launch_ex, memcpy,
    memcpy_2d, memcpy_3d, memset,
};
use crate::host::{DriverCall, Host};
use Argument::*;
use ur_host::foreign::{Field, Record};
use ur_trace::format::spans::{Driver, Origin, Span};

/// A field of the struct in which CUPTI passes a function's arguments.
#[derive(Clone, Copy)]
pub enum Argument {
    Pointer(&'static str, Field<*const u8>),
    DevicePointer(&'static str, Field<u64>),
    Size(&'static str, Field<u64>),
    Unsigned(&'static str, Field<u32>),
    /// A pointer to a struct, or to an output.
    Behind(Field<*const u8>, &'static [Argument]),
}

/// Each is shown under the name of its field.
macro_rules! arguments {
    ($layout:ident: $($kind:ident($field:ident $(, $inner:expr)?)),*) => {
        &[$(arguments!(@one $layout $kind $field $($inner)?)),*]
    };
    (@one $layout:ident $kind:ident $field:ident) => { $kind(stringify!($field), $layout::$field) };
    (@one $layout:ident $kind:ident $field:ident $inner:expr) => { $kind($layout::$field, $inner) };
}

const LAUNCH: &[Argument] = arguments!(launch: Pointer(f), Unsigned(gridDimX), Unsigned(gridDimY), Unsigned(gridDimZ),
    Unsigned(blockDimX), Unsigned(blockDimY), Unsigned(blockDimZ), Unsigned(sharedMemBytes), Pointer(hStream));
const CONFIG: &[Argument] = arguments!(launch_config: Unsigned(gridDimX), Unsigned(gridDimY), Unsigned(gridDimZ),
    Unsigned(blockDimX), Unsigned(blockDimY), Unsigned(blockDimZ), Unsigned(sharedMemBytes), Pointer(hStream));
const COPY_2D: &[Argument] = arguments!(copy_2d: Pointer(srcHost), DevicePointer(srcDevice), Pointer(dstHost),
    DevicePointer(dstDevice), Size(WidthInBytes), Size(Height));
const COPY_3D: &[Argument] = arguments!(copy_3d: Pointer(srcHost), DevicePointer(srcDevice), Pointer(dstHost),
    DevicePointer(dstDevice), Size(WidthInBytes), Size(Height), Size(Depth));
const ALLOCATED: &[Argument] = &[DevicePointer("dptr", Field::at(0))];

/// What the callback needs to know of a driver function.
pub struct DriverFunction {
    /// It gives a device work.
    pub submits: bool,
    arguments: &'static [Argument],
}

/// CUPTI says nothing of a driver function but its name.
pub fn submits(function: &str) -> bool {
    ["cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"].iter().any(|family| function.starts_with(family))
}

/// A function's `Async` and per-thread-stream forms begin alike. The forms from before `_v2` have 32-bit addresses.
fn arguments(function: &str) -> &'static [Argument] {
    let is_async = function.contains("Async");
    match function.trim_end_matches("_ptsz").trim_end_matches("_ptds").replace("Async", "").as_str() {
        "cuMemAlloc" | "cuMemFree" | "cuMemsetD8" | "cuMemsetD16" | "cuMemsetD32" if !is_async => &[],
        "cuLaunchKernel" | "cuLaunchCooperativeKernel" => LAUNCH,
        "cuLaunchKernelEx" => arguments!(launch_ex: Pointer(f), Behind(config, CONFIG)),
        "cuGraphLaunch" => arguments!(graph_launch: Pointer(hGraph), Pointer(hStream)),
        "cuMemcpy" | "cuMemcpyHtoD_v2" | "cuMemcpyDtoH_v2" | "cuMemcpyDtoD_v2" => {
            arguments!(memcpy: DevicePointer(dst), DevicePointer(src), Size(ByteCount))
        }
        "cuMemcpy2D_v2" => arguments!(memcpy_2d: Behind(pCopy, COPY_2D)),
        "cuMemcpy3D_v2" => arguments!(memcpy_3d: Behind(pCopy, COPY_3D)),
        "cuMemsetD8" | "cuMemsetD16" | "cuMemsetD32" | "cuMemsetD8_v2" | "cuMemsetD16_v2" | "cuMemsetD32_v2" => {
            arguments!(memset: DevicePointer(dstDevice), Size(N))
        }
        "cuMemAlloc" | "cuMemAlloc_v2" | "cuMemAllocManaged" | "cuMemAllocFromPool" | "cuMemAllocHost_v2"
        | "cuMemHostAlloc" => arguments!(alloc: Behind(dptr, ALLOCATED), Size(bytesize)),
        "cuMemAllocPitch_v2" => arguments!(alloc_pitch: Behind(dptr, ALLOCATED), Size(WidthInBytes), Size(Height)),
        "cuMemFree" | "cuMemFree_v2" | "cuMemFreeHost" => arguments!(free: DevicePointer(dptr)),
        _ => &[],
    }
}

/// # Safety
/// The record has these arguments.
unsafe fn read(
    host: &dyn Host,
    record: Record,
    arguments: &[Argument],
    succeeded: bool,
    args: &mut Vec<(u32, bool, u64)>,
) {
    // SAFETY: as for the caller. A pointer is followed only if the driver has used it without complaint.
    unsafe {
        for argument in arguments {
            match *argument {
                Pointer(name, field) => args.push((host.name(name), true, record.get(field) as u64)),
                DevicePointer(name, field) => args.push((host.name(name), true, record.get(field))),
                Size(name, field) => args.push((host.name(name), false, record.get(field))),
                Unsigned(name, field) => args.push((host.name(name), false, record.get(field).into())),
                Behind(field, inner) if succeeded => read(host, Record(record.get(field)), inner, succeeded, args),
                Behind(..) => {}
            }
        }
    }
}

impl DriverFunction {
    pub fn named(name: &str) -> Self {
        Self { submits: submits(name), arguments: arguments(name) }
    }

    /// # Safety
    /// `data` is the `CUpti_CallbackData` of a call to this function.
    pub unsafe fn record(&self, host: &dyn Host, data: Record, entering: bool, inside: Option<Origin>) {
        // SAFETY: as for the caller. CUPTI keeps a word for us from the entry to the exit.
        unsafe {
            let (now, kept) = (ur_host::monotonic_ns(), data.get(callback::correlationData).cast::<u64>().cast_mut());
            if entering {
                return kept.write(now);
            }
            let result = data.get(callback::functionReturnValue).cast::<u32>().as_ref().copied().unwrap_or(0);
            let mut args = Vec::new();
            read(host, Record(data.get(callback::functionParams)), self.arguments, result == 0, &mut args);
            let (name, tid) = (host.name(&data.text(callback::functionName)), ur_host::tid());
            host.record(&Span::Driver(Driver { start: *kept, end: now, tid, inside, name, result, args }));
        }
    }
}

/// # Safety
/// `data` is the `CUpti_CallbackData` of a driver call.
pub unsafe fn as_call(data: Record, id: u32, entering: bool) -> DriverCall {
    // SAFETY: as for the caller.
    unsafe {
        DriverCall {
            id,
            name: data.get(callback::functionName).cast(),
            args: data.get(callback::functionParams).cast(),
            result: (!entering).then(|| data.get(callback::functionReturnValue).cast()),
            context: data.get(callback::context).cast(),
            instance: data.get(callback::correlationId).into(),
        }
    }
}
