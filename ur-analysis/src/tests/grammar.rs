//! No instruction of SPIR-V's grammar that can reach memory is taken to be harmless.

use crate::code::read;
use spirv::{AddressingModel, CLOp, MemoryModel, Op, StorageClass};
use ur_trace::format::touches::{Touches, Way};

const SET: u32 = 1;
const INT: u32 = 2;
const TO_INT: u32 = 3;
const KERNEL: u32 = 4;
const POINTER: u32 = 5;
const RESULT: u32 = 6;
const ZERO: u32 = 7;

/// They only declare something, compute with a pointer, or remark on it.
const HARMLESS: &str = "Nop Line NoLine LifetimeStart LifetimeStop LoopMerge SelectionMerge LoopControlINTEL \
    CopyObject Bitcast ExpectKHR Select CompositeInsert UConvert SConvert ConvertPtrToU ConvertUToPtr \
    PtrCastToGeneric GenericCastToPtr GenericCastToPtrExplicit PtrCastToCrossWorkgroupINTEL CrossWorkgroupCastToPtrINTEL \
    AccessChain InBoundsAccessChain PtrAccessChain InBoundsPtrAccessChain Variable FunctionParameter TypeBool \
    SNegate IAdd ISub IMul UDiv SDiv UMod SRem ShiftLeftLogical ShiftRightLogical ShiftRightArithmetic \
    Not BitwiseAnd BitwiseOr BitwiseXor LogicalNot LogicalAnd LogicalOr LogicalEqual LogicalNotEqual \
    IEqual INotEqual PtrEqual PtrNotEqual ULessThan ULessThanEqual UGreaterThan UGreaterThanEqual \
    SLessThan SLessThanEqual SGreaterThan SGreaterThanEqual \
    prefetch printf u_min u_max s_min s_max u_mul_hi";

fn text(text: &str) -> Vec<u32> {
    let padded = [text.as_bytes(), &[0; 4]].concat();
    padded.chunks_exact(4).map(|word| u32::from_le_bytes(word.try_into().unwrap())).collect()
}

/// What a kernel touches that has one pointer and this one instruction. `None` if it is unknown, which is safe.
fn touches(set: &str, code: u32, operands: &[u32]) -> Option<Touches> {
    let instructions = [
        (Op::ExtInstImport as u32, [vec![SET], text(set)].concat()),
        (Op::MemoryModel as u32, vec![AddressingModel::Physical64 as u32, MemoryModel::OpenCL as u32]),
        (Op::EntryPoint as u32, [vec![6, KERNEL], text("kernel")].concat()),
        (Op::TypeInt as u32, vec![INT, 32, 0]),
        (Op::TypePointer as u32, vec![TO_INT, StorageClass::CrossWorkgroup as u32, INT]),
        (Op::Constant as u32, vec![INT, ZERO, 0]),
        (Op::Function as u32, vec![20, KERNEL, 0, 21]),
        (Op::FunctionParameter as u32, vec![TO_INT, POINTER]),
        (Op::Label as u32, vec![22]),
        (code, operands.to_vec()),
        (Op::Return as u32, vec![]),
        (Op::FunctionEnd as u32, vec![]),
    ];
    let body = instructions
        .into_iter()
        .flat_map(|(code, words)| [vec![(words.len() as u32 + 1) << 16 | code], words].concat());
    let words = [spirv::MAGIC_NUMBER, 0x1_0400, 0, 32, 0].into_iter().chain(body);
    read(&words.flat_map(u32::to_le_bytes).collect::<Vec<_>>(), &["kernel"]).pop().unwrap()
}

fn seems_harmless(set: &str, code: u32, start: &[u32]) -> bool {
    touches(set, code, &[start, &[POINTER; 5]].concat())
        .filter(|touches| !touches.writes_elsewhere)
        .is_some_and(|touches| touches.uses.is_empty() && !touches.pointers.iter().any(|pointer| pointer.escapes))
}

#[test]
fn an_instruction_uses_its_pointer_or_lets_it_escape() {
    let store = touches("OpenCL.std", Op::Store as u32, &[POINTER, ZERO]).unwrap();
    assert!(store.has_every_read.unwrap() && store.uses.iter().map(|used| used.way).eq([Way::Write]));

    // Numbers that the grammar does not have yet are among them.
    let core = (0..8000)
        .filter(|&code| [&[][..], &[INT, RESULT]].iter().any(|start| seems_harmless("OpenCL.std", code, start)));
    let extended = (0..300).filter(|&code| seems_harmless("OpenCL.std", Op::ExtInst as u32, &[INT, RESULT, SET, code]));
    let names = core.map(|code| Op::from_u32(code).map_or(code.to_string(), |op| format!("{op:?}")));
    let names = names.chain(extended.map(|code| CLOp::from_u32(code).map_or(code.to_string(), |op| format!("{op:?}"))));
    let unlisted: Vec<_> = names.filter(|name| !HARMLESS.split_whitespace().any(|listed| listed == name)).collect();
    assert_eq!(unlisted, [""; 0]);
}

#[test]
fn only_a_set_that_is_known_to_do_nothing_is_passed_over() {
    for (set, is_harmless) in
        [("NonSemantic.Shader.DebugInfo.200", true), ("OpenCL.DebugInfo.100", true), ("Vendor.new", false)]
    {
        assert_eq!(seems_harmless(set, Op::ExtInst as u32, &[INT, RESULT, SET, 28]), is_harmless, "{set}");
    }
}

#[test]
fn memory_that_is_reached_with_no_pointer_is_not_taken_as_seen() {
    let has_every_read =
        |op: Op| touches("OpenCL.std", op as u32, &[INT, RESULT, ZERO, ZERO]).unwrap().has_every_read.unwrap();
    assert!(has_every_read(Op::FAdd));
    let images = [Op::ImageRead, Op::ImageWrite, Op::ImageSampleExplicitLod, Op::SubgroupImageBlockWriteINTEL];
    for op in images.into_iter().chain([Op::WritePipe, Op::FunctionPointerCallINTEL, Op::AsmCallINTEL]) {
        assert!(!has_every_read(op), "{op:?}");
    }
}
