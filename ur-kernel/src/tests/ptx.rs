//! PTX's calls, tables, copies and lines.

use super::support::*;
use crate::{Unread, Way};

/// It leaves the offset of the work-item's `int` in `%rd3`.
const OFFSET: &str = "mul.wide.u32 %rd3, %r2, 4;";

fn bounds(declarations: &str, body: &str) -> Vec<(u32, Way, i128, i128)> {
    uses(&launch(&kernel(&ptx(declarations, &format!("{OFFSET} {body}"))).unwrap(), 64, 5))
}

#[test]
fn a_call_gets_its_parameters_and_gives_its_result() {
    let function = ".func (.param .b64 out) next(.param .b64 p) { .reg .b64 %rd<3>; \
        ld.param.b64 %rd1, [p]; ld.u8 %rd2, [%rd1]; add.s64 %rd2, %rd1, 100; st.param.b64 [out], %rd2; ret; }";
    let body = "add.s64 %rd4, %rd2, %rd3; { .param .b64 x; st.param.b64 [x], %rd4; .param .b64 y; \
        call.uni (y), next, (x); ld.param.b64 %rd5, [y]; } st.u32 [%rd5+-4], 0;";
    assert_eq!(bounds(function, body), [(1, Way::Read, 0, 252), (1, Way::Write, 96, 351)]);
}

#[test]
fn a_pointer_is_followed_through_a_table() {
    let body = ".local .b64 table[2]; st.local.u64 [table], %rd1; st.local.u64 [table+8], %rd2; \
        and.b32 %r3, %r2, 1; mad.wide.u32 %rd4, %r3, 8, table; ld.local.u64 %rd5, [%rd4]; \
        add.s64 %rd6, %rd5, %rd3; st.global.u32 [%rd6], 0;";
    let kernel = kernel(&ptx("", &format!("{OFFSET} {body}"))).unwrap();
    let launch = launch(&kernel, 64, 5);
    assert_eq!(uses(&launch), [(0, Way::Write, 0, 255), (1, Way::Write, 0, 255)]);
    assert_eq!([8, 12].map(|byte| taker(&launch, byte)), [None, Some(3)]);
}

#[test]
fn a_pointer_is_followed_through_the_memory_of_a_group() {
    let body = "setp.ne.u32 %p1, %tid.x, 0; @!%p1 st.shared.u64 [shadow], %rd2; bar.sync 0; \
        ld.shared.u64 %rd4, [shadow]; add.s64 %rd5, %rd4, %rd3; st.u32 [%rd5], 0;";
    let read = |body: &str| kernel(&ptx(".shared .u64 shadow;", &format!("{OFFSET} {body}"))).unwrap();
    let (by_first, by_another) = (read(body), read(&body.replace("%tid.x, 0", "%r2, 7")));
    assert_eq!(taker(&launch(&by_first, 64, 5), 200), Some(50));
    assert!(launch(&by_another, 64, 5).bounds.writes_elsewhere);
}

#[test]
fn an_asynchronous_copy_reads_its_source() {
    let body = "add.s64 %rd4, %rd1, %rd3; cp.async.ca.shared.global [tile], [%rd4], 16, 8; cp.async.wait_all;";
    assert_eq!(bounds(".shared .b8 tile[64];", body), [(0, Way::Read, 0, 259)]);
}

#[test]
fn a_matrix_takes_its_rows() {
    let body = "wmma.load.a.sync.aligned.row.m8n32k16.global.f16 {%r3, %r4}, [%rd1], 64;";
    assert_eq!(bounds("", body), [(0, Way::Read, 0, 7 * 128 + 31)]);
}

#[test]
fn a_statement_that_is_not_known_may_reach_any_memory() {
    let statements = [
        ("fma.rn.f32 %f1, %f2, %f3, 0f3F800000;", None),
        ("shfl.sync.up.b32 %r3|%p1, %r2, 1, 0, -1;", None),
        ("call.uni other, ();", Some("other")),
        ("suld.b.1d.b32.trap {%r3}, [%rd5, {%r2}];", Some("suld.b.1d.b32.trap")),
        (
            "cp.async.bulk.tensor.1d.global.shared::cta [%rd1, {%r2}], [%r3];",
            Some("cp.async.bulk.tensor.1d.global.shared::cta"),
        ),
    ];
    for (statement, name) in statements {
        let kernel = kernel(&ptx("", statement)).unwrap();
        let bounds = launch(&kernel, 64, 5).bounds;
        assert_eq!((bounds.unknown.as_deref(), bounds.writes_elsewhere), (name, name.is_some()));
    }
}

#[test]
fn an_access_is_at_the_innermost_line_of_the_programs_own_code() {
    let files = ".file 1 \"main.cpp\"\n.file 2 \"/opt/include/sycl/accessor.hpp\"";
    let body = ".loc 1 14 3\n.loc 2 900 1, function_name $name, inlined_at 1 14 3\n.loc 2 70 1, function_name $name+8, inlined_at 2 900 1\nst.u8 [%rd1], 0;";
    let kernel = kernel(&ptx(files, body)).unwrap();
    let launch = launch(&kernel, 64, 5);
    let line = launch.find(&launch.bounds.uses[0], None, &mut 1000).witness().unwrap().line.unwrap();
    assert_eq!((&*line.file, line.line), ("main.cpp", 14));
}

#[test]
fn code_past_a_limit_is_refused() {
    let nest = |depth| {
        let ends =
            (0..depth).rev().map(|level| format!("ld.u32 %r4, [%rd1]; setp.eq.u32 %p1, %r4, 0; @%p1 bra L{level}; "));
        kernel(&ptx(
            "",
            &(0..depth).map(|level| format!("L{level}: add.s32 %r3, %r3, 1; ")).chain(ends).collect::<String>(),
        ))
        .err()
    };
    assert_eq!([3, 40, 200].map(nest), [None, Some(Unread::TooLong), Some(Unread::TooDeep)]);
    assert_eq!(kernel(&vec![0; crate::unread::LARGEST_MODULE + 1]).err(), Some(Unread::TooLarge));
}
