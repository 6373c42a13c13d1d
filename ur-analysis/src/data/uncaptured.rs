//! What the recording's calls add to a capture.

use std::convert::Infallible;
use ur_abi::Work;
use ur_trace::{Event, Filter, Recording, Timeline};
use ur_trace::{capture::Capture, names::KernelName, settings::Globs, timeline::CallView};

/// That of the captured process alone.
pub fn timeline_of<'a>(recording: &'a Recording, capture: &Capture, filter: &'a Filter) -> Timeline<'a> {
    let index = recording.processes.iter().position(|process| std::ptr::eq(process, capture.process));
    Timeline::new(recording, filter).only(index.expect("the capture is of this recording"))
}

/// Visits the launches that came after the capture had stopped, and whose kernels `names` keeps.
pub fn for_each_uncaptured(recording: &Recording, capture: &Capture, names: &Globs, mut visit: impl FnMut(&CallView)) {
    if capture.cut_short().is_none() {
        return;
    }
    let last = capture.launches.last();
    let after = last.map_or(0, |launch| capture.process.clock.at(launch.launch.origin.ticks));
    let Ok(_) = timeline_of(recording, capture, &Filter::default()).for_each(|event| {
        if let Event::Call(call) = event
            && call.declaration().launches()
            && matches!(call.declaration().work(), Some(Work::Kernel | Work::Graph))
            && (call.start >= after && last.is_none_or(|launch| launch.call != call.id))
            && names.keeps(&KernelName::forms(call.kernel()))
        {
            visit(&call);
        }
        Ok::<_, Infallible>(())
    });
}
