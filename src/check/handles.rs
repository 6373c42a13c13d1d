//! The lives of handles: references, releases and contexts.

use super::findings::{Findings, History, Mark};
use super::rules::{Rule, Severity};
use rustc_hash::FxHashMap;
use ur_trace::args::Leaf;
use ur_trace::timeline::CallView;

/// They belong to the adapter, and live as long as it does.
const IMMORTAL: [&str; 4] = ["adapter", "platform", "device", "loader_config"];
/// Past this many handles, the released ones are forgotten.
const MAX_KNOWN: usize = 1 << 19;

#[derive(Debug, Clone)]
pub struct Handle {
    /// A position in the schema.
    kind: usize,
    name: String,
    made: Mark,
    last_retain: Option<Mark>,
    last_release: Option<Mark>,
    references: u64,
    pub context: Option<Context>,
    /// Of a buffer.
    pub size: Option<u64>,
    /// It wraps a native object, or the program has its native one. Calls that we cannot see may then use it.
    pub is_shared: bool,
}

/// The call that made it, which tells it from another at the same address, and its number.
pub type Context = (u64, u32);

impl Handle {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn history(&self) -> History {
        let steps =
            [("made", Some(self.made)), ("last retained", self.last_retain), ("last released", self.last_release)];
        let mut steps: History = steps.into_iter().filter_map(|(what, mark)| Some((what, mark?))).collect();
        steps.sort_by_key(|(_, mark)| mark.start);
        steps
    }
}

#[derive(Default)]
pub struct Handles {
    known: FxHashMap<u64, Handle>,
    inserted: usize,
}

impl Handles {
    pub fn live(&self, handle: u64) -> Option<&Handle> {
        self.known.get(&handle).filter(|it| it.references > 0)
    }

    /// Checks the inputs of a call. Returns the context that it works in, if that is known.
    pub fn inputs(&mut self, call: &CallView, findings: &mut Findings) -> Option<Context> {
        let (mut first, name) = (None::<(Context, u64)>, call.name());
        let (retains, releases) = (name.contains("Retain"), name.contains("Release") || name.ends_with("DestroyExp"));
        call.args().each(|param, _, leaf| {
            let Leaf::Handle(kind, handle) = leaf else { return };
            let Some(it) = self.known.get(&handle).filter(|it| it.kind == kind.index && !param.out) else { return };
            if it.references == 0 {
                // The native object's own references may keep it alive.
                let severity = if it.is_shared { Severity::Warning } else { Severity::Error };
                let verb = if releases { "released again" } else { "used" };
                let describe = || (format!("{} is {verb} after its last release", it.name), it.history());
                return findings.fault(Rule::UseAfterRelease, severity, findings.mark(call), describe);
            }
            let Some(context) = it.context else { return };
            match *first.get_or_insert((context, handle)) {
                (expected, other) if expected != context => {
                    findings.fault(Rule::WrongContext, Severity::Error, findings.mark(call), || {
                        let message = format!(
                            "{} of context#{} is used with {} of context#{}",
                            it.name, context.1, self.known[&other].name, expected.1
                        );
                        (message, it.history())
                    })
                }
                _ => {}
            }
        });
        let shares = name.contains("GetNativeHandle");
        let subject = call
            .declaration()
            .params
            .iter()
            .rfind(|param| (retains || releases || shares) && !param.out && param.ty.handle().is_some());
        let subject = if shares { call.declaration().subject() } else { subject };
        if let Some(it) = subject
            .and_then(|param| self.known.get_mut(&call.args().word(param.offset)))
            .filter(|it| it.references > 0 && !call.failed())
        {
            match (retains, releases) {
                (true, _) => (it.references, it.last_retain) = (it.references + 1, Some(findings.mark(call))),
                (_, true) => (it.references, it.last_release) = (it.references - 1, Some(findings.mark(call))),
                _ => it.is_shared = true,
            }
        }
        first.map(|(context, _)| context)
    }

    /// The handles that a call returns: each new one, or `None` for one that was looked up.
    pub fn outputs(call: &CallView, context: Option<Context>, mark: Mark) -> Vec<(u64, Option<Handle>)> {
        let (mut all, function) = (Vec::new(), call.declaration());
        call.args().visit_outputs(&mut |leaf: Leaf| {
            let Leaf::Handle(kind, handle) = leaf else { return };
            // Only these have calls that count their references.
            let is_counted = [
                "context",
                "queue",
                "event",
                "mem",
                "sampler",
                "program",
                "kernel",
                "usm_pool",
                "physical_mem",
                "command_buffer",
            ];
            let made = (function.creates() && is_counted.contains(&&*kind.name)).then(|| {
                let (object, is_shared) = (call.object(kind, handle, true), function.name.contains("NativeHandle"));
                // Two contexts that wrap native ones may be the same.
                let context = if kind.name == "context" {
                    (!is_shared).then_some((call.id, object.number.unwrap_or(0)))
                } else {
                    context
                };
                let size = function.allocates().map(|_| call.bytes(call.process));
                Handle {
                    kind: kind.index,
                    name: object.to_string(),
                    made: mark,
                    last_retain: None,
                    last_release: None,
                    references: 1,
                    context,
                    size,
                    is_shared,
                }
            });
            if !IMMORTAL.contains(&&*kind.name) {
                all.push((handle, made));
            }
        });
        all
    }

    pub fn returned(&mut self, handle: u64, made: Option<Handle>) {
        match made {
            // An adapter may give one native object the same handle twice, and then its references are not known.
            Some(made) if made.is_shared && self.live(handle).is_some() => _ = self.known.remove(&handle),
            Some(made) => _ = self.known.insert(handle, made),
            // Something still holds it, or it is a new object that we did not see made.
            None if self.live(handle).is_none() => _ = self.known.remove(&handle),
            None => {}
        }
        self.inserted += 1;
        if self.inserted.is_multiple_of(MAX_KNOWN) && self.known.len() > MAX_KNOWN {
            self.known.retain(|_, it| it.references > 0);
        }
    }

    pub fn leaks(&self, findings: &mut Findings) {
        // SYCL keeps some objects until the process ends, and the program can do nothing about that.
        let severity = if findings.process.runtime.through_sycl { Severity::Warning } else { Severity::Error };
        let mut leaked: Vec<_> = self.known.values().filter(|it| it.references > 0).collect();
        leaked.sort_by_key(|it| it.made.id);
        for it in leaked {
            findings.fault(Rule::HandleLeak, severity, it.made, || {
                let size = it.size.map(|size| format!(", of {size} bytes,")).unwrap_or_default();
                (
                    format!(
                        "{}{size} is never released: {} left",
                        it.name,
                        crate::report::text::count(it.references, "reference")
                    ),
                    it.history()[1..].to_vec(),
                )
            });
        }
    }
}
