//! What the host's own code does to memory, in the terms of a job's parts.

use crate::access::{Place, Strides};
use crate::jobs::locate;
use crate::parts::{Part, Reach};
use crate::state::Known;
use ur_kernel::{Bytes, Way};
use ur_trace::format::watch::Touch;

impl Known<'_> {
    /// `None` for a buffer that is gone.
    pub fn touched(&self, touch: &Touch, way: Way) -> Option<Part<'static>> {
        let place =
            touch.buffer.map_or(Place::Address(touch.address), |(handle, offset)| Place::Buffer { handle, offset });
        let (area, start) = locate(self, place)?;
        let bytes = Bytes::between(start.into(), i128::from(start) + i128::from(touch.size.checked_sub(1)?));
        let reach = Reach::Rows(way, bytes, Strides::default());
        Some(Part { area, piece: None, block: None, through: None, reach, id: 0 })
    }
}
