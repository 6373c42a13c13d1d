//! Turns the names in a schema into positions. A schema that links can be indexed without checks.

use crate::{Count, Member, Ref, Schema, Type};
use anyhow::{Context, Result};
use std::collections::HashMap;

#[derive(Default)]
struct Names(HashMap<String, (usize, usize)>);

impl Names {
    fn of<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        Self(names.enumerate().map(|(index, name)| (name.clone(), (index, 0))).collect())
    }

    fn of_members(members: &[Member]) -> Self {
        Self(members.iter().enumerate().map(|(index, member)| (member.name.clone(), (index, member.offset))).collect())
    }

    fn resolve(&self, reference: &mut Ref) -> Result<()> {
        let found = self.0.get(&reference.name).with_context(|| format!("`{}` is unknown", reference.name))?;
        (reference.index, reference.offset) = *found;
        Ok(())
    }
}

struct Linker {
    handles: Names,
    enums: Names,
    structs: Names,
}

impl Linker {
    /// `effects` name the members too.
    fn members(&self, members: &mut [Member], effects: Vec<&mut Ref>) -> Result<()> {
        let siblings = Names::of_members(members);
        effects.into_iter().try_for_each(|param| siblings.resolve(param))?;
        members.iter_mut().try_for_each(|member| self.ty(&mut member.ty, &siblings))
    }

    fn ty(&self, ty: &mut Type, siblings: &Names) -> Result<()> {
        let count = |count: &mut Count| {
            count.member.iter_mut().chain(&mut count.written).try_for_each(|sibling| siblings.resolve(sibling))
        };
        match ty {
            Type::Handle(name) => self.handles.resolve(name),
            Type::Enum(name) | Type::Flags(name) => self.enums.resolve(name),
            Type::Struct(name) => self.structs.resolve(name),
            Type::Array { of, .. } | Type::Pointer(of) => self.ty(of, siblings),
            Type::List { of, count: size } => self.ty(of, siblings).and(count(size)),
            Type::Bytes(size) => count(size),
            Type::Info { query, size } => siblings.resolve(query).and(count(size)),
            Type::Union { tag, cases } => {
                siblings.resolve(tag)?;
                cases.iter_mut().try_for_each(|case| self.ty(&mut case.ty, siblings))
            }
            _ => Ok(()),
        }
    }
}

impl Schema {
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str::<Self>(json)?.link()
    }

    pub fn link(mut self) -> Result<Self> {
        let linker = Linker {
            handles: Names::of(self.handles.iter()),
            enums: Names::of(self.enums.iter().map(|item| &item.name)),
            structs: Names::of(self.structs.iter().map(|item| &item.name)),
        };
        for item in &mut self.structs {
            linker.members(&mut item.fields, Vec::new()).with_context(|| format!("in {}", item.name))?;
        }
        for item in &mut self.functions {
            linker.members(&mut item.params, item.effects.parameters()).with_context(|| format!("in {}", item.name))?;
        }
        for item in &mut self.enums {
            for constant in &mut item.values {
                let Some(ty) = &mut constant.ty else { continue };
                linker.ty(ty, &Names::default()).with_context(|| format!("in {}", constant.name))?;
                if let (Type::Struct(marked), "ur_structure_type_t") = (&*ty, item.name.as_str()) {
                    self.structs[marked.index].stype = Some(constant.value);
                }
            }
        }
        Ok(self)
    }
}
