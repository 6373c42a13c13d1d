//! A call, and what the rest of the recording says about it.

use super::{Allocations, Call, ObjectName, Objects, Scope, scopes::Scopes};
use crate::decode::Args;
use crate::format::{notes::Source, spans::Stratum};
use crate::names::KernelName;
use crate::recording::{Noted, Process};
use std::borrow::Cow;
use ur_abi::{Action, Function, Ref};

#[derive(Clone, Copy)]
pub struct CallView<'a> {
    pub call: &'a Call,
    pub process: &'a Process,
    /// Its position in the recording.
    pub process_index: usize,
    /// As they were before it.
    pub allocations: &'a Allocations,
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
    pub fn noted_kernel(&self) -> Option<&'a Noted> {
        let word = self.process.release.roles[self.function].kernel?;
        self.process.noted(self.args().word(word), self.start)
    }

    #[inline]
    pub fn kernel(&self) -> Option<&'a KernelName> {
        Some(self.noted_kernel()?.name_under(self.scopes.label_at(self.tid, self.start))?.1)
    }

    /// The kernel or graph that it runs.
    pub fn runs(&self) -> Option<&'a Noted> {
        self.process.noted(self.args().word(self.declaration().effects.runs.as_ref()?.offset), self.start)
    }

    /// Of a launch that succeeded. Its subject is the number of its kernel or graph.
    pub fn stratum(&self) -> Option<Stratum> {
        let has_launched = self.process.release.roles[self.function].launches && self.result == Some(0);
        let work = has_launched.then(|| self.declaration().work())??;
        let bytes = if work.is_transfer() { self.bytes(self.process) } else { 0 };
        Some(Stratum::new(work, self.runs().map_or(0, |noted| noted.object.number.into()), bytes))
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
            answers.iter().any(|answer| name.contains(answer))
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
