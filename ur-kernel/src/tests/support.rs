//! Small modules, and what their launches do.

use crate::{Bytes, Kernel, Launch, Launches, Module, Shape, Unread, Way, Word};
use spirv::{AddressingModel, MemoryModel, Op, StorageClass};
use ur_spirv::{assemble, words_of};

// The ids that every module of `spirv` has. Its kernel takes `POINTER`, and then `COUNT`.
pub const SET: u32 = 1;
pub const INT: u32 = 2;
pub const TO_INT: u32 = 3;
pub const KERNEL: u32 = 4;
pub const POINTER: u32 = 5;
pub const COUNT: u32 = 6;
pub const ZERO: u32 = 7;
/// It and all after it are free.
pub const RESULT: u32 = 20;

/// With more declarations, and with the kernel's instructions.
pub fn spirv(set: &str, declarations: &[(Op, &[u32])], body: &[(u32, &[u32])]) -> Vec<u8> {
    let first = [
        (Op::ExtInstImport, [vec![SET], words_of(set)].concat()),
        (Op::MemoryModel, vec![AddressingModel::Physical64 as u32, MemoryModel::OpenCL as u32]),
        (Op::EntryPoint, [vec![6, KERNEL], words_of("kernel")].concat()),
        (Op::TypeInt, vec![INT, 32, 0]),
        (Op::TypePointer, vec![TO_INT, StorageClass::CrossWorkgroup as u32, INT]),
        (Op::Constant, vec![INT, ZERO, 0]),
    ];
    let start = [
        (Op::Function, vec![8, KERNEL, 0, 9]),
        (Op::FunctionParameter, vec![TO_INT, POINTER]),
        (Op::FunctionParameter, vec![INT, COUNT]),
        (Op::Label, vec![10]),
    ];
    let head = first.into_iter().chain(declarations.iter().map(|&(op, operands)| (op, operands.to_vec()))).chain(start);
    let body = body.iter().map(|&(code, operands)| (code, operands.to_vec()));
    let end = [Op::Return, Op::FunctionEnd].map(|op| (op as u32, Vec::new()));
    assemble(100, head.map(|(op, operands)| (op as u32, operands)).chain(body).chain(end))
}

/// Its kernel has `a` in `%rd1`, `b` in `%rd2`, `n` in `%r1` and its global id in `%r2`.
pub fn ptx(declarations: &str, body: &str) -> Vec<u8> {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64\n{declarations}\n\
         .visible .entry kernel(.param .u64 a, .param .u64 b, .param .u32 n)\n{{\n\
         .reg .pred %p<9>; .reg .b32 %r<20>; .reg .b64 %rd<20>; .reg .f32 %f<9>;\n\
         ld.param.u64 %rd1, [a]; ld.param.u64 %rd2, [b]; ld.param.u32 %r1, [n];\n\
         mad.lo.s32 %r2, %ctaid.x, %ntid.x, %tid.x;\n{body}\nret;\n}}\n"
    );
    text.into_bytes()
}

pub fn kernel(code: &[u8]) -> Result<Kernel, Unread> {
    Module::read(code)?.kernel("kernel")
}

/// So many work-items, in groups of 32.
pub fn line_of(items: u64) -> Shape {
    Shape { global: [items, 1, 1], local: Some([32, 1, 1]), has_offset: false }
}

/// Each pointer has an address of its own, and every other argument and constant is this number.
pub fn arguments(number: u64) -> impl Fn(Word) -> Option<u64> {
    move |word| match word {
        Word::Argument { index, size: 8, .. } => Some((1 + u64::from(index)) << 40),
        Word::Argument { .. } | Word::Constant { .. } => Some(number),
        _ => None,
    }
}

pub fn launch(kernel: &Kernel, items: u64, number: u64) -> Launch<'_> {
    Launches::of(kernel).launch(line_of(items), &arguments(number)).unwrap()
}

/// For each use, the index of its argument, its way, and its first and last byte.
pub fn uses(launch: &Launch) -> Vec<(u32, Way, i128, i128)> {
    let index = |word| if let Some(Word::Argument { index, .. }) = word { index } else { u32::MAX };
    launch.bounds.uses.iter().map(|used| (index(used.pointer), used.way, used.bytes.first, used.bytes.last)).collect()
}

/// The first id of a work-item that surely takes this byte in the launch's last use.
pub fn taker(launch: &Launch, byte: i128) -> Option<u64> {
    let found = launch.find(launch.bounds.uses.last()?, Some(Bytes::between(byte, byte)), &mut 10_000_000);
    found.witness().filter(|witness| witness.is_sure).map(|witness| witness.item[0])
}
