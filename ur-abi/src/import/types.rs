//! From a C declaration, its comment and the overrides to a schema type.

use super::header::{Header, Piece, pattern};
use crate::{Case, Count, Meaning, Member, Ref, Type};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

#[derive(Deserialize)]
pub struct Overrides {
    members: HashMap<String, Override>,
    cases: HashMap<String, String>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
struct Override {
    list: Vec<String>,
    bytes: Option<String>,
    info: Option<String>,
    c: Option<String>,
    plus: i32,
    max: Option<u64>,
}

pub struct Types<'a> {
    pub header: &'a Header,
    pub overrides: Overrides,
    pub meanings: &'a HashMap<String, Meaning>,
    /// Those that have been read so far.
    pub structs: HashSet<&'a str>,
    /// What was left out or left undecoded, and why.
    pub skipped: RefCell<Vec<String>>,
}

/// `queue` for `ur_queue_handle_t`.
pub fn handle_kind(c_name: &str) -> String {
    pattern!(r"^ur_(exp_)?|_handle_t$").replace_all(c_name, "").into_owned()
}

/// The name and value of an enum's constant.
pub fn constant(piece: &Piece) -> Result<(&str, u32)> {
    let (name, value) = piece.code.split_once(" = ").with_context(|| format!("no value in `{}`", piece.code))?;
    let value = if let Some(bit) = pattern!(r"^UR_BIT\((\d+)\)$").captures(value) {
        1_u32.checked_shl(bit[1].parse()?).context("no such bit")?
    } else if let Some(version) = pattern!(r"^UR_MAKE_VERSION\((\d+), (\d+)\)$").captures(value) {
        version[1].parse::<u32>()? << 16 | version[2].parse::<u32>()?
    } else if let Some(hex) = value.strip_prefix("0x") {
        u32::from_str_radix(hex, 16)?
    } else {
        value.parse::<i64>().with_context(|| format!("the value of {name}"))? as u32
    };
    Ok((name, value))
}

/// The C type, name and array length of a parameter or field.
fn split(piece: &Piece) -> Result<(&str, &str, Option<usize>)> {
    let found = pattern!(r"^(.*?) ?(\w+)(?:\[(\d+)\])?$").captures(&piece.code);
    let found = found.with_context(|| format!("cannot read `{}`", piece.code))?;
    let len = found.get(3).map(|len| len.as_str().parse()).transpose()?;
    Ok((found.get(1).unwrap().as_str(), found.get(2).unwrap().as_str(), len))
}

impl Types<'_> {
    /// Notes an error, for the import to go on without that part.
    pub fn skipping<T>(&self, read: Result<T>) -> Option<T> {
        read.map_err(|error| self.skipped.borrow_mut().push(format!("{error:#}"))).ok()
    }

    pub fn plain(&self, c: &str) -> Result<Type> {
        let c = c.trim().trim_start_matches("const ");
        if let Some(pointee) = c.strip_suffix('*') {
            return Ok(match pointee.trim() {
                "void" | "uint8_t" => Type::Address,
                "char" => Type::Text,
                other => Type::Pointer(Box::new(self.plain(other)?)),
            });
        }
        let is_enum = |name: &str| self.header.enums.iter().any(|item| item.name == name);
        let flag = c.replace("_flags_t", "_flag_t");
        Ok(match c {
            "bool" | "ur_bool_t" => Type::Bool,
            "uint8_t" => Type::U8,
            "uint32_t" => Type::U32,
            "int" | "int32_t" => Type::I32,
            "uint64_t" | "size_t" => Type::U64,
            "float" => Type::F32,
            "uintptr_t" => Type::Address,
            _ if flag.ends_with("_flag_t") && is_enum(&flag) => Type::Flags(flag.as_str().into()),
            _ if is_enum(c) => Type::Enum(c.into()),
            _ if self.header.handles.iter().any(|name| name == c) => Type::Handle(handle_kind(c).as_str().into()),
            _ if self.structs.contains(c) => Type::Struct(c.into()),
            _ => {
                // An alias of an alias of an alias may lead round in a circle.
                let aliases = &self.header.aliases;
                let is_short = |name: &&String| aliases.get(*name).is_none_or(|next| !aliases.contains_key(next));
                self.plain(aliases.get(c).filter(is_short).with_context(|| format!("unknown type `{c}`"))?)?
            }
        })
    }

    /// The type that a constant's comment opens with: `[size_t[]]` for a query, `::ur_x_t` for an `stype`.
    pub fn of_constant(&self, comment: &str) -> Option<Type> {
        if let Some(marked) = pattern!(r"^\s*::(ur_\w+_t)\s*$").captures(comment) {
            return self.plain(&marked[1]).ok();
        }
        let found = pattern!(r"^\s*\[(?:::)?([\w *]+)(\[(\d*)\])?\]").captures(comment)?;
        if &found[1] == "char" {
            return Some(Type::Text);
        }
        let ty = self.plain(&found[1]).ok()?;
        Some(match found.get(3) {
            Some(len) => Type::Array { of: Box::new(ty), len: len.as_str().parse().ok() },
            None => ty,
        })
    }

    /// The members of a function or struct. Offsets are left at 0.
    pub fn members(&self, owner: &str, pieces: &[Piece]) -> Result<Vec<Member>> {
        let member = |piece: &Piece| -> Result<Member> {
            let (c, name, len) = split(piece).with_context(|| format!("in {owner}"))?;
            let ty = match self.member_type(owner, piece, pieces).with_context(|| format!("in {owner}.{name}")) {
                read if c.ends_with('*') && len.is_none() => self.skipping(read).unwrap_or(Type::Address),
                read => read?,
            };
            let tags = piece.tags();
            let meaning = self.meanings.get(&format!("{owner}.{name}")).or(self.meanings.get(name)).copied();
            let out = !owner.starts_with("ur_") && ty.is_followed() && tags.contains("out]");
            Ok(Member { name: name.into(), ty, offset: 0, out, optional: tags.contains("[opti"), meaning })
        };
        pieces.iter().map(member).collect()
    }

    fn member_type(&self, owner: &str, piece: &Piece, siblings: &[Piece]) -> Result<Type> {
        let (c, name, len) = split(piece)?;
        let names: Vec<&str> = siblings.iter().map(|piece| Ok(split(piece)?.1)).collect::<Result<_>>()?;
        let none = Override::default();
        let members = &self.overrides.members;
        let rule = members.get(&format!("{owner}.{name}")).or(members.get(name)).unwrap_or(&none);
        let c = rule.c.as_deref().unwrap_or(c);
        // An output's range is a capacity, and the parameter after it receives how much was used.
        let next = names.iter().skip_while(|other| **other != name).nth(1);
        let written = next.filter(|next| pattern!(r"^p(Num\w+|\w*SizeRet)$").is_match(next));
        let written = written.filter(|_| piece.tags().contains("out]")).map(|next| Ref::from(*next));
        let sibling = |name: &str| {
            let at = names.iter().position(|other| *other == name).with_context(|| format!("there is no `{name}`"))?;
            self.plain(split(&siblings[at])?.0)
        };
        let count = |member: Option<&str>| {
            let is_number = |ty: &Type| matches!(ty, Type::U32 | Type::U64);
            ensure!(member.map(sibling).transpose()?.as_ref().is_none_or(is_number), "its count is no number");
            let stored = written.as_ref().map(|written| sibling(&written.name)).transpose()?;
            ensure!(
                stored.is_none_or(|ty| matches!(ty, Type::Pointer(of) if is_number(&of))),
                "its count is no number"
            );
            Ok(Count { member: member.map(Ref::from), plus: rule.plus, written: written.clone(), max: rule.max })
        };
        let info = |query: &str, size| sibling(query).and(Ok(Type::Info { query: query.into(), size: count(size)? }));

        let range = pattern!(r"\[range\(0,\s*(\w+)\)\]").captures(&piece.comment);
        let listed = rule.list.iter().map(String::as_str).find(|count| names.contains(count));
        Ok(if name == "pNext" {
            Type::Next
        } else if let Some(size) = &rule.bytes {
            Type::Bytes(count(Some(size))?)
        } else if let Some(query) = &rule.info {
            info(query, None)?
        } else if let Some(names) = pattern!(r"\[typename\((\w+),\s*(\w+)\)\]").captures(&piece.comment) {
            info(&names[1], Some(&names[2]))?
        } else if let Some(size) = listed.or(range.as_ref().map(|range| range.get(1).unwrap().as_str())) {
            let Type::Pointer(of) = self.plain(c)? else { bail!("a range on `{c}`") };
            Type::List { of, count: count(Some(size))? }
        } else if let Some(tag) = pattern!(r"\[tagged_by\((\w+)\)\]").captures(&piece.comment) {
            let at = names.iter().position(|name| **name == tag[1]).context("its tag is missing")?;
            let is_enum = |name: &&&str| matches!(sibling(name), Ok(Type::Enum(_)));
            let last_enum = names.split(|other| *other == name).next().and_then(|before| before.iter().rfind(is_enum));
            ensure!(last_enum == Some(&names[at]), "readers take the last enum before a union for its tag");
            Type::Union { tag: tag[1].into(), cases: self.cases(c, split(&siblings[at])?.0, siblings)? }
        } else if len.is_some() {
            Type::Array { of: Box::new(self.plain(c)?), len }
        } else {
            self.plain(c)?
        })
    }

    fn cases(&self, union: &str, tag: &str, siblings: &[Piece]) -> Result<Vec<Case>> {
        let union = self.header.unions.iter().find(|item| item.name == union).context("not a union")?;
        let tag = self.header.enums.iter().find(|item| item.name == tag).context("its tag is not an enum")?;
        let mut cases = Vec::new();
        for piece in tag.pieces.iter().filter(|piece| !piece.code.contains("FORCE_UINT32")) {
            let (constant, when) = constant(piece)?;
            let name = self.overrides.cases.get(constant);
            let name = name.with_context(|| format!("{constant} is not among the [cases] of ur-abi/overrides.toml"));
            if let Some(name) = self.skipping(name).filter(|name| !name.is_empty()) {
                let member = union.pieces.iter().find(|piece| split(piece).is_ok_and(|parts| parts.1 == name));
                let member = member.with_context(|| format!("{} has no member {name}", union.name))?;
                cases.push(Case { when, name: name.clone(), ty: self.member_type(&union.name, member, siblings)? });
            }
        }
        // A member that no tag selects still counts for the union's size.
        for (piece, when) in union.pieces.iter().zip((0..=u32::MAX).rev()) {
            let name = split(piece)?.1;
            if !cases.iter().any(|case| case.name == name) {
                cases.push(Case { when, name: name.into(), ty: self.member_type(&union.name, piece, siblings)? });
            }
        }
        Ok(cases)
    }
}
