//! Measures each time from a recent event. HIP and CUDA give the milliseconds between two events as a 32-bit float,
//! and UR's adapters measure from their start. So after ten minutes their times come in steps of 62 µs.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const MAX_DEVICES: usize = 64;
/// Up to this distance, a float has steps of less than 8 ns.
const NEAR_MS: f32 = 100.0;
/// In an event's address: its owner has let go of it.
const ORPHAN: u64 = 1;

/// The functions of a driver.
pub trait Driver {
    fn elapsed_ms(&self, from: u64, to: u64) -> Option<f32>;
    fn destroy(&self, event: u64);
}

/// For each device, an *anchor*: one of the adapter's events, which is kept for as long as it is the latest.
pub struct Anchors {
    events: [AtomicU64; MAX_DEVICES],
    /// In the same order: the event that the adapter measures from, and the nanoseconds from that to the anchor.
    times: Mutex<Vec<(u64, u64)>>,
}

impl Anchors {
    pub const fn new() -> Self {
        Self { events: [const { AtomicU64::new(0) }; _], times: Mutex::new(Vec::new()) }
    }

    /// The nanoseconds from `base` to `event`, which has ended. A long step is as coarse as ever, but it moves all later
    /// times alike.
    pub fn measure(&self, driver: &impl Driver, base: u64, event: u64) -> Option<u64> {
        let mut times = self.times.lock().unwrap();
        let at = times.iter().position(|time| time.0 == base).unwrap_or(times.len());
        let anchor = self.events.get(at)?;
        let (from, from_ns) = times.get(at).map_or((base, 0), |time| (anchor.load(SeqCst) & !ORPHAN, time.1));
        let ms = driver.elapsed_ms(from, event)?;
        let ns = from_ns.saturating_add_signed((f64::from(ms) * 1e6).round() as i64);
        if at == times.len() {
            times.push((base, ns));
        } else if ms.abs() < NEAR_MS {
            return Some(ns);
        }
        times[at].1 = ns;
        Self::let_go(driver, anchor.swap(event, SeqCst));
        Some(ns)
    }

    /// To be asked before an event is destroyed. If it is kept, it is ours to destroy. It takes no lock.
    pub fn keeps(&self, event: u64) -> bool {
        let mut anchors = self.events.iter().take_while(|slot| slot.load(SeqCst) != 0);
        anchors.any(|slot| {
            slot.load(SeqCst) == event && slot.compare_exchange(event, event | ORPHAN, SeqCst, SeqCst).is_ok()
        })
    }

    pub fn clear(&self, driver: &impl Driver) {
        let mut times = self.times.lock().unwrap();
        self.events.iter().rev().for_each(|anchor| Self::let_go(driver, anchor.swap(0, SeqCst)));
        times.clear();
    }

    fn let_go(driver: &impl Driver, anchor: u64) {
        if anchor & ORPHAN != 0 {
            driver.destroy(anchor & !ORPHAN);
        }
    }
}

#[test]
fn lengths_are_as_exact_after_a_day_and_each_event_is_destroyed_once() {
    use std::{cell::RefCell, collections::HashSet};
    /// An event is twice its time in nanoseconds.
    struct Live(RefCell<HashSet<u64>>);
    impl Driver for Live {
        fn elapsed_ms(&self, from: u64, to: u64) -> Option<f32> {
            assert!(self.0.borrow().is_superset(&[from, to].into()));
            Some((to.wrapping_sub(from) as i64 as f64 / 2e6) as f32)
        }

        fn destroy(&self, event: u64) {
            assert!(self.0.borrow_mut().remove(&event));
        }
    }
    let (anchors, live, bases) = (Anchors::new(), Live(RefCell::new([2, 4].into())), [2, 4]);
    let mut now = 1000;
    for (round, idle_s) in (0..40_000).map(|round| (round, if round % 10_000 == 1 { 86_400 } else { 0 })) {
        now += idle_s * 1_000_000_000 + 30_001;
        let events = [2 * now, 2 * (now + 23_000)];
        live.0.borrow_mut().extend(events);
        let [start, end] = events.map(|event| anchors.measure(&live, bases[round % 2], event).unwrap());
        assert!((end - start).abs_diff(23_000) <= 8, "{} in round {round}", end - start);
        assert!(start.abs_diff(now) < now / 1_000_000 + 20);
        events.into_iter().filter(|&event| !anchors.keeps(event)).for_each(|event| live.destroy(event));
    }
    anchors.clear(&live);
    assert_eq!(live.0.into_inner(), bases.into());
}
