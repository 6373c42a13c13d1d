//! No instruction of SPIR-V's grammar that can reach memory is taken to be harmless.

use super::support::*;
use spirv::{Op, OpenclStd100Op};

/// They only declare something, compute with a pointer, or remark on it.
const HARMLESS: &str = "Nop Line NoLine LifetimeStart LifetimeStop LoopMerge SelectionMerge LoopControlINTEL \
    AssumeTrueKHR MemoryBarrier ControlBarrier ControlBarrierArriveINTEL ControlBarrierWaitINTEL GroupWaitEvents \
    UntypedPrefetchKHR SubgroupBlockPrefetchINTEL Subgroup2DBlockPrefetchINTEL \
    Return ReturnValue Unreachable Phi Variable UntypedVariableKHR FunctionParameter \
    CopyObject Bitcast ExpectKHR Select UConvert SConvert ConvertPtrToU ConvertUToPtr VectorShuffle VectorExtractDynamic \
    PtrCastToGeneric GenericCastToPtr GenericCastToPtrExplicit PtrCastToCrossWorkgroupALTERA CrossWorkgroupCastToPtrALTERA \
    AccessChain InBoundsAccessChain PtrAccessChain InBoundsPtrAccessChain \
    UntypedAccessChainKHR UntypedInBoundsAccessChainKHR UntypedPtrAccessChainKHR UntypedInBoundsPtrAccessChainKHR \
    SNegate IAdd ISub IMul UDiv SDiv UMod SRem ShiftLeftLogical ShiftRightLogical ShiftRightArithmetic \
    Not BitwiseAnd BitwiseOr BitwiseXor LogicalNot LogicalAnd LogicalOr LogicalEqual LogicalNotEqual Any All \
    IEqual INotEqual PtrEqual PtrNotEqual ULessThan ULessThanEqual UGreaterThan UGreaterThanEqual \
    SLessThan SLessThanEqual SGreaterThan SGreaterThanEqual \
    prefetch printf u_min u_max s_min s_max u_clamp s_clamp s_abs u_sub_sat u_mul_hi s_mul_hi u_mul24 s_mul24 u_mad24 s_mad24";

/// A kernel that cannot be read is unknown, which is safe.
fn seems_harmless(set: &str, code: u32, operands: &[u32]) -> bool {
    kernel(&spirv(set, &[], &[(code, operands)]))
        .is_ok_and(|kernel| !kernel.writes_elsewhere && !kernel.pointers().iter().any(|pointer| pointer.is_used()))
}

fn ignores_pointer(set: &str, code: u32, start: &[u32]) -> bool {
    seems_harmless(set, code, &[start, &[POINTER; 6]].concat())
}

#[test]
fn an_instruction_uses_its_pointer_or_lets_it_escape() {
    // Numbers that the grammar does not have yet are among them.
    let core = (0..8000)
        .filter(|&code| [&[][..], &[INT, RESULT]].iter().any(|start| ignores_pointer("OpenCL.std", code, start)));
    let extended =
        (0..300).filter(|&code| ignores_pointer("OpenCL.std", Op::ExtInst as u32, &[INT, RESULT, SET, code]));
    let names = core.map(|code| Op::from_u32(code).map_or(code.to_string(), |op| format!("{op:?}")));
    let names = names
        .chain(extended.map(|code| OpenclStd100Op::from_u32(code).map_or(code.to_string(), |op| format!("{op:?}"))));
    let (listed, unlisted): (Vec<_>, Vec<_>) =
        names.partition(|name| HARMLESS.split_whitespace().any(|listed| listed == name));
    assert!(unlisted.is_empty() && listed.contains(&"IAdd".into()), "{unlisted:?}");
}

#[test]
fn only_a_set_that_is_known_to_do_nothing_is_passed_over() {
    let sets = [("NonSemantic.Shader.DebugInfo.200", true), ("OpenCL.DebugInfo.100", true), ("Vendor.new", false)];
    for (set, is_harmless) in sets {
        assert_eq!(ignores_pointer(set, Op::ExtInst as u32, &[INT, RESULT, SET, 28]), is_harmless, "{set}");
    }
}

#[test]
fn memory_that_is_reached_with_no_pointer_is_not_taken_as_seen() {
    let is_harmless = |code| seems_harmless("OpenCL.std", code, &[INT, RESULT, ZERO, ZERO]);
    assert!(is_harmless(Op::FAdd as u32) && !is_harmless(7999));
    let images = [Op::ImageRead, Op::ImageWrite, Op::ImageSampleExplicitLod, Op::SubgroupImageBlockWriteINTEL];
    for op in
        images.into_iter().chain([Op::WritePipe, Op::FunctionPointerCallINTEL, Op::AsmCallINTEL, Op::FunctionCall])
    {
        assert!(!is_harmless(op as u32), "{op:?}");
    }
}
