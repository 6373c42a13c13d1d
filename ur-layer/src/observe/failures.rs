//! Adds to a call that failed what the adapter can say of it. Nothing is read that the program could then no longer
//! read.

use super::adapters::{Adapters, MAX_ADAPTERS};
use super::objects::ObjectTable;
use crate::capture::failure::Failure;
use crate::sys::per_process::PerProcess;
use crate::ur::{own_calls, slots};
use rustc_hash::FxBuildHasher;
use std::{cell::Cell, ffi::c_char, hash::BuildHasher};
use ur_abi::{Function, OwnCall, Schema};
use ur_host::foreign::{c_text, load};
use ur_trace::format::{ops::blob, words::MAX_BYTES};

thread_local! {
    /// By adapter: the hash of its message, and the slot and result of the failure that it first came with.
    static LAST_MESSAGES: [Cell<(u64, usize, u32)>; MAX_ADAPTERS] = const { [const { Cell::new((0, 0, 0)) }; _] };
}

/// The words of the head that a function that builds has its handles in.
struct Build {
    context: Option<usize>,
    devices: Option<usize>,
    program: Option<usize>,
    /// Where a link puts its program.
    output: Option<usize>,
}

impl Build {
    fn of(function: &Function) -> Self {
        let word = |kind| function.handle(kind).map(|param| param.offset);
        let devices = function.params.iter().find(|param| param.ty.handle().is_some_and(|kind| kind.name == "device"));
        Self {
            context: word("context"),
            devices: devices.map(|list| list.offset),
            program: word("program"),
            output: function.effects.creates.as_ref().map(|output| output.offset),
        }
    }

    /// On the first of the devices.
    fn log(&self, objects: &ObjectTable, head: &[u64]) -> Option<String> {
        let word = |at: Option<usize>| head.get(at?).copied().filter(|&word| word != 0);
        // SAFETY: the build got as far as the compiler, so the adapter has used these pointers and handles. A link sets
        // its output even when it fails.
        unsafe {
            let device = match word(self.devices) {
                Some(list) => load::<u64>(list),
                None => objects.get(word(self.context)?)?.device?,
            };
            let program = match word(self.program) {
                Some(program) => program,
                None => load::<u64>(word(self.output)?),
            };
            // Level Zero's adapter gives the log of a failed build only once. The reader takes the program's own copy.
            if program == 0 || objects.get(device)?.backend? == "level_zero" {
                return None;
            }
            own_calls::text(OwnCall::ProgramGetBuildInfo, &[program, device], "UR_PROGRAM_BUILD_INFO_LOG")
        }
    }
}

pub struct Failures {
    schema: &'static Schema,
    adapters: &'static Adapters,
    objects: &'static PerProcess<ObjectTable>,
    /// The results that say that a feature is missing.
    unsupported: Vec<u32>,
    /// The results that a build has a log for.
    from_compiler: Vec<u32>,
    /// With each one's position in the schema.
    builds: Vec<(usize, Build)>,
}

impl Failures {
    pub fn new(
        schema: &'static Schema,
        adapters: &'static Adapters,
        objects: &'static PerProcess<ObjectTable>,
    ) -> Self {
        let results = |wanted: fn(&str) -> bool| {
            let all = schema.enumeration("ur_result_t").into_iter().flat_map(|results| &results.values);
            all.filter(|result| wanted(&result.name)).map(|result| result.value).collect()
        };
        let builds = schema.functions.iter().enumerate().filter(|(_, function)| function.builds());
        Self {
            schema,
            adapters,
            objects,
            unsupported: results(|name| name.contains("UNSUPPORTED_")),
            from_compiler: results(|name| name.ends_with("_FAILURE")),
            builds: builds.map(|(position, function)| (position, Build::of(function))).collect(),
        }
    }

    /// An adapter keeps each thread's last message until the next one, so an old one says nothing of another failure.
    /// Returns whether there was one.
    fn add_message(&self, failure: &Failure) -> bool {
        for (at, adapter) in self.adapters.held() {
            let (mut text, mut code) = (std::ptr::null::<c_char>(), 0_i32);
            // SAFETY: the program holds the adapter, which answers with a C string or leaves the pointer null.
            let text = unsafe {
                own_calls::call(OwnCall::AdapterGetLastError, &[adapter, &raw mut text as u64, &raw mut code as u64]);
                c_text(text)
            };
            let now = (FxBuildHasher.hash_one((&text, code)), failure.slot, failure.result);
            let before = LAST_MESSAGES.with(|last| last[at].get());
            if !text.is_empty() && (before == now || before.0 != now.0) {
                LAST_MESSAGES.with(|last| last[at].set(now));
                let text = &text.as_bytes()[..text.len().min(MAX_BYTES as usize)];
                failure.buffer.blob(blob::ERROR, &[&code.to_le_bytes(), text]);
                return true;
            }
        }
        false
    }

    /// Returns whether it was only a query that the adapter does not support, and has nothing to say of.
    pub fn explain(&self, failure: &Failure) -> bool {
        let (position, has_message) = (usize::from(slots::position(failure.slot)), self.add_message(failure));
        if let Some((_, build)) = self.builds.iter().find(|(at, _)| *at == position)
            && self.from_compiler.contains(&failure.result)
            && let Some(log) = build.log(self.objects.get(), &failure.head)
        {
            failure.buffer.blob(blob::BUILD_LOG, &[log.as_bytes()]);
        }
        !has_message && self.schema.functions[position].is_query() && self.unsupported.contains(&failure.result)
    }
}
