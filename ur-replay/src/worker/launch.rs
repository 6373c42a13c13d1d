//! Launches one kernel, in the way that the release has.

use super::device::Device;
use crate::client::at;
use anyhow::{Context, Result, ensure};
use ur_trace::args::number;
use ur_trace::format::capture::{Argument, Dispatch};

/// From 2026.0 on. Later releases have no other way.
const WITH_ARGUMENTS: &str = "urEnqueueKernelLaunchWithArgsExp";

/// The wait for a kernel failed.
#[derive(Debug)]
pub struct Faulted;

impl std::fmt::Display for Faulted {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the device faulted")
    }
}

/// The end of the name of its `ur_exp_kernel_arg_type_t`, the end of the name of its setter, its size and its value.
type Passed = (&'static str, &'static str, u64, u64);

fn pass(device: &Device, argument: &Argument, start: &dyn Fn(u32) -> u64, parts: &mut Vec<u64>) -> Result<Passed> {
    Ok(match *argument {
        Argument::Value(ref bytes) => ("VALUE", "Value", bytes.len() as u64, at(bytes.as_ptr())),
        Argument::Pointer(address) => ("POINTER", "Pointer", 8, address),
        Argument::Local(size) => ("LOCAL", "Local", size, 0),
        Argument::Buffer { memory, part: None } => ("MEM_OBJ", "MemObj", 8, start(memory)),
        Argument::Buffer { memory, part: Some((offset, size)) } => {
            let (region, flags) =
                (device.typed("BUFFER_REGION", [offset, size])?, device.client.constant("UR_MEM_FLAG_READ_WRITE")?);
            // SAFETY: the buffer is alive.
            let part = unsafe {
                device.make(
                    "urMemBufferPartition",
                    &[("hBuffer", start(memory)), ("flags", flags), ("pRegion", at(&region))],
                )
            }?;
            parts.push(part);
            ("MEM_OBJ", "MemObj", 8, part)
        }
    })
}

/// Returns its time on the device, if that is known. `start` gives the address or the buffer of each memory.
pub fn launch(device: &Device, kernel: u64, dispatch: &Dispatch, start: &dyn Fn(u32) -> u64) -> Result<Option<u64>> {
    let ([offset, size, group], arguments) = (&dispatch.ranges, dispatch.relocated(start));
    let is_sound = size.len() <= 3 && offset.len() == size.len() && [0, size.len()].contains(&group.len());
    ensure!(is_sound, "its sizes do not agree");
    let (mut parts, mut list, mut event) = (Vec::new(), Vec::new(), 0_u64);
    let (takes_list, read_write) =
        (device.client.schema.function(WITH_ARGUMENTS).is_some(), device.client.constant("UR_MEM_FLAG_READ_WRITE")?);
    // SAFETY: all that the arguments point to outlives the calls.
    unsafe {
        for &(index, ref argument) in &arguments {
            let (kind, setter, size, value) = pass(device, argument, start, &mut parts)?;
            if takes_list {
                let kind = device.client.constant(&format!("UR_EXP_KERNEL_ARG_TYPE_{kind}"))?;
                list.push(
                    device
                        .typed("EXP_KERNEL_ARG_PROPERTIES", [kind | u64::from(index) << 32, size, value, read_write])?,
                );
            } else {
                let named = [
                    ("hKernel", kernel),
                    ("argIndex", index.into()),
                    ("argSize", size),
                    ("pArgValue", value),
                    ("hArgValue", value),
                ];
                device.call(&format!("urKernelSetArg{setter}"), &named)?;
            }
        }
        let named = [
            ("hKernel", kernel),
            ("workDim", size.len() as u64),
            ("pGlobalWorkOffset", at(offset.as_ptr())),
            ("pGlobalWorkSize", at(size.as_ptr())),
            ("pLocalWorkSize", if group.iter().all(|&side| side == 0) { 0 } else { at(group.as_ptr()) }),
            ("numArgs", list.len() as u64),
            ("pArgs", if list.is_empty() { 0 } else { at(list.as_ptr()) }),
            ("phEvent", at(&raw mut event)),
        ];
        device
            .call(if takes_list { WITH_ARGUMENTS } else { "urEnqueueKernelLaunch" }, &named)
            .context("the device refuses the launch")?;
        device.call("urQueueFinish", &[]).context(Faulted)?;
        let time = |query| {
            device
                .client
                .ask("urEventGetProfilingInfo", &[("hEvent", event)], query)
                .ok()
                .map(|bytes| number(&bytes[..8]))
        };
        let ns = time("UR_PROFILING_INFO_COMMAND_END")
            .zip(time("UR_PROFILING_INFO_COMMAND_START"))
            .and_then(|(end, start)| end.checked_sub(start));
        device.call("urEventRelease", &[("hEvent", event)])?;
        parts.into_iter().try_for_each(|part| device.call("urMemRelease", &[("hMem", part)])).map(|()| ns)
    }
}
