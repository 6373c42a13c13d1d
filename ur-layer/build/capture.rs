//! Generates the calls to `Words` that copy what a function's pointers lead to. It unrolls `src/ur/walk.rs`.

use crate::{Distinct, history::followed};
use ur_abi::{Count, Function, Member, Ref, Schema, Struct, Type};

pub struct Capture<'a> {
    pub schema: &'a Schema,
    pub structs: &'a mut Distinct,
}

/// The members that a count or a tag can name: parameters in the head `a`, or fields of the struct at `p`.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Params(&'a [Member]),
    Fields(&'a [Member]),
}

impl Capture<'_> {
    /// Code that reads a scalar or pointer of this type at `address`.
    fn load(&self, ty: &Type, address: &str) -> String {
        format!("load::<u{}>({address})", 8 * self.schema.size_of(ty))
    }

    fn sibling<'a>(&self, scope: Scope<'a>, name: &Ref) -> (&'a Member, String) {
        match scope {
            Scope::Params(params) => (&params[name.index], format!("a[{}]", params[name.index].offset)),
            Scope::Fields(fields) => {
                let field = &fields[name.index];
                (field, self.load(&field.ty, &format!("p + {}", field.offset)))
            }
        }
    }

    fn count(&self, scope: Scope, count: &Count) -> String {
        let mut code = count.member.as_ref().map_or("0_u64".into(), |member| self.sibling(scope, member).1);
        if count.plus != 0 {
            code = format!("{code}.saturating_add_signed({})", count.plus);
        }
        if let Some(written) = &count.written {
            let (Member { ty: Type::Pointer(ty), .. }, address) = self.sibling(scope, written) else {
                panic!("{written:?}")
            };
            code = format!("written::<u{}>({code}, {address})", 8 * self.schema.size_of(ty));
        }
        code
    }

    /// Records what the pointer `pointer` leads to.
    fn pointee(&mut self, scope: Scope, ty: &Type, pointer: &str) -> String {
        match ty {
            Type::Text => format!("w.text({pointer});"),
            Type::Next => format!("w.next({pointer});"),
            Type::Bytes(size) | Type::Info { size, .. } => format!("w.bytes({pointer}, {});", self.count(scope, size)),
            Type::Pointer(of) => format!("{{ let p = {pointer}; if w.one(p) {{ {} }} }}", self.at(scope, of, "p")),
            Type::List { of, count } => {
                let (size, max) =
                    (self.schema.size_of(of), count.max.map_or("MAX_COUNT".into(), |max| max.to_string()));
                let (count, each) = (self.count(scope, count), self.at(scope, of, "p"));
                format!("for p in w.list({pointer}, {count}, {max}, {size}) {{ {each} }}")
            }
            _ => unreachable!("{ty:?} is not followed"),
        }
    }

    /// Records the value at `address`.
    fn at(&mut self, scope: Scope, ty: &Type, address: &str) -> String {
        match ty {
            Type::Struct(item) => format!("s{}(w, {address});", self.structure(&self.schema.structs[item.index])),
            Type::Array { of, len } => {
                let size = self.schema.size_of(of);
                (0..len.unwrap_or(0)).map(|at| self.at(scope, of, &format!("{address} + {}", at * size))).collect()
            }
            Type::Union { tag, cases } => {
                let tag = self.sibling(scope, tag).1;
                let arms = cases
                    .iter()
                    .map(|case| format!("if is({tag}, {}) {{ {} }}", case.when, self.at(scope, &case.ty, address)));
                arms.collect::<Vec<_>>().join(" else ")
            }
            _ if ty.is_followed() => self.pointee(scope, ty, &self.load(ty, address)),
            Type::Handle(_) => format!("w.push_varying({});", self.load(ty, address)),
            _ => format!("w.push({});", self.load(ty, address)),
        }
    }

    /// The number of the function that records this struct.
    fn structure(&mut self, item: &Struct) -> usize {
        for (at, field) in item.fields.iter().enumerate() {
            let last_enum = item.fields[..at].iter().rposition(|field| matches!(field.ty, Type::Enum(_)));
            let readable = !matches!(&field.ty, Type::Union { tag, .. } if Some(tag.index) != last_enum);
            assert!(readable, "the reader takes the last enum before a union for its tag, but not so in {}", item.name);
        }
        let scope = Scope::Fields(&item.fields);
        let code =
            item.fields.iter().map(|field| self.at(scope, &field.ty, &format!("p + {}", field.offset))).collect();
        self.structs.number(code)
    }

    pub fn params(&mut self, function: &Function, out: bool) -> String {
        let scope = Scope::Params(&function.params);
        followed(function, out).map(|param| self.pointee(scope, &param.ty, &format!("a[{}]", param.offset))).collect()
    }

    /// A function that records any struct of this release that follows a `pNext`.
    pub fn link(&mut self) -> String {
        let schema = self.schema;
        let base = schema.linked(u64::MAX).expect("every release has a bare link");
        let arms: String =
            schema.chained().map(|(stype, item)| format!("{stype} => s{}, ", self.structure(item))).collect();
        format!("|stype| match stype {{ {arms} _ => s{} }}", self.structure(base))
    }
}
