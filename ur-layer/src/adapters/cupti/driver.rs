//! `--driver` on CUDA: a span for each driver call, with the arguments of launches, copies and allocations.

use crate::foreign::Record;
use crate::recorder::Recorder;
use crate::xpti::{BEGIN, END, FunctionCall, producer::Stream};
use Field::*;
use ur_trace::format::spans::{Driver, Origin, Span};

/// A field of the struct in which CUPTI passes a function's arguments.
#[derive(Clone, Copy)]
enum Field {
    Address(&'static str, usize),
    Size(&'static str, usize),
    Unsigned(&'static str, usize),
    /// A pointer to a struct, or to an output.
    Behind(usize, &'static [Field]),
}

const GRID: &[Field] = &[
    Unsigned("gridDimX", 0),
    Unsigned("gridDimY", 4),
    Unsigned("gridDimZ", 8),
    Unsigned("blockDimX", 12),
    Unsigned("blockDimY", 16),
    Unsigned("blockDimZ", 20),
    Unsigned("sharedMemBytes", 24),
    Address("hStream", 32),
];
const ALLOCATED: Field = Behind(0, &[Address("dptr", 0)]);
const COPY_2D: &[Field] = &[
    Address("srcHost", 24),
    Address("srcDevice", 32),
    Address("dstHost", 80),
    Address("dstDevice", 88),
    Size("WidthInBytes", 112),
    Size("Height", 120),
];
const COPY_3D: &[Field] = &[
    Address("srcHost", 40),
    Address("srcDevice", 48),
    Address("dstHost", 128),
    Address("dstDevice", 136),
    Size("WidthInBytes", 176),
    Size("Height", 184),
    Size("Depth", 192),
];

/// The fields of a function, and where they start. Its `Async` and per-thread-stream forms begin alike.
fn fields(function: &str) -> &'static [(usize, &'static [Field])] {
    match function.trim_end_matches("_ptsz").trim_end_matches("_ptds").replace("Async", "").as_str() {
        "cuLaunchKernel" | "cuLaunchCooperativeKernel" => &[(0, &[Address("f", 0)]), (8, GRID)],
        "cuLaunchKernelEx" => &[(0, &[Address("f", 8), Behind(0, GRID)])],
        "cuGraphLaunch" => &[(0, &[Address("hGraph", 0), Address("hStream", 8)])],
        "cuMemcpy" | "cuMemcpyHtoD_v2" | "cuMemcpyDtoH_v2" | "cuMemcpyDtoD_v2" => {
            &[(0, &[Address("dst", 0), Address("src", 8), Size("ByteCount", 16)])]
        }
        "cuMemcpy2D_v2" => &[(0, &[Behind(0, COPY_2D)])],
        "cuMemcpy3D_v2" => &[(0, &[Behind(0, COPY_3D)])],
        "cuMemsetD8" | "cuMemsetD16" | "cuMemsetD32" | "cuMemsetD8_v2" | "cuMemsetD16_v2" | "cuMemsetD32_v2"
            if function.contains("Async") || function.contains("_v2") =>
        {
            &[(0, &[Address("dstDevice", 0), Size("N", 16)])]
        }
        "cuMemAlloc" if !function.contains("Async") => &[],
        "cuMemAlloc" | "cuMemAlloc_v2" | "cuMemAllocManaged" | "cuMemAllocFromPool" | "cuMemAllocHost_v2"
        | "cuMemHostAlloc" => &[(0, &[ALLOCATED, Size("bytesize", 8)])],
        "cuMemAllocPitch_v2" => &[(0, &[ALLOCATED, Size("WidthInBytes", 16), Size("Height", 24)])],
        "cuMemFree" if !function.contains("Async") => &[],
        "cuMemFree" | "cuMemFree_v2" | "cuMemFreeHost" => &[(0, &[Address("dptr", 0)])],
        _ => &[],
    }
}

unsafe fn read(record: Record, fields: &[Field], succeeded: bool, args: &mut Vec<(u32, bool, u64)>) {
    // SAFETY: as for the caller. A pointer is followed only if the driver has used it without complaint.
    unsafe {
        for field in fields {
            match *field {
                Address(name, at) => args.push((Recorder::name(name), true, record.at(at))),
                Size(name, at) => args.push((Recorder::name(name), false, record.at(at))),
                Unsigned(name, at) => args.push((Recorder::name(name), false, record.at::<u32>(at).into())),
                Behind(at, fields) if succeeded => read(Record(record.at(at)), fields, succeeded, args),
                Behind(..) => {}
            }
        }
    }
}

/// # Safety
/// `data` is the `CUpti_CallbackData` of a driver call.
pub unsafe fn callback(data: Record, entering: bool, inside: Option<Origin>) {
    // SAFETY: as for the caller. CUPTI keeps a word for us from the entry to the exit.
    unsafe {
        let (now, kept) = (ur_host::monotonic_ns(), data.at::<*mut u64>(56));
        if entering {
            return kept.write(now);
        }
        let (function, result, mut args) =
            (data.text(8), data.at::<*const u32>(24).as_ref().copied().unwrap_or(0), Vec::new());
        for &(offset, fields) in fields(&function) {
            read(Record(data.at::<*const u8>(16).add(offset)), fields, result == 0, &mut args);
        }
        let name = Recorder::name(&function);
        Recorder::span(&Span::Driver(Driver {
            start: *kept,
            end: now,
            tid: ur_host::tid(),
            inside,
            name,
            result,
            args,
        }));
    }
}

/// Passes a driver call on to XPTI's subscribers.
///
/// # Safety
/// As for [`callback`].
pub unsafe fn emit(stream: &Stream, data: Record, id: u32, entering: bool) {
    // SAFETY: as for the caller.
    unsafe {
        let result = if entering { std::ptr::null() } else { data.at(24) };
        let call = FunctionCall { id, name: data.at(8), args: data.at(16), result, user_data: data.at(40) };
        stream.notify(if entering { BEGIN } else { END }, data.at::<u32>(64).into(), &call);
    }
}
