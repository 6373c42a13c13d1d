//! Why a launch that does not give its captured results may still be no fault of the device.

use crate::gap::Gap;
use crate::protocol::Job;
use crate::runner::{Reference, Runner, needs_addresses};
use std::cell::OnceCell;
use ur_trace::capture::Captured;
use ur_trace::{Event, Timeline};

/// They return a number that a kernel takes like any other, and that stands for memory.
const MAKERS_OF_IMAGE_HANDLES: [&str; 2] =
    ["urBindlessImagesSampledImageCreateExp", "urBindlessImagesUnsampledImageCreateExp"];

pub struct Doubts<'a> {
    /// Of the captured process.
    timeline: Timeline<'a>,
    /// When it first made a bindless image. That is read only once a launch differs.
    first_image_ns: OnceCell<Option<u64>>,
}

/// Whether the order of its work-items may explain a difference that is the same in every run here.
pub fn may_be_order(runner: &Runner, launch: &Captured, gap: &Gap) -> bool {
    let (uses, ready) = (&runner.uses, runner.chosen.as_ref().map(|remote| &remote.ready));
    // A kernel that follows pointers in memory counts as one that may be unstable, whether or not it has atomics.
    let has_atomics = uses.knows(&launch.launch) && !needs_addresses(launch);
    let captured_on = (&launch.launch.device, &launch.launch.backend, &runner.capture.process.runtime.release);
    let is_at_home = ready.is_some_and(|ready| (&ready.device, &ready.backend, &ready.release) == captured_on);
    uses.may_be_unstable(&launch.launch) && (gap.is_reordered || (has_atomics && (gap.lacks_values || is_at_home)))
}

impl<'a> Doubts<'a> {
    pub fn new(timeline: Timeline<'a>) -> Self {
        Self { timeline, first_image_ns: OnceCell::new() }
    }

    fn first_image_ns(&self) -> Option<u64> {
        *self.first_image_ns.get_or_init(|| {
            let stop_at_first = |event: Event| match event {
                Event::Call(call) if !call.failed() && MAKERS_OF_IMAGE_HANDLES.contains(&call.name()) => {
                    Err(call.start)
                }
                _ => Ok(()),
            };
            self.timeline.for_each(stop_at_first).err()
        })
    }

    /// Why the capture may lack something that the launch used. `has_strayed` says that a run here showed signs of that.
    pub fn of(
        &self,
        runner: &Runner,
        launch: &Captured,
        job: &Job,
        reference: &Reference,
        has_strayed: bool,
    ) -> Option<&'static str> {
        let is_binary = job.programs.iter().flat_map(|program| &program.modules).any(|module| module.is_binary);
        let launched_ns = runner.capture.process.clock.at(launch.launch.origin.ticks);
        match reference {
            Reference::Matched => None,
            Reference::Unlike(failure) if failure.is_some() || !runner.uses.may_be_unstable(&launch.launch) => {
                Some("the device of the capture does not give its captured results either")
            }
            _ if is_binary && !runner.uses.knows(&launch.launch) => {
                Some("its code is a binary, which may use a device global that the capture lacks")
            }
            _ if has_strayed => {
                Some("it may use memory that no pointer in the capture leads to, as by an offset from another")
            }
            _ if self.first_image_ns().is_some_and(|made_ns| made_ns < launched_ns) => {
                Some("it may use a bindless image, which no capture holds")
            }
            _ => None,
        }
    }
}

#[test]
fn every_release_has_the_makers_of_image_handles() {
    for release in ur_abi::RELEASES {
        assert!(MAKERS_OF_IMAGE_HANDLES.iter().all(|name| release.functions.contains(name)), "{}", release.name);
    }
}
