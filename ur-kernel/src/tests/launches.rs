//! Bounds are tight for the usual shapes of kernel, and launches share their runs.

use super::support::*;
use crate::{Launches, Way, Word};
use std::sync::Arc;

/// It stores to `a[%r3]`.
const STORE: &str = "mul.wide.s32 %rd3, %r3, 4; add.s64 %rd4, %rd1, %rd3; st.global.u32 [%rd4], 0;";

#[test]
fn a_loop_is_bounded_by_its_test_however_long_it_is() {
    let by_grid =
        format!("mov.u32 %r3, %r2; L: setp.ge.s32 %p1, %r3, %r1; @%p1 ret; {STORE} add.s32 %r3, %r3, 64; bra L;");
    let to_its_end = format!("mov.u32 %r3, 0; L: {STORE} add.s32 %r3, %r3, 1; setp.ne.s32 %p1, %r3, %r1; @%p1 bra L;");
    let down = format!("mov.u32 %r3, %r1; L: sub.s32 %r3, %r3, 1; {STORE} setp.gt.s32 %p1, %r3, 0; @%p1 bra L;");
    for (body, item) in [(by_grid, 999 % 64), (to_its_end, 0), (down, 0)] {
        let kernel = kernel(&ptx("", &body)).unwrap();
        for count in [1000, 900_000_000] {
            let launch = launch(&kernel, 64, count);
            assert_eq!(uses(&launch), [(0, Way::Write, 0, 4 * i128::from(count) - 1)], "{body}");
            assert!(launch.bounds.steps < 5000 && !launch.bounds.depends_on_data());
        }
        assert_eq!(taker(&launch(&kernel, 64, 1000), 3999), Some(item));
    }
}

#[test]
fn an_index_from_a_quotient_and_a_remainder_has_rows() {
    let body = format!(
        "div.u32 %r4, %r2, %r1; rem.u32 %r5, %r2, %r1; mad.lo.s32 %r3, %r4, 20, %r5; add.s32 %r3, %r3, 2; {STORE}"
    );
    let kernel = kernel(&ptx("", &body)).unwrap();
    let launch = launch(&kernel, 160, 16);
    assert_eq!(uses(&launch), [(0, Way::Write, 8, 4 * (9 * 20 + 18) - 1)]);
    assert_eq!([17, 18, 21, 22].map(|index| launch.bounds.uses[0].bytes.holds(4 * index)), [true, false, false, true]);
    assert_eq!(taker(&launch, 4 * 63), Some(3 * 16 + 1));
}

#[test]
fn launches_share_a_run_unless_an_address_depends_on_what_differs() {
    let shares = |body: &str| {
        let kernel = kernel(&ptx("", &format!("mov.u32 %r3, %r2; {body} {STORE}"))).unwrap();
        let mut launches = Launches::of(&kernel);
        let moved = |word| arguments(6)(word).map(|number| if number > 6 { number + 4096 } else { number });
        let first = launches.launch(line_of(64), &arguments(5)).unwrap();
        Arc::ptr_eq(&first.bounds, &launches.launch(line_of(64), &moved).unwrap().bounds)
    };
    assert!(shares("cvt.rn.f32.s32 %f1, %r1; st.global.f32 [%rd2], %f1; st.global.u32 [%rd2+4], %r1;"));
    assert!(!shares("add.s32 %r3, %r3, %r1;") && !shares("setp.lt.u64 %p1, %rd1, %rd2; @%p1 ret;"));
}

#[test]
fn memory_is_believed_unless_the_launch_may_write_it() {
    let with_memory = |more: &str| {
        let kernel = kernel(&ptx("", &format!("ld.global.u32 %r3, [%rd2]; {STORE} {more}"))).unwrap();
        let inputs = |word| if matches!(word, Word::Memory { .. }) { Some(7) } else { arguments(5)(word) };
        let launch = Launches::of(&kernel).launch_with_memory(line_of(64), &inputs).unwrap();
        (!launch.bounds.depends_on_data()).then(|| uses(&launch)[0])
    };
    assert_eq!(with_memory("st.global.u32 [%rd2+4], 0;"), Some((0, Way::Write, 28, 31)));
    assert_eq!(with_memory("st.global.u8 [%rd2+3], 0;"), None);
    let greatest = "ld.global.u32 %r1, [%rd2+8]; setp.gt.u32 %p1, %r1, 9; @%p1 ret; st.global.u32 [%rd2+8], 9;";
    assert_eq!(with_memory(greatest), Some((0, Way::Write, 28, 31)));
}
