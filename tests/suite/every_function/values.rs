//! Makes up a value of any type, as a C initialiser and as the JSON that should be printed for it.

use serde_json::{Map, Value, json};
use std::collections::HashMap;
use ur_abi::{Count, Member, Schema, Struct, Type};

pub struct Values<'a> {
    pub schema: &'a Schema,
    pub random: fastrand::Rng,
    /// The length of lists and bytes, where the API allows it.
    pub length: u64,
    /// Turns through the structs that can be chained, and the cases of unions.
    pub turn: usize,
    pub depth: usize,
    /// Where handles and addresses lie.
    pub addresses: (u64, u64),
}

pub type Made = (String, Value);

pub fn c_type(ty: &Type) -> &str {
    match ty {
        Type::Bool | Type::U8 => "uint8_t",
        Type::U32 | Type::Enum(_) | Type::Flags(_) => "uint32_t",
        Type::I32 => "int32_t",
        Type::U64 => "uint64_t",
        Type::F32 => "float",
        Type::Struct(item) => &item.name,
        _ => "void *",
    }
}

fn count_of(ty: &Type) -> Vec<&Count> {
    match ty {
        Type::List { count, .. } | Type::Bytes(count) | Type::Info { size: count, .. } => vec![count],
        Type::Union { cases, .. } => cases.iter().flat_map(|case| count_of(&case.ty)).collect(),
        _ => Vec::new(),
    }
}

impl Values<'_> {
    /// The values of the members that count others.
    pub fn counts(&self, members: &[Member]) -> HashMap<usize, u64> {
        let mut counts = HashMap::new();
        for count in members.iter().flat_map(|member| count_of(&member.ty)) {
            let length = if count.max.is_some() || self.depth > 1 { 3 } else { self.length };
            counts.extend(count.member.as_ref().map(|member| (member.index, length)));
        }
        counts
    }

    pub fn len(count: &Count, counts: &HashMap<usize, u64>) -> u64 {
        count.member.as_ref().map_or(0, |member| counts[&member.index]).saturating_add_signed(count.plus.into())
    }

    pub fn array(&mut self, of: &Type, len: u64) -> Made {
        let (c, json): (Vec<_>, Vec<_>) = (0..len).map(|_| self.value(of, &HashMap::new())).unzip();
        (format!("{{{}}}", c.join(", ")), json.into())
    }

    /// As a pointer to them.
    pub fn list(&mut self, of: &Type, len: u64) -> Made {
        let (c, json) = self.array(of, len);
        (format!("({}[]){c}", c_type(of)), json)
    }

    pub fn bytes(&mut self, len: u64) -> Made {
        // Upstream's log takes some of them for addresses.
        let words = std::iter::repeat_with(|| self.random.u64(self.addresses.0..self.addresses.1));
        let bytes: Vec<_> = words.flat_map(u64::to_le_bytes).take(len as usize).collect();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        (format!("(uint8_t[]){{{}}}", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(",")), hex.into())
    }

    pub fn value(&mut self, ty: &Type, counts: &HashMap<usize, u64>) -> Made {
        let number = |value: Value| (format!("{value}"), value);
        match ty {
            Type::Bool => number(self.random.bool().into()),
            Type::U8 => number(self.random.u8(..).into()),
            Type::U32 => number(self.random.u32(..).into()),
            Type::I32 => number(self.random.i32(i32::MIN + 1..).into()),
            Type::F32 => number((f64::from(self.random.u8(..)) + 0.5).into()),
            Type::U64 => {
                let value = self.random.u64(..) >> (8 * self.random.u32(..8));
                (format!("{value}u"), value.into())
            }
            Type::Address | Type::Handle(_) => {
                let address = format!("{:#x}", self.random.u64(self.addresses.0..self.addresses.1));
                (format!("(void *){address}"), address.into())
            }
            Type::Enum(item) | Type::Flags(item) => {
                let values = self.schema.enums[item.index].values.iter();
                let values: Vec<_> =
                    values.filter(|constant| matches!(ty, Type::Enum(_)) || constant.value.is_power_of_two()).collect();
                self.random
                    .choice(values)
                    .map_or(("0".into(), "0".into()), |constant| (constant.name.clone(), constant.name.clone().into()))
            }
            Type::Text => {
                let text: String = (0..self.length).map(|_| self.random.alphanumeric()).collect();
                (format!("\"{text}\""), text.into())
            }
            Type::Struct(item) => self.structure(&self.schema.structs[item.index], false),
            Type::Array { of, len } => self.array(of, len.unwrap() as u64),
            Type::Pointer(of) => {
                let (c, json) = self.list(of, 1);
                (c, json[0].clone())
            }
            Type::List { of, count } => self.list(of, Self::len(count, counts)),
            Type::Bytes(count) => self.bytes(Self::len(count, counts)),
            Type::Next if self.depth > 2 => ("0".into(), Value::Null),
            Type::Next => {
                let chained: Vec<_> = self.schema.chained().collect();
                self.turn += 1;
                let (_, item) = chained[self.turn % chained.len()];
                let (c, json) = self.structure(item, true);
                (format!("&({}){c}", item.name), json)
            }
            Type::Info { .. } | Type::Union { .. } => unreachable!("they depend on a sibling"),
        }
    }

    fn constant(&self, enumeration: &Type, value: u32) -> Made {
        let Type::Enum(item) = enumeration else { unreachable!() };
        let name = &self.schema.enums[item.index].constant(value).unwrap().name;
        (name.clone(), name.clone().into())
    }

    pub fn structure(&mut self, item: &Struct, chained: bool) -> Made {
        self.depth += 1;
        let counts = self.counts(&item.fields);
        let union = item.fields.iter().find_map(|field| match &field.ty {
            Type::Union { tag, cases } => Some((tag.index, &cases[self.random.usize(..cases.len())])),
            _ => None,
        });
        let (mut c, mut json) = (Vec::new(), Map::new());
        for (at, field) in item.fields.iter().enumerate() {
            let mut path = field.name.clone();
            let (init, value) = match (&field.ty, union, item.stype) {
                _ if counts.contains_key(&at) => (counts[&at].to_string(), json!(counts[&at])),
                (ty, _, Some(stype)) if at == 0 => self.constant(ty, stype),
                (ty, Some((tag, case)), _) if tag == at => self.constant(ty, case.when),
                (Type::Union { .. }, Some((_, case)), _) => {
                    path += &format!(".{}", case.name);
                    self.value(&case.ty, &counts)
                }
                (ty, ..) => self.value(ty, &counts),
            };
            c.push(format!(".{path} = {init}"));
            if !(value.is_null() || at == 0 && item.stype.is_some() && !chained) {
                json.insert(field.name.clone(), value);
            }
        }
        self.depth -= 1;
        (format!("{{{}}}", c.join(", ")), json.into())
    }
}
