//! One call, as it was recorded.

use crate::decode::Args;
use crate::recording::Release;

#[derive(Debug, Clone, Default)]
pub struct Call {
    pub id: u64,
    pub tid: u32,
    /// A position in the schema.
    pub function: usize,
    /// How many calls of its thread it is inside.
    pub depth: usize,
    pub start: u64,
    /// `None` while it is in flight.
    pub end: Option<u64>,
    pub result: Option<u32>,
    /// The id of its source or stack, or 0.
    pub origin: u32,
    /// The time that the layer measured of its own work: inside the call, and between this call and the next.
    pub own_inside: u64,
    pub own_outside: u64,
    pub said: Option<Box<AdapterMessage>>,
    /// What a write of eight bytes to a device global has sent. For a global that SYCL keeps in USM, that is its address.
    pub written_pointer: Option<u64>,
    pub tables: Vec<Table>,
    pub(super) inputs: Vec<u64>,
    pub(super) outputs: Vec<u64>,
    pub(super) inputs_torn: bool,
    pub(super) outputs_torn: bool,
}

/// What the adapter said of a failure.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub struct AdapterMessage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Of the driver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_log: Option<String>,
}

impl Call {
    /// A call of the function at this position in a schema, with its [`words`](crate::format::words).
    pub fn new(function: usize, inputs: Vec<u64>, outputs: Vec<u64>) -> Self {
        Self { function, inputs, outputs, ..Self::default() }
    }

    #[inline]
    pub fn failed(&self) -> bool {
        self.result.is_some_and(|result| result != 0)
    }

    /// Without the layer's own work.
    #[inline]
    pub fn duration(&self) -> Option<u64> {
        Some((self.end? - self.start).saturating_sub(self.own_inside))
    }

    #[inline]
    pub(super) fn args<'a>(&'a self, release: &'a Release) -> Args<'a> {
        let outputs = (self.result == Some(0) && !self.outputs_torn).then_some(&self.outputs[..]);
        let schema = &release.schema;
        Args {
            schema,
            function: &schema.functions[self.function],
            inputs: &self.inputs,
            outputs,
            torn: self.inputs_torn,
        }
    }
}

/// What some memory held when a call began.
#[derive(Debug, Clone)]
pub struct Table {
    pub address: u64,
    pub bytes: std::sync::Arc<[u8]>,
}
