//! What a schema holds. Files keep it as JSON. The layer embeds it in Borsh, already linked, which loads faster.

use crate::Refusal;
use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Schema {
    /// Such as `2026.2`.
    pub release: String,
    /// The version of the `intel-sycl-rt` package whose headers were read.
    pub package: String,
    /// Kinds of handle: `queue` for `ur_queue_handle_t`.
    pub handles: Vec<String>,
    pub enums: Vec<Enum>,
    pub structs: Vec<Struct>,
    pub functions: Vec<Function>,
    /// Empty for releases that ship no `ur_ddi.h`.
    pub tables: Vec<Table>,
}

/// A name, and the position of what it names once the schema is linked.
#[derive(Debug, Clone, Default, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
#[serde(transparent)]
pub struct Ref {
    pub name: String,
    #[serde(skip)]
    pub index: usize,
}

impl From<&str> for Ref {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), index: 0 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Enum {
    pub name: String,
    /// Sorted by value.
    pub values: Vec<Constant>,
}

#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Constant {
    pub name: String,
    pub value: u32,
    /// What a query with this constant returns, or the struct that this `stype` marks.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub ty: Option<Type>,
}

#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Struct {
    pub name: String,
    pub size: usize,
    pub fields: Vec<Member>,
    /// The value that its `stype` field should have.
    #[serde(skip)]
    pub stype: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Function {
    pub name: String,
    /// Its `ur_function_t`.
    pub id: u32,
    pub params: Vec<Member>,
    /// The `ur_result_t` values that the header lists for it.
    pub results: Vec<u32>,
    /// The arguments on which the header says that it fails, where the head alone shows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Refusal>,
}

/// A parameter of a function, or a field of a struct.
#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Member {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    /// In bytes for a field. For a parameter, in the 64-bit words that the parameters before it take when recorded.
    pub offset: usize,
    /// The callee writes through this pointer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// One of the tables of function pointers through which the loader reaches an adapter.
#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Table {
    /// The C struct.
    pub name: String,
    /// The exported function that fills it.
    pub getter: String,
    pub functions: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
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
#[derive(Debug, Clone, Default, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Count {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Ref>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub plus: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Ref>,
    /// The API allows no more, so a larger count is a bug and the pointer is not followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<u64>,
}

fn is_zero(value: &i32) -> bool {
    *value == 0
}

#[derive(Debug, Clone, Serialize, Deserialize, BorshSerialize, BorshDeserialize)]
pub struct Case {
    pub when: u32,
    /// The union's member.
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
}

impl Type {
    /// Whether capture follows this pointer.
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
        at_its_place.or_else(|| self.values.binary_search_by_key(&value, |it| it.value).ok().map(|at| &self.values[at]))
    }
}

impl Schema {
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
        let serde_json::Value::Object(sections) = serde_json::json!(self) else { unreachable!() };
        let sections = sections.iter().map(|(key, value)| match value.as_array() {
            Some(items) if items.first().is_some_and(|item| item.is_object()) => {
                format!("\"{key}\":[\n{}\n]", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",\n"))
            }
            _ => format!("\"{key}\":{value}"),
        });
        format!("{{{}}}\n", sections.collect::<Vec<_>>().join(",\n"))
    }
}
