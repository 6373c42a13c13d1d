//! A call's parameters as fields, with names in place of handles and addresses.

use super::step::{Field, Scope};
use super::value::Value;
use compact_str::{CompactString, ToCompactString, format_compact};
use ur_abi::{Function, Meaning, Member, Type};
use ur_model::{Allocation, Known, Object};
use ur_trace::args::{KernelArg, Leaf, Visitor, json::Json};
use ur_trace::timeline::CallView;

/// The kinds of object that only the program makes, so that they have the same numbers in each run.
pub const NUMBERED: [&str; 3] = ["queue", "mem", "command_buffer"];
/// The kinds of handle that tell of timing, or of what a release happens to offer.
const IGNORED: [&str; 3] = ["event", "context", "usm_pool"];

/// Every step has several of these, and the formatter is slow.
pub fn numbered(stem: &str, sign: &str, number: u64) -> CompactString {
    CompactString::from_iter([stem, sign, itoa::Buffer::new().format(number)])
}

pub fn object_name(object: &Object) -> CompactString {
    numbered(object.kind, "#", object.ordinal)
}

pub fn allocation_name(allocation: &Allocation) -> CompactString {
    numbered("alloc", "#", allocation.ordinal)
}

/// An allocation and an offset. Its end counts too.
fn pointer(known: &Known, address: u64) -> Option<CompactString> {
    let allocation = known
        .memory
        .last_seen(address)
        .filter(|allocation| allocation.freed.is_none() && address - allocation.start <= allocation.size)?;
    let name = allocation_name(allocation);
    Some(if address == allocation.start { name } else { format_compact!("{name}+{}", address - allocation.start) })
}

fn address(known: &Known, address: u64) -> CompactString {
    pointer(known, address).unwrap_or_else(|| if address == 0 { "NULL" } else { "host" }.into())
}

fn handle(known: &Known, kind: &str, handle: u64) -> CompactString {
    let object = known.objects.last_seen(handle).filter(|object| object.kind == kind && NUMBERED.contains(&kind));
    object.map_or_else(|| kind.into(), object_name)
}

/// Such as `node 2 of command_buffer#1`.
pub fn node(known: &Known, command: u64) -> CompactString {
    let name = |(graph, node)| format_compact!("node {node} of {}", handle(known, "command_buffer", graph));
    known.node_of(command).map_or_else(|| "a node".into(), name)
}

pub fn argument(known: &Known, argument: &KernelArg) -> Value {
    Value::Text(match argument {
        KernelArg::Value(bytes) => {
            let words = bytes.as_chunks().0.iter().zip((0..).step_by(8));
            let pointers = words.filter_map(|(word, at)| Some((at, pointer(known, u64::from_le_bytes(*word))?)));
            return Value::Bytes(bytes.clone(), pointers.collect());
        }
        &KernelArg::Pointer(word) => address(known, word),
        &KernelArg::Buffer(buffer) => handle(known, "mem", buffer),
        KernelArg::Local(size) => format_compact!("local[{size}]"),
        KernelArg::Other => "other".into(),
    })
}

/// For each parameter, where it is compared, if at all.
pub fn scopes(function: &Function) -> Vec<Option<Scope>> {
    let scope = |(at, param): (usize, &Member)| match (&param.ty, param.ty.handle()) {
        _ if param.out || function.effects.after_nodes.as_ref().is_some_and(|nodes| nodes.index == at) => None,
        (_, Some(kind)) if IGNORED.contains(&&*kind.name) => None,
        (Type::Pointer(of) | Type::List { of, .. }, _) if matches!(**of, Type::Struct(_)) => Some(Scope::Detail),
        (Type::List { .. }, Some(kind)) if kind.name == "kernel" => Some(Scope::Detail),
        _ => Some(Scope::Parameter),
    };
    let mut scopes: Vec<_> = function.params.iter().enumerate().map(scope).collect();
    // The length of a list goes with the list.
    for (at, param) in function.params.iter().enumerate() {
        if let Type::List { count, .. } = &param.ty
            && let Some(length) = count.member.as_ref().filter(|_| scopes[at] != Some(Scope::Parameter))
        {
            scopes[length.index] = None;
        }
    }
    scopes
}

struct Collector<'a> {
    known: &'a Known<'a>,
    call: &'a CallView<'a>,
    scopes: std::slice::Iter<'a, Option<Scope>>,
    /// These three are of the next leaf.
    scope: Option<Scope>,
    name: String,
    meaning: Option<Meaning>,
    /// How much of `name` is the parameter's.
    stem: usize,
    found: Vec<(Field, Option<Meaning>)>,
}

impl Collector<'_> {
    fn text(&self, leaf: Leaf) -> CompactString {
        match leaf {
            Leaf::Handle(_, command) if self.meaning == Some(Meaning::Command) => node(self.known, command),
            Leaf::Handle(kind, kernel) if kind.name == "kernel" => {
                let name = self.call.process.noted(kernel, self.call.start).and_then(|noted| noted.name());
                name.map_or("kernel", |name| &name.stem).into()
            }
            Leaf::Handle(kind, word) => handle(self.known, &kind.name, word),
            Leaf::Address(word) => address(self.known, word),
            Leaf::Cut(_) => "cut".into(),
            Leaf::Unsigned(number) => number.to_compact_string(),
            Leaf::Null => "null".into(),
            _ => {
                let mut json = Vec::new();
                Json(&mut json).leaf(leaf);
                String::from_utf8_lossy(&json).replace('"', "").into()
            }
        }
    }
}

impl Visitor for Collector<'_> {
    fn param(&mut self, param: &Member) {
        (self.scope, self.meaning) = (self.scopes.next().copied().flatten(), param.meaning);
        self.name.clear();
        self.name.push_str(self.scope.map_or("", |_| &param.name));
        self.stem = self.name.len();
    }

    fn member(&mut self, field: &Member) {
        self.meaning = field.meaning;
        if self.scope == Some(Scope::Detail) {
            self.name.truncate(self.stem);
            self.name.extend([".", &field.name]);
        }
    }

    fn leaf(&mut self, leaf: Leaf) {
        use Meaning::*;
        let scope = match (self.scope, self.meaning, leaf) {
            // Arguments are fields of their own.
            (Some(Scope::Detail), Some(ArgumentIndex | ArgumentKind | ArgumentSize | Argument | ArgumentAccess), _)
            | (Some(Scope::Detail), _, Leaf::Null)
            | (None, ..) => return,
            (_, Some(RegionOrigin | RegionSize | Channels | ChannelType), _) => Scope::Parameter,
            (Some(scope), ..) => scope,
        };
        let text = self.text(leaf);
        match self.found.iter_mut().rfind(|(field, _)| field.name == self.name) {
            Some((Field { value: Value::Text(all), .. }, _)) => all.extend([" ", text.as_str()]),
            _ => self.found.push((Field::text(self.name.as_str(), text, scope), self.meaning)),
        }
    }
}

/// `scopes` is what [`scopes`] gave for its function.
pub fn of(known: &Known, call: &CallView, scopes: &[Option<Scope>]) -> Vec<Field> {
    let ((scope, name, meaning, stem), found) = (Default::default(), Vec::with_capacity(16));
    let mut collector = Collector { known, call, scopes: scopes.iter(), scope, name, meaning, stem, found };
    call.args().visit(&mut collector);
    // Releases differ in how they say that there is no offset or group size.
    let unify = |(mut field, meaning): (Field, _)| {
        if let (Value::Text(text), Some(Meaning::OptionalRange)) = (&mut field.value, meaning)
            && text.split(' ').all(|part| part == "0" || part == "null")
        {
            *text = "none".into();
        }
        field
    };
    collector.found.into_iter().map(unify).collect()
}
