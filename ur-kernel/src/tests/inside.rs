//! The faults inside one launch, and the correct code that looks like them.

use super::support::*;
use crate::{FaultKind, Launches, Search, Word};

const IN_GROUP: FaultKind = FaultKind::Race { is_in_one_group: true };
const TILE: &str = ".shared .b8 tile[128];";
/// They leave the address of the work-item's `int` of `a` in `%rd3`, and that of `tile` in `%rd4`.
const OWN: &str = "mad.wide.u32 %rd3, %r2, 4, %rd1; mad.wide.u32 %rd4, %tid.x, 4, tile;";

/// The kinds of fault of two groups, and whether all was judged. `memory` gives the `int`s of `a` and `b` by their index.
fn judge_with(body: &str, memory: impl Fn(u64) -> Option<u64>) -> (Vec<FaultKind>, bool) {
    let kernel = kernel(&ptx(TILE, &format!("{OWN} {body}"))).unwrap();
    let launch = Launches::of(&kernel).launch(line_of(64), &arguments(5)).unwrap();
    let inputs = |word| match word {
        Word::Memory { address, size: 4 } => memory(address % (1 << 40) / 4),
        _ => arguments(5)(word),
    };
    let found = Search::new(&launch, &inputs, &mut 10_000_000).inspect(&[]);
    (found.faults.iter().map(|fault| fault.kind).collect(), !found.is_sampled && found.loose_bounds.is_none())
}

fn judge(body: &str) -> (Vec<FaultKind>, bool) {
    judge_with(body, |_| None)
}

#[test]
fn writes_to_one_place_race_only_if_they_differ() {
    assert_eq!(judge("st.u32 [%rd2], %r1;"), (vec![], true));
    assert_eq!(judge("st.u32 [%rd2], %r2;"), (vec![IN_GROUP], true));
    assert_eq!(judge("ld.u32 %r3, [%rd3]; st.u32 [%rd2], %r3;").0, [FaultKind::Overwrite]);
}

#[test]
fn all_may_write_one_value_and_read_it_back() {
    let store = "st.shared.u32 [tile], %r1;";
    let load = "ld.shared.u32 %r3, [tile]; st.u32 [%rd3], %r3;";
    assert_eq!(judge(&format!("{store} {load}")), (vec![], true));
    assert_eq!(judge(&format!("setp.eq.u32 %p1, %tid.x, 0; @%p1 {store} {load}")).0, [IN_GROUP]);
    let add = "ld.u32 %r4, [%rd3]; ld.shared.u32 %r3, [tile]; add.s32 %r3, %r3, %r4; st.shared.u32 [tile], %r3;";
    assert_eq!(judge(&format!("{store} {add}")).0, [IN_GROUP]);
}

#[test]
fn an_atomic_races_with_a_plain_access_and_with_no_other_atomic() {
    let add = "atom.add.u32 %r4, [%rd2], 1;";
    assert_eq!(judge(add), (vec![], true));
    assert_eq!(judge(&format!("ld.u32 %r3, [%rd2]; {add}")).0, [IN_GROUP]);
}

#[test]
fn a_barrier_orders_one_group_alone() {
    let body =
        |to| format!("setp.eq.u32 %p1, %r2, 0; @%p1 st.u32 [%rd2], 1; bar.sync 0; {to} @%p2 ld.u32 %r3, [%rd2];");
    assert_eq!(judge(&body("setp.eq.u32 %p2, %r2, 31;")), (vec![], true));
    assert_eq!(judge(&body("setp.eq.u32 %p2, %r2, 32;")).0, [FaultKind::Race { is_in_one_group: false }]);
}

#[test]
fn a_barrier_may_depend_on_the_group_and_not_on_the_work_item() {
    let body = |id| format!("setp.eq.u32 %p1, {id}, 0; @%p1 bar.sync 0;");
    assert_eq!(judge(&body("%ctaid.x")), (vec![], true));
    assert_eq!(judge(&body("%tid.x")).0, [FaultKind::Barrier { is_of_sub_group: false, has_ended: true }]);
}

#[test]
fn local_memory_has_two_ends_and_no_first_value() {
    assert_eq!(judge("st.shared.u32 [%rd4], 0;"), (vec![], true));
    assert_eq!(judge("st.shared.u32 [%rd4+4], 0;").0, [FaultKind::OutOfBounds]);
    assert_eq!(judge("st.shared.u32 [%rd4+-4], 0;").0, [FaultKind::OutOfBounds]);
    assert_eq!(judge("ld.shared.u32 %r3, [%rd4];").0, [FaultKind::Unwritten]);
}

#[test]
fn an_index_may_be_a_product_of_24_bits() {
    let body = |step| {
        format!("mad24.lo.u32 %r3, %ctaid.x, {step}, %tid.x; mad.wide.u32 %rd5, %r3, 4, %rd2; st.u32 [%rd5], %r2;")
    };
    assert_eq!(judge(&body(32)), (vec![], true));
    assert_eq!(judge(&body(31)).0, [FaultKind::Race { is_in_one_group: false }]);
}

#[test]
fn the_first_values_of_memory_show_a_race_in_a_scatter_or_behind_a_guard() {
    let scatter = "ld.u32 %r3, [%rd3]; mad.wide.u32 %rd5, %r3, 4, %rd2; st.u32 [%rd5], %r2;";
    assert_eq!(judge(scatter), (vec![], false));
    assert_eq!(judge_with(scatter, Some).0, []);
    assert_eq!(judge_with(scatter, |index| Some(index / 2)).0, [IN_GROUP]);
    let raise = "ld.u32 %r3, [%rd2]; setp.lt.u32 %p1, %r3, %r2; @%p1 atom.max.u32 %r4, [%rd2], %r2;";
    assert_eq!(judge_with(raise, |_| Some(0)).0, [IN_GROUP]);
    assert_eq!(judge_with(raise, |_| Some(64)).0, []);
}

#[test]
fn a_first_value_is_not_believed_after_a_write_that_is_ordered_before_its_load() {
    let scatter = "mad.wide.u32 %rd5, %r3, 4, %rd2; st.u32 [%rd5], %r2;";
    let by_itself = format!("st.u32 [%rd3], %r2; ld.u32 %r3, [%rd3]; {scatter}");
    assert_eq!(judge_with(&by_itself, |_| Some(0)), (vec![], false));
    let by_another =
        "setp.eq.u32 %p1, %tid.x, 31; mad.wide.u32 %rd6, %ctaid.x, 4, %rd1; @%p1 st.u32 [%rd6], %r2; bar.sync 0;";
    let by_another = format!("{by_another} @%p1 ret; ld.u32 %r3, [%rd6]; add.s32 %r3, %r3, %tid.x; {scatter}");
    assert_eq!(judge_with(&by_another, |_| Some(0)), (vec![], false));
}

#[test]
fn an_atomic_orders_only_what_waits_for_its_result() {
    let body = |between| {
        format!(
            "setp.eq.u32 %p1, %r2, 0; @%p1 st.u32 [%rd2], 7; atom.add.u32 %r4, [%rd1], 1; {between} ld.u32 %r3, [%rd2];"
        )
    };
    assert_eq!(judge(&body("")).0, [IN_GROUP]);
    assert_eq!(judge(&body("setp.ne.u32 %p2, %r4, 63; @%p2 ret;")), (vec![], true));
    let spin = "again: ld.acquire.gpu.u32 %r5, [%rd1]; setp.lt.u32 %p2, %r5, 64; @%p2 bra again;";
    assert_eq!(judge(&body(spin)), (vec![], true));
    let by_one = format!("bar.sync 0; setp.ne.u32 %p3, %tid.x, 0; @%p3 bra done; {spin} done: bar.sync 0;");
    assert_eq!(judge(&body(&by_one)), (vec![], true));
}

#[test]
fn a_small_launch_is_run_whole_where_its_bounds_are_loose() {
    let body = |last| {
        format!(
            "mov.u32 %r3, 0; mov.u32 %r4, 1; again: st.volatile.shared.u32 [%rd4], 0; \
             mad.lo.u32 %r4, %r4, 5, 3; add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 50; @%p1 bra again; \
             and.b32 %r4, %r4, 1; xor.b32 %r4, %r4, {last}; mad.wide.u32 %rd5, %r4, 4, %rd4; ld.volatile.shared.u32 %r5, [%rd5];"
        )
    };
    assert_eq!(judge(&body(1)), (vec![], true));
    assert_eq!(judge(&body(0)).0, [FaultKind::OutOfBounds]);
}

#[test]
fn groups_that_each_take_a_chunk_are_proved_apart_at_any_size() {
    let judge_large = |end: &str, step| {
        let body = format!(
            "mul.wide.u32 %rd5, %ctaid.x, 100003; cvt.u64.u32 %rd7, %tid.x; add.u64 %rd7, %rd7, %rd5; {end} \
             again: setp.ge.u64 %p1, %rd7, %rd6; @%p1 ret; mad.lo.u64 %rd8, %rd7, 4, %rd1; ld.u32 %r3, [%rd8]; \
             st.u32 [%rd8], %r2; add.u64 %rd7, %rd7, {step}; bra again;"
        );
        let kernel = kernel(&ptx("", &body)).unwrap();
        let launch = Launches::of(&kernel).launch(line_of(32_000), &arguments(5)).unwrap();
        let found = Search::new(&launch, &arguments(5), &mut 3_000_000).inspect(&[]);
        found.faults.is_empty() && !found.is_sampled
    };
    let rest = "add.u64 %rd6, %rd5, 100003; setp.eq.u32 %p2, %ctaid.x, 999; selp.u64 %rd6, 100003999, %rd6, %p2;";
    assert!(judge_large("add.u64 %rd6, %rd5, 100003;", 32) && judge_large(rest, 32));
    assert!(!judge_large("add.u64 %rd6, %rd5, 100004;", 32) && !judge_large(rest, 31));
    assert!(!judge_large(&rest.replace("999; selp", "998; selp"), 32));
}

#[test]
fn a_read_of_blank_local_memory_by_all_is_no_race() {
    let (first, own) = ("ld.shared.u32 %r3, [tile];", "st.shared.u32 [%rd4], %r2;");
    assert_eq!(judge(&format!("{first} {own}")).0, [FaultKind::Unwritten]);
    assert!(judge(&format!("{own} {first}")).0.contains(&IN_GROUP));
    assert!(judge(&format!("{first} st.shared.u32 [tile], %r3;")).0.contains(&IN_GROUP));
    assert!(judge(&format!("{own} bar.sync 0; {first} {own}")).0.contains(&IN_GROUP));
}
