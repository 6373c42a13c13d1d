//! A call, and what the rest of the recording says about it.

use super::{ObjectName, Objects, Scope, scopes::Scopes};
use crate::decode::Args;
use crate::format::notes::Source;
use crate::names::KernelName;
use crate::recording::{Process, Release};
use std::borrow::Cow;
use ur_abi::{Action, Function, Ref};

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
    pub said: Option<Box<AdapterMessage>>,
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

    #[inline]
    pub fn duration(&self) -> Option<u64> {
        Some(self.end? - self.start)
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

#[derive(Clone, Copy)]
pub struct CallView<'a> {
    pub call: &'a Call,
    pub process: &'a Process,
    /// Its position in the recording.
    pub process_index: usize,
    pub(super) objects: &'a Objects,
    pub(super) scopes: &'a Scopes,
}

impl std::ops::Deref for CallView<'_> {
    type Target = Call;

    #[inline]
    fn deref(&self) -> &Call {
        self.call
    }
}

impl<'a> CallView<'a> {
    #[inline]
    pub fn declaration(&self) -> &'a Function {
        &self.process.release.schema.functions[self.function]
    }

    #[inline]
    pub fn name(&self) -> &'a str {
        &self.declaration().name
    }

    #[inline]
    pub fn args(&self) -> Args<'a> {
        self.call.args(&self.process.release)
    }

    pub fn result_name(&self) -> Option<Cow<'a, str>> {
        Some(self.process.release.result(self.result?))
    }

    /// The object behind a handle in its inputs, or in its outputs.
    pub fn object<'b>(&'b self, kind: &'b Ref, handle: u64, output: bool) -> ObjectName<'b> {
        let at = if output { self.end.unwrap_or(self.start) } else { self.start };
        self.objects.get(self.process, kind, handle, at)
    }

    /// The kernel that it takes.
    #[inline]
    pub fn kernel(&self) -> Option<&'a KernelName> {
        let word = self.process.release.roles[self.function].kernel?;
        self.process.noted(self.args().word(word), self.start)?.name()
    }

    #[inline]
    pub fn source(&self) -> Option<&'a Source> {
        (self.origin != 0).then(|| self.process.source(self.origin))?
    }

    #[inline]
    pub fn scope(&self) -> Scope<'a> {
        self.scopes.at(self.tid, self.start)
    }

    /// Whether it failed only in the way that answers a question: whether something is supported, or exists.
    pub fn is_probe(&self) -> bool {
        let answers = [
            "UNSUPPORTED",
            "INVALID_ENUMERATION",
            "NOT_FOUND",
            "NOT_AVAILABLE",
            "INVALID_VALUE",
            "INVALID_KERNEL_NAME",
        ];
        let function = self.declaration();
        let is_open_question = function.effects.action == Some(Action::Probe);
        let is_answer = |name: Cow<str>| {
            answers.iter().any(|it| name.contains(it))
                || (is_open_question && !name.contains("NULL") && !name.contains("SIZE"))
        };
        // SYCL tries the experimental form of a build first, and then the usual one.
        let is_first_try =
            |name: Cow<str>| function.builds() && function.effects.like.is_some() && name.contains("UNSUPPORTED");
        self.failed()
            && self
                .result_name()
                .is_some_and(|name| if function.is_query() { is_answer(name) } else { is_first_try(name) })
    }

    /// A position in [`Process::backends`]. `None` for the loader's own calls.
    #[inline]
    pub fn backend(&self) -> Option<usize> {
        self.objects.backend(self.process, self.call)
    }
}
