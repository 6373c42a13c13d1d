//! Races and reads of unwritten memory between copies, which need no kernel's code.

use super::built::*;
use crate::check::Rule::*;
use crate::check::Severity::*;
use serde_json::json;

#[test]
fn copies_race_exactly_when_a_naive_search_says_so() {
    let mut racy = 0;
    for seed in 0..400 {
        let (mut random, mut run) = (fastrand::Rng::with_seed(seed), Built::new());
        let (queue, memory) = (run.queue(false), run.allocate(256));
        run.copy(queue, [memory, PLAIN], 256, &[]);
        run.finish(queue);
        // Each copy's bytes, whether it writes them, its event, and a bit for each copy that is before it.
        let (mut copies, mut ended, mut has_race) = (Vec::<(std::ops::Range<u64>, bool, u64, u32)>::new(), 0, false);
        for at in 0..8 {
            let (start, size, writes) = (random.u64(..224), random.u64(1..32), random.bool());
            let after: Vec<_> = (0..at).filter(|_| random.u8(..4) == 0).collect();
            let before = after.iter().fold(ended, |all, &earlier: &usize| all | copies[earlier].3 | 1 << earlier);
            let beside = (0..at).filter(|earlier| before & 1 << earlier == 0).map(|earlier| &copies[earlier]);
            has_race |=
                beside.into_iter().any(|copy| (writes || copy.1) && copy.0.start < start + size && start < copy.0.end);
            let sides = [memory + start, PLAIN + 32 * at as u64];
            let events: Vec<_> = after.iter().map(|&earlier| copies[earlier].2).collect();
            let event = run.copy(queue, if writes { sides } else { [sides[1], sides[0]] }, size, &events);
            copies.push((start..start + size, writes, event, before));
            if random.u8(..6) == 0 {
                run.poll(event, true);
                ended = before | 1 << at;
            }
        }
        assert_eq!(run.findings(), Vec::from_iter(has_race.then_some((Race, Error))), "seed {seed}");
        racy += u32::from(has_race);
    }
    assert!((100..300).contains(&racy), "{racy}");
}

#[test]
fn another_threads_wait_orders_nothing_until_it_returns() {
    for is_waiting in [false, true] {
        let mut run = Built::new();
        let (queue, memory) = (run.queue(false), run.allocate(64));
        let upload = run.copy(queue, [memory, PLAIN], 64, &[]);
        let download = |run: &mut Built| run.copy(queue, [PLAIN + 64, memory], 64, &[]);
        is_waiting.then(|| download(&mut run));
        run.thread = 1;
        run.wait(&[upload]);
        run.thread = 0;
        if is_waiting {
            run.overlap()
        } else {
            _ = download(&mut run)
        }
        assert_eq!(run.findings(), Vec::from_iter(is_waiting.then_some((Race, Error))));
    }
}

#[test]
fn columns_side_by_side_do_not_race() {
    for (offset, expected) in [(16, vec![]), (15, vec![(Race, Error)])] {
        let mut run = Built::new();
        let (queue, memory) = (run.queue(false), run.allocate(256));
        for to in [memory, memory + offset] {
            let args = json!({"pDst": to, "dstPitch": 32, "pSrc": PLAIN, "srcPitch": 16, "width": 16, "height": 8});
            run.enqueue("urEnqueueUSMMemcpy2D", queue, &[], args);
        }
        assert_eq!(run.findings(), expected);
    }
}

#[test]
fn an_unknown_kernel_may_read_all_that_a_copy_writes() {
    for (size, expected) in [(64, vec![(Race, Warning)]), (32, vec![])] {
        let mut run = Built::new();
        let (queue, memory) = (run.queue(false), run.allocate(64));
        run.copy(queue, [memory, PLAIN], size, &[]);
        run.launch(queue, memory, &[]);
        let (findings, limits) = run.check();
        assert_eq!(limits.iter().any(|limit| limit.contains("not ruled out for 1 submission")), findings.is_empty());
        assert_eq!(findings, expected);
    }
}

#[test]
fn memory_that_may_have_been_written_unseen_is_not_called_unwritten() {
    let download = |before: fn(&mut Built, u64)| {
        let mut run = Built::new();
        let (queue, memory) = (run.queue(true), run.allocate(64));
        before(&mut run, queue);
        run.copy(queue, [PLAIN, memory], 64, &[]);
        run.findings()
    };
    assert_eq!(download(|_, _| {}), [(UninitializedRead, Warning)]);
    assert_eq!(download(|run, queue| _ = run.launch(queue, 0, &[])), []);
    assert_eq!(download(|run, _| run.process.bypass = Some("libmpi.so".into())), []);
    assert_eq!(download(|run, _| _ = run.call("urContextGetNativeHandle", json!({"hContext": CONTEXT}))), []);
}
