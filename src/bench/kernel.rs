//! `kernel void empty(global float *y, global float *x, float a, int n) {}`, built for any adapter that takes SPIR-V
//! or PTX.

use anyhow::Result;
use std::ffi::CStr;
use ur_replay::client::{Client, at};

const PTX: &CStr = c".version 7.0
.target sm_50
.address_size 64
.visible .entry empty(.param .u64 y, .param .u64 x, .param .f32 a, .param .u32 n) { ret; }
";

fn spirv() -> Vec<u32> {
    let name = [*b"empt", *b"y\0\0\0"].map(u32::from_le_bytes);
    let [function, void, float, int, pointer, signature, y, x, a, n, label, ids] =
        std::array::from_fn(|at| at as u32 + 1);
    let instructions: [(u32, &[u32]); 17] = [
        (17, &[4]),                                             // OpCapability Addresses
        (17, &[6]),                                             // OpCapability Kernel
        (14, &[2, 2]),                                          // OpMemoryModel Physical64 OpenCL
        (15, &[6, function, name[0], name[1]]),                 // OpEntryPoint Kernel
        (19, &[void]),                                          // OpTypeVoid
        (22, &[float, 32]),                                     // OpTypeFloat
        (21, &[int, 32, 0]),                                    // OpTypeInt
        (32, &[pointer, 5, float]),                             // OpTypePointer CrossWorkgroup
        (33, &[signature, void, pointer, pointer, float, int]), // OpTypeFunction
        (54, &[void, function, 0, signature]),                  // OpFunction
        (55, &[pointer, y]),                                    // OpFunctionParameter
        (55, &[pointer, x]),
        (55, &[float, a]),
        (55, &[int, n]),
        (248, &[label]), // OpLabel
        (253, &[]),      // OpReturn
        (56, &[]),       // OpFunctionEnd
    ];
    let encode =
        |(opcode, operands): (u32, &'_ [u32])| [&[(operands.len() as u32 + 1) << 16 | opcode], operands].concat();
    [0x0723_0203, 0x0001_0000, 0, ids, 0].into_iter().chain(instructions.into_iter().flat_map(encode)).collect()
}

/// # Safety
/// The handles are alive.
pub unsafe fn build(client: &Client, context: u64, device: u64, is_cuda: bool) -> Result<u64> {
    let (spirv, ptx, len) = (spirv(), PTX.as_ptr(), PTX.count_bytes() as u64 + 1);
    let one = [("hContext", context), ("hDevice", device), ("size", len), ("pBinary", at(ptx))];
    let several = [("numDevices", 1), ("phDevices", at(&device)), ("pLengths", at(&len)), ("ppBinaries", at(&ptx))];
    let il = [("hContext", context), ("pIL", at(spirv.as_ptr())), ("length", 4 * spirv.len() as u64)];
    // SAFETY: as for the caller, and the code outlives the calls.
    unsafe {
        let program = match is_cuda {
            true => client.make("urProgramCreateWithBinary", &[one, several].concat())?,
            false => client.make("urProgramCreateWithIL", &il)?,
        };
        client.call("urProgramBuild", &[("hContext", context), ("hProgram", program)])?;
        client.make("urKernelCreate", &[("hProgram", program), ("pKernelName", at(c"empty".as_ptr()))])
    }
}
