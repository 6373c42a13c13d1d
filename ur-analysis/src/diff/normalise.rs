//! Turns a process's calls into [`Step`]s.

use super::fields::{self, NUMBERED, allocation_name, object_name};
use super::step::{Field, Scope, Step};
use super::value::Value;
use compact_str::{CompactString, format_compact};
use std::hash::BuildHasher;
use ur_abi::{Action, Function, Work};
use ur_model::{Facts, Known, State};
use ur_trace::timeline::CallView;

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// In its thread's order.
    Ordered,
    /// Caches, and threads that clean up, decide when and where it happens, so only its count is compared.
    Anywhere,
}

/// How the calls to one function become steps.
pub struct Recipe {
    /// For a call that has not failed. `None` if that is no step.
    standing: Option<Standing>,
    scopes: Vec<Option<Scope>>,
}

impl Recipe {
    pub fn of(function: &Function) -> Self {
        let (effects, made) = (&function.effects, function.kind_of(function.effects.creates.as_ref()));
        let standing = match effects.action {
            // A runtime adds markers as it needs them. The order that they pass on is compared.
            Some(Action::Marker) => None,
            Some(Action::Update | Action::BeginCapture | Action::EndCapture) => Some(Standing::Ordered),
            Some(Action::Build) => Some(Standing::Anywhere),
            _ if effects.submits.is_some() || function.allocates().is_some() => Some(Standing::Ordered),
            _ if function.frees() => Some(Standing::Anywhere),
            _ if made.is_some_and(|kind| NUMBERED.contains(&kind)) => Some(Standing::Ordered),
            _ if matches!(function.kind_of(effects.waits.as_ref()), Some("queue" | "device")) => {
                Some(Standing::Ordered)
            }
            None if matches!(made, Some("context" | "kernel")) => Some(Standing::Anywhere),
            _ => None,
        };
        Self { standing, scopes: fields::scopes(function) }
    }

    /// The step has no ordering yet.
    pub fn step(&self, known: &Known, facts: &Facts, call: &CallView) -> Option<(Standing, Step)> {
        let function = call.declaration();
        let is_free = function.frees() && self.standing == Some(Standing::Anywhere);
        let standing = match self.standing {
            _ if call.is_probe() => return None,
            _ if call.failed() && !is_free => Standing::Ordered,
            standing => standing?,
        };
        let mut all = if is_free { freed(known, call) } else { fields::of(known, call, &self.scopes) };
        let kernel = (function.work() == Some(Work::Kernel)).then(|| add_kernel(known, call, &mut all)).flatten();
        if function.effects.action == Some(Action::Update) {
            all.extend(call.args().settings().iter().map(|setting| Field {
                name: format_compact!("arg{} of {}", setting.index, fields::node(known, setting.command)),
                value: fields::argument(known, &setting.value),
                scope: Scope::Given,
            }));
        }
        add_outcome(facts, call, &mut all);
        let (name, source) = (function.portable_name().into(), call.source().map(ToString::to_string));
        Some((standing, Step { call: call.id, name, kernel, fields: all.into(), ordering: <_>::default(), source }))
    }
}

fn freed(known: &Known, call: &CallView) -> Vec<Field> {
    let address = call.args().value(&call.declaration().effects.frees).unwrap_or(0);
    let allocation =
        known.memory.last_seen(address).filter(|allocation| allocation.start == address && allocation.freed.is_none());
    let size = Field::text(
        "size",
        allocation.map_or("unknown".into(), |allocation| allocation.size.to_string()),
        Scope::Given,
    );
    let early = allocation.and_then(|allocation| allocation.pending_user(&known.order, &<_>::default()));
    let early = early.map(|_| Field::text("when", "before a wait for work that uses it", Scope::Given));
    [size].into_iter().chain(early).collect()
}

/// Returns [`Step::kernel`].
fn add_kernel(known: &Known, call: &CallView, all: &mut Vec<Field>) -> Option<(CompactString, u16)> {
    let named = call.kernel().map(|kernel| {
        // Instances of one template have one short name.
        let hash = rustc_hash::FxBuildHasher.hash_one(&kernel.full) as u16;
        if kernel.full != kernel.stem {
            all.push(Field::text("instance", format_compact!("{hash:04x}"), Scope::Parameter));
        }
        (kernel.stem.as_str().into(), hash)
    });
    let given = |name, value| Field { name, value, scope: Scope::Given };
    all.extend(
        known
            .kernels
            .of(call)
            .map(|(at, value)| given(fields::numbered("arg", "", *at), fields::argument(known, value))),
    );
    let constant =
        |id: u64, bytes: &Vec<u8>| given(format_compact!("constant{id}"), Value::Bytes(bytes.clone(), vec![]));
    let kernel = call.args().value(&call.declaration().effects.runs).and_then(|handle| known.objects.last_seen(handle));
    // A note has them even when the compiler's cache was warm, and no call has set them.
    let noted = call.noted_kernel().map(|noted| &noted.object).filter(|noted| !noted.constants_unknown);
    if let Some(noted) = noted.filter(|_| call.process.runtime.notes_constants) {
        all.extend(noted.constants.iter().map(|(id, bytes)| constant((*id).into(), bytes)));
    } else if let Some(State::Code(constants)) = kernel.map(|object| &object.state) {
        all.extend(constants.iter().map(|(id, bytes)| constant(*id, bytes)));
    }
    named
}

fn add_outcome(facts: &Facts, call: &CallView, all: &mut Vec<Field>) {
    let mut add = |name, text: CompactString| all.push(Field::text(name, text, Scope::Given));
    if let Some((_, after)) = &facts.node {
        add("after", format_compact!("nodes {after:?}"));
    }
    for (_, made) in facts.objects.iter().filter(|(_, object)| NUMBERED.contains(&object.kind)) {
        if let (State::Queue(queue), false) = (&made.state, made.is_shared) {
            add("order", if queue.in_order { "in-order" } else { "out-of-order" }.into());
        }
        add("gives", object_name(made));
    }
    if let Some(made) = &facts.allocation {
        add("gives", allocation_name(made));
    }
    if call.result != Some(0) {
        add("result", call.result_name().unwrap_or("in flight".into()).into());
    }
}
