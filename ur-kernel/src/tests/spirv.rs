//! The parts of SPIR-V that the CPU device cannot run, or that its compiler does not write, and damaged modules.

use super::support::*;
use crate::{Launches, Unread, Way};
use spirv::{BuiltIn, Decoration, ExecutionMode, Op, StorageClass};
use ur_spirv::words_of;

const LONG: u32 = 30;
const ID: u32 = 31;
const GLOBAL: u32 = StorageClass::CrossWorkgroup as u32;

/// The kernel has its global id in [`ID`].
fn module(declarations: &[(Op, &[u32])], body: &[(Op, &[u32])]) -> Vec<u8> {
    let own: [(Op, &[u32]); 4] = [
        (Op::Decorate, &[33, Decoration::BuiltIn as u32, BuiltIn::GlobalInvocationId as u32]),
        (Op::TypeInt, &[LONG, 64, 0]),
        (Op::TypePointer, &[32, StorageClass::Input as u32, LONG]),
        (Op::Variable, &[32, 33, StorageClass::Input as u32]),
    ];
    let body = [&[(Op::Load, &[LONG, ID, 33][..])], body].concat();
    spirv(
        "OpenCL.std",
        &[&own, declarations].concat(),
        &Vec::from_iter(body.into_iter().map(|(op, operands)| (op as u32, operands))),
    )
}

fn bounds(code: &[u8]) -> Vec<(u32, Way, i128, i128)> {
    uses(&launch(&kernel(code).unwrap(), 64, 5))
}

fn with_untyped_pointers() -> Vec<u8> {
    let types: [(Op, &[u32]); 3] = [
        (Op::TypeUntypedPointerKHR, &[40, GLOBAL]),
        (Op::TypeUntypedPointerKHR, &[41, StorageClass::Function as u32]),
        (Op::TypeStruct, &[42, INT, LONG]),
    ];
    let body: [(Op, &[u32]); 5] = [
        (Op::UntypedVariableKHR, &[41, 50, StorageClass::Function as u32, 40]),
        (Op::Store, &[50, POINTER]),
        (Op::Load, &[40, 51, 50]),
        (Op::UntypedInBoundsPtrAccessChainKHR, &[40, 52, 42, 51, ID, ZERO]),
        (Op::Store, &[52, COUNT]),
    ];
    module(&types, &body)
}

#[test]
fn untyped_pointers_are_followed() {
    let kernel = kernel(&with_untyped_pointers()).unwrap();
    let launch = launch(&kernel, 64, 5);
    assert_eq!(uses(&launch), [(0, Way::Write, 0, 63 * 16 + 3)]);
    assert_eq!([35, 36].map(|byte| taker(&launch, byte)), [Some(2), None]);
}

#[test]
fn a_specialization_constant_has_the_value_of_its_launch() {
    let constant: [(Op, &[u32]); 2] =
        [(Op::Decorate, &[40, Decoration::SpecId as u32, 9]), (Op::SpecConstant, &[INT, 40, 1])];
    let code = module(&constant, &[(Op::PtrAccessChain, &[TO_INT, 50, POINTER, 40]), (Op::Load, &[INT, 51, 50])]);
    assert_eq!(bounds(&code), [(0, Way::Read, 20, 23)]);
}

#[test]
fn a_block_is_as_wide_as_the_sub_group_that_a_kernel_requires_or_as_any() {
    let block: [(Op, &[u32]); 1] = [(Op::SubgroupBlockReadINTEL, &[40, 50, POINTER])];
    let (vector, required) = ((Op::TypeVector, &[40, INT, 2][..]), [KERNEL, ExecutionMode::SubgroupSize as u32, 8]);
    assert_eq!(bounds(&module(&[vector, (Op::ExecutionMode, &required)], &block)), [(0, Way::Read, 0, 63)]);
    let kernel = kernel(&module(&[vector], &block)).unwrap();
    let launch = launch(&kernel, 64, 5);
    assert_eq!(uses(&launch), [(0, Way::Read, 0, 255)]);
    assert_eq!([4, 200].map(|byte| taker(&launch, byte)), [Some(1), None]);
}

#[test]
fn a_matrix_takes_its_rows() {
    let types: [(Op, &[u32]); 3] = [
        (Op::Constant, &[INT, 40, 2]),
        (Op::Constant, &[INT, 41, 3]),
        (Op::TypeCooperativeMatrixKHR, &[42, INT, 41, 40, 41, ZERO]),
    ];
    let body: [(Op, &[u32]); 2] = [
        (Op::CooperativeMatrixLoadKHR, &[42, 50, POINTER, ZERO, COUNT]),
        (Op::CooperativeMatrixStoreKHR, &[POINTER, 50, ZERO, 41]),
    ];
    assert_eq!(bounds(&module(&types, &body)), [(0, Way::Read, 0, 31), (0, Way::Write, 0, 23)]);
}

#[test]
fn esimd_takes_its_addresses_as_integers() {
    let call = |name: &str| {
        let linked = [&[40, Decoration::LinkageAttributes as u32][..], &words_of(name), &[1]].concat();
        let body: [(Op, &[u32]); 3] = [
            (Op::ConvertPtrToU, &[LONG, 50, POINTER]),
            (Op::IAdd, &[LONG, 51, 50, ID]),
            (Op::FunctionCall, &[41, 52, 40, 51]),
        ];
        kernel(&module(&[(Op::Decorate, &linked), (Op::TypeVector, &[41, INT, 8])], &body)).unwrap()
    };
    assert_eq!(uses(&launch(&call("llvm.genx.svm.block.ld.unaligned.v8i32.i64"), 64, 5)), [(0, Way::Read, 0, 63 + 31)]);
    let other = call("llvm.genx.new");
    assert_eq!(launch(&other, 64, 5).bounds.unknown.as_deref(), Some("llvm.genx.new"));
    assert!(other.pointers()[0].escapes);
}

#[test]
fn a_function_that_calls_itself_for_ever_is_refused() {
    let code = module(&[], &[(Op::FunctionCall, &[8, 50, KERNEL, POINTER, COUNT])]);
    assert_eq!(kernel(&code).err(), Some(Unread::TooDeep));
}

#[test]
fn damaged_code_gives_an_answer_or_is_refused() {
    let loops = ptx(
        ".shared .b32 tile[8];",
        "L: mul.wide.s32 %rd3, %r2, 4; add.s64 %rd4, %rd1, %rd3; st.global.u32 [%rd4+8], %r1; add.s32 %r2, %r2, 64; st.shared.u32 [tile], %r2; setp.lt.s32 %p1, %r2, %r1; @%p1 bra L;",
    );
    let (mut random, mut followed) = (fastrand::Rng::with_seed(25), 0);
    for (whole, letters) in
        [(with_untyped_pointers(), &[0, 1, 2, 3, 5, 30, 31, 40, 50, 52, 255][..]), (loops, b"0129%.,;:[]{}()@!-srbdL ")]
    {
        for _ in 0..3000 {
            let mut code = whole.clone();
            (0..random.usize(1..4))
                .for_each(|_| code[random.usize(..whole.len())] = letters[random.usize(..letters.len())]);
            let Ok(kernel) = kernel(&code) else { continue };
            let launch = Launches::of(&kernel).launch(line_of(64), &arguments(1000));
            followed += usize::from(launch.is_ok_and(|launch| taker(&launch, 8).is_some()));
        }
    }
    assert!((100..5000).contains(&followed), "{followed}");
}
