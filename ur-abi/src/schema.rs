//! What a schema holds. Files keep it as JSON. The layer embeds it in postcard, already linked, which loads
//! faster.

use crate::{Effects, Meaning, Refusal};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Schema {
    /// Such as `2026.2`. For another build it is `build-` and a checksum of its header, or `unknown` without one.
    pub release: String,
    /// The version of the `intel-sycl-rt` package whose headers were read. It is empty for another build.
    pub package: String,
    /// Kinds of handle: `queue` for `ur_queue_handle_t`.
    pub handles: Vec<String>,
    pub enums: Vec<Enum>,
    pub structs: Vec<Struct>,
    pub functions: Vec<Function>,
    /// Empty for releases that ship no `ur_ddi.h`.
    pub tables: Vec<Table>,
}

/// A name, and where the thing that it names is, once the schema is linked. JSON holds only the name.
#[derive(Debug, Clone, Default)]
pub struct Ref {
    pub name: String,
    pub index: usize,
    /// For a parameter or field, its [`Member::offset`].
    pub offset: usize,
}

impl From<&str> for Ref {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

impl Serialize for Ref {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() {
            self.name.serialize(out)
        } else {
            (&self.name, self.index, self.offset).serialize(out)
        }
    }
}

impl<'de> Deserialize<'de> for Ref {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            return Ok(Self { name: String::deserialize(input)?, ..Self::default() });
        }
        let (name, index, offset) = Deserialize::deserialize(input)?;
        Ok(Self { name, index, offset })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Enum {
    pub name: String,
    /// Sorted by value.
    pub values: Vec<Constant>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Constant {
    pub name: String,
    pub value: u32,
    /// What a query with this constant returns, or the struct that this `stype` marks.
    #[serde(rename = "type", default)]
    pub ty: Option<Type>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Struct {
    pub name: String,
    pub size: usize,
    pub fields: Vec<Member>,
    /// The value that its `stype` field should have.
    #[serde(default)]
    pub stype: Option<u32>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// Its `ur_function_t`.
    pub id: u32,
    pub params: Vec<Member>,
    /// The `ur_result_t` values that the header lists for it.
    pub results: Vec<u32>,
    /// The arguments on which the header says that it fails, where the head alone shows them.
    #[serde(default)]
    pub refusals: Vec<Refusal>,
    #[serde(default)]
    pub effects: Effects,
    /// Its parameters are not known, so its calls have no arguments.
    #[serde(default)]
    pub opaque: bool,
}

/// A parameter of a function, or a field of a struct.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    /// In bytes for a field. For a parameter, in the 64-bit words that the parameters before it take when recorded.
    pub offset: usize,
    /// The callee writes through this pointer.
    #[serde(default)]
    pub out: bool,
    #[serde(default)]
    pub optional: bool,
    #[serde(default)]
    pub meaning: Option<Meaning>,
}

/// One of the tables of function pointers through which the loader reaches an adapter.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    /// The C struct.
    pub name: String,
    /// The exported function that fills it.
    pub getter: String,
    pub functions: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Bool,
    U8,
    U32,
    I32,
    U64,
    F32,
    /// A pointer that is never followed: bulk data, device memory, a callback or a native handle.
    Address,
    Handle(Ref),
    Enum(Ref),
    Flags(Ref),
    Struct(Ref),
    /// `T name[len]`. In the type of a query, no length means as many as were returned.
    Array {
        of: Box<Type>,
        len: Option<usize>,
    },
    /// A pointer to a NUL-terminated string.
    Text,
    /// A `pNext` pointer.
    Next,
    /// A pointer to one value.
    Pointer(Box<Type>),
    /// A pointer to `count` values.
    List {
        of: Box<Type>,
        count: Count,
    },
    /// A pointer to this many raw bytes.
    Bytes(Count),
    /// A pointer to bytes whose type follows from the constant in `query`.
    Info {
        query: Ref,
        size: Count,
    },
    /// A union, of which `tag` selects the case. A tag that has no case selects nothing.
    Union {
        tag: Ref,
        cases: Vec<Case>,
    },
}

/// `member + plus`, cut down to what the callee stored in `written`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Count {
    #[serde(default)]
    pub member: Option<Ref>,
    #[serde(default)]
    pub plus: i32,
    #[serde(default)]
    pub written: Option<Ref>,
    /// The API allows no more, so a larger count is a bug and the pointer is not followed.
    #[serde(default)]
    pub max: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Case {
    pub when: u32,
    /// The union's member.
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
}

impl Type {
    /// Whether capture follows this pointer.
    #[inline]
    pub fn is_followed(&self) -> bool {
        use Type::*;
        matches!(self, Text | Next | Pointer(_) | List { .. } | Bytes(_) | Info { .. })
    }
}

impl Enum {
    #[inline]
    pub fn constant(&self, value: u32) -> Option<&Constant> {
        // Most enums count up from zero.
        let at_its_place = self.values.get(value as usize).filter(|constant| constant.value == value);
        at_its_place.or_else(|| {
            self.values.binary_search_by_key(&value, |constant| constant.value).ok().map(|at| &self.values[at])
        })
    }
}

impl Schema {
    /// For a loader with no header. It has only the results that all these `releases` give the same name.
    pub fn of_names<'a>(names: impl IntoIterator<Item = &'a str>, releases: &[Schema]) -> Self {
        let lists: Vec<_> = releases.iter().filter_map(|schema| schema.enumeration("ur_result_t")).collect();
        let is_agreed = |constant: &Constant| {
            lists.iter().filter_map(|old| old.constant(constant.value)).all(|old| old.name == constant.name)
        };
        let mut results = lists.last().copied().cloned();
        results.iter_mut().for_each(|results| results.values.retain(is_agreed));
        let function = |name: &str| Function { name: name.into(), opaque: true, ..Function::default() };
        let functions = names.into_iter().map(function).collect();
        Self { release: "unknown".into(), enums: results.into_iter().collect(), functions, ..Self::default() }
    }

    /// Whether it knows no more of any function than its name.
    pub fn has_only_names(&self) -> bool {
        !self.functions.is_empty() && self.functions.iter().all(|function| function.opaque)
    }

    /// A function that `--data` needs, and that this build has changed.
    pub fn obstacle_to_capture(&self) -> Option<&Function> {
        self.functions.iter().find(|function| function.effects.prevents_capture)
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    pub fn enumeration(&self, name: &str) -> Option<&Enum> {
        self.enums.iter().find(|item| item.name == name)
    }

    /// The value of an enum's constant.
    pub fn value(&self, name: &str) -> Option<u32> {
        self.enums.iter().flat_map(|item| &item.values).find(|item| item.name == name).map(|item| item.value)
    }

    /// The structs that may follow a `pNext`, by `stype`.
    pub fn chained(&self) -> impl Iterator<Item = (u32, &Struct)> {
        self.structs.iter().filter_map(|item| Some((item.stype?, item)))
    }

    /// The struct that has this `stype`. One that is not known is taken for a bare link, so that its chain goes on.
    pub fn linked(&self, stype: u64) -> Option<&Struct> {
        let known = self.chained().find(|&(known, _)| u64::from(known) == stype).map(|(_, item)| item);
        known.or_else(|| self.structs.iter().find(|item| item.name == "ur_base_desc_t"))
    }

    /// `sizeof` in C.
    pub fn size_of(&self, ty: &Type) -> usize {
        match ty {
            Type::Bool | Type::U8 => 1,
            Type::U32 | Type::I32 | Type::F32 | Type::Enum(_) | Type::Flags(_) => 4,
            Type::Struct(item) => self.structs[item.index].size,
            Type::Array { of, len } => self.size_of(of).saturating_mul(len.unwrap_or(1)),
            Type::Union { cases, .. } => cases.iter().map(|case| self.size_of(&case.ty)).max().unwrap_or(0),
            _ => 8,
        }
    }

    /// How many words a parameter takes when recorded, before anything that it points to.
    pub fn head_words(&self, ty: &Type) -> usize {
        match ty {
            Type::Struct(item) => self.structs[item.index].fields.len(),
            _ => 1,
        }
    }

    /// How many words all the parameters of a function take, before anything that they point to.
    pub fn head_len(&self, function: &Function) -> usize {
        function.params.last().map_or(0, |last| last.offset + self.head_words(&last.ty))
    }

    /// JSON with one enum, struct or function per line, so that a diff between releases can be read.
    pub fn to_json(&self) -> String {
        let Value::Object(sections) = without_defaults(serde_json::json!(self)) else { unreachable!() };
        let sections = sections.iter().map(|(key, value)| match value.as_array() {
            Some(items) if items.first().is_some_and(|item| item.is_object()) => {
                format!("\"{key}\":[\n{}\n]", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",\n"))
            }
            _ => format!("\"{key}\":{value}"),
        });
        format!("{{{}}}\n", sections.collect::<Vec<_>>().join(",\n"))
    }
}

fn without_defaults(value: Value) -> Value {
    let is_default = |key: &str, value: &Value| value.is_null() || *value == false || (key == "plus" && *value == 0);
    match value {
        Value::Array(items) => items.into_iter().map(without_defaults).collect(),
        Value::Object(members) => {
            let kept = members.into_iter().filter(|(key, value)| !is_default(key, value));
            kept.map(|(key, value)| (key, without_defaults(value))).collect()
        }
        other => other,
    }
}
