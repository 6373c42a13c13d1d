//! Arguments as `strace` would show them.

use super::{Group, Leaf, SHORTENED, Visitor, push_address, push_bytes, push_enum, push_flags, push_number};
use crate::timeline::CallView;
use std::io::Write;

pub use crate::names::printable;

struct Text<'a> {
    out: &'a mut Vec<u8>,
    call: &'a CallView<'a>,
    /// Whether the parameter being written is an output.
    output: bool,
    /// Whether the next field or element needs a comma.
    separate: bool,
}

/// Appends `name(param=value, …) = result`.
pub fn push_call(out: &mut Vec<u8>, call: &CallView) {
    out.extend_from_slice(call.name().as_bytes());
    out.push(b'(');
    match call.declaration().opaque {
        true => out.extend_from_slice("…".as_bytes()),
        false => call.args().visit(&mut Text { out, call, output: false, separate: false }),
    }
    out.extend_from_slice(b") = ");
    out.extend_from_slice(call.result_name().as_deref().unwrap_or("?").as_bytes());
}

pub fn call(call: &CallView) -> String {
    let mut text = Vec::new();
    push_call(&mut text, call);
    String::from_utf8_lossy(&text).into()
}

impl Text<'_> {
    fn item(&mut self, then_separate: bool) {
        if std::mem::replace(&mut self.separate, then_separate) {
            self.out.extend_from_slice(b", ");
        }
    }
}

impl Visitor for Text<'_> {
    fn param(&mut self, param: &ur_abi::Member) {
        self.output = param.out;
        self.field(&param.name);
    }

    fn field(&mut self, name: &str) {
        self.item(false);
        self.out.extend_from_slice(name.as_bytes());
        self.out.push(b'=');
    }

    fn open(&mut self, group: Group) {
        self.item(false);
        self.out.push(if group == Group::List { b'[' } else { b'{' });
    }

    fn close(&mut self, group: Group) {
        self.separate = true;
        self.out.push(if group == Group::List { b']' } else { b'}' });
    }

    fn leaf(&mut self, leaf: Leaf) {
        self.item(true);
        let out = &mut *self.out;
        // Writing to memory cannot fail.
        match leaf {
            Leaf::Null => out.extend_from_slice(b"NULL"),
            Leaf::Unset => out.push(b'?'),
            Leaf::Cut(Some(address)) => _ = write!(out, "<cut at {address:#x}>"),
            Leaf::Cut(None) => out.extend_from_slice(b"<cut>"),
            Leaf::Bool(value) => _ = write!(out, "{value}"),
            Leaf::Unsigned(value) => push_number(out, value),
            Leaf::Signed(value) => push_number(out, value),
            Leaf::Float(value) => _ = write!(out, "{value:?}"),
            Leaf::Address(address) => push_address(out, address),
            Leaf::Handle(kind, handle) => _ = write!(out, "{}", self.call.object(kind, handle, self.output)),
            Leaf::Enum(item, value) => push_enum(out, item, value),
            Leaf::Flags(item, value) => push_flags(out, item, value),
            Leaf::Text { bytes, shortened } => {
                _ = write!(out, "{:?}{}", String::from_utf8_lossy(bytes), if shortened { SHORTENED } else { "" });
            }
            Leaf::Bytes(bytes) => {
                out.push(b'<');
                push_bytes(out, bytes);
                out.push(b'>');
            }
        }
    }
}
