//! Arguments as JSON, written straight into a buffer.

use super::{Args, Group, Leaf, SHORTENED, Visitor, push_address, push_bytes, push_enum, push_flags, push_number};

/// Appends JSON to a buffer, and puts in the commas. Inlining makes the copy of a literal a single store.
pub struct Json<'a>(pub &'a mut Vec<u8>);

impl Json<'_> {
    #[inline(always)]
    fn comma(&mut self) {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':' | b'\n')) {
            self.0.push(b',');
        }
    }

    /// `name` is one of ours or the schema's, and needs no escapes.
    #[inline(always)]
    pub fn key(&mut self, name: &str) -> &mut Self {
        self.raw("\"");
        self.0.extend_from_slice(name.as_bytes());
        self.0.extend_from_slice(b"\":");
        self
    }

    /// A string that needs no escapes.
    #[inline(always)]
    pub fn word(&mut self, word: &str) -> &mut Self {
        self.quoted(|out| out.extend_from_slice(word.as_bytes()))
    }

    #[inline(always)]
    fn quoted(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        self.raw("\"");
        write(self.0);
        self.0.push(b'"');
        self
    }

    #[inline(always)]
    pub fn raw(&mut self, json: &str) -> &mut Self {
        self.comma();
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.comma();
        push_number(self.0, number);
        self
    }

    /// Any bytes, as a string.
    #[inline]
    pub fn text(&mut self, bytes: &[u8]) -> &mut Self {
        match bytes.iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~') & !matches!(byte, b'"' | b'\\'))
        {
            true => self.quoted(|out| out.extend_from_slice(bytes)),
            false => self.value(&String::from_utf8_lossy(bytes)),
        }
    }

    pub fn address(&mut self, address: u64) -> &mut Self {
        self.quoted(|out| push_address(out, address))
    }

    pub fn value(&mut self, value: &(impl serde::Serialize + ?Sized)) -> &mut Self {
        self.comma();
        serde_json::to_writer(&mut *self.0, value).expect("plain data, written to memory");
        self
    }

    #[inline]
    pub fn begin(&mut self) -> &mut Self {
        self.raw("{")
    }

    #[inline]
    pub fn end(&mut self) -> &mut Self {
        self.0.push(b'}');
        self
    }

    /// One member per parameter, in the object that is open.
    pub fn args(&mut self, args: &Args) -> &mut Self {
        args.visit(self);
        self
    }
}

impl Visitor for Json<'_> {
    #[inline(always)]
    fn field(&mut self, name: &str) {
        self.key(name);
    }

    fn foreign_field(&mut self, name: &str) {
        self.value(name).0.push(b':');
    }

    fn open(&mut self, group: Group) {
        self.raw(if group == Group::List { "[" } else { "{" });
    }

    fn close(&mut self, group: Group) {
        self.0.push(if group == Group::List { b']' } else { b'}' });
    }

    fn leaf(&mut self, leaf: Leaf) {
        match leaf {
            Leaf::Null | Leaf::Unset => self.raw("null"),
            Leaf::Cut(Some(address)) => self.begin().key("cut").address(address).end(),
            Leaf::Cut(None) => self.raw(r#"{"cut":null}"#),
            Leaf::Bool(value) => self.value(&value),
            Leaf::Unsigned(value) => self.number(value),
            Leaf::Signed(value) => self.number(value),
            Leaf::Float(value) if value.is_finite() => self.value(&value),
            Leaf::Float(value) => self.value(&value.to_string()),
            Leaf::Address(address) | Leaf::Handle(_, address) => self.address(address),
            Leaf::Enum(item, value) => self.quoted(|out| push_enum(out, item, value)),
            Leaf::Flags(item, value) => self.quoted(|out| push_flags(out, item, value)),
            Leaf::Text { bytes, shortened: false } => self.text(bytes),
            Leaf::Text { bytes, shortened: true } => self.value(&(String::from_utf8_lossy(bytes) + SHORTENED)),
            Leaf::Bytes(bytes) => self.quoted(|out| push_bytes(out, bytes)),
        };
    }
}
