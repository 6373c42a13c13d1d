//! Builds a schema from the text of UR's headers.

mod effects;
mod header;
mod refusals;
mod types;

use crate::{Constant, Effects, Enum, Function, Schema, Struct, Table, Type};
use anyhow::{Context, Result};
use effects::EffectTable;
use header::{Declaration, Header, pattern};
use types::Types;

/// `api` is `ur_api.h`, and `ddi` is `ur_ddi.h`. The schema has no release or package yet.
pub fn import(api: &str, ddi: Option<&str>) -> Result<Schema> {
    let (header, table) = (Header::parse(api), EffectTable::built_in()?);
    let overrides = toml::from_str(include_str!("../../overrides.toml"))?;
    let types = Types { header: &header, overrides, meanings: &table.meanings };
    let mut schema = Schema {
        handles: header.handles.iter().map(|name| types::handle_kind(name)).collect(),
        enums: header.enums.iter().map(|item| enumeration(item, &types)).collect::<Result<_>>()?,
        ..Schema::default()
    };
    for item in &header.structs {
        let fields = types.members(&item.name, &item.pieces)?;
        schema.structs.push(Struct { name: item.name.clone(), size: 0, fields, stype: None });
    }
    schema.functions = header.functions.iter().map(|item| function(item, &types, &schema)).collect::<Result<_>>()?;
    schema.functions.sort_by(|a, b| a.name.cmp(&b.name));
    // 2025.2 declares one function twice.
    schema.functions.dedup_by(|a, b| a.name == b.name);
    schema.enums.retain(|item| item.name != "ur_function_t");
    if let Some(ddi) = ddi {
        schema.tables = tables(&Header::parse(ddi))?;
    }
    let mut schema = schema.link()?;
    lay_out(&mut schema);
    for item in &header.functions {
        let at = schema.functions.partition_point(|function| function.name < item.name);
        schema.functions[at].refusals = refusals::refusals(&schema, &schema.functions[at], &item.comment);
        schema.functions[at].effects = table.effects(&schema.functions[at], item).with_context(|| item.name.clone())?;
    }
    // Again, now that there are offsets and effects.
    schema.link()
}

fn enumeration(item: &Declaration, types: &Types) -> Result<Enum> {
    let mut values = Vec::new();
    for piece in item.pieces.iter().filter(|piece| !piece.code.contains("FORCE_UINT32")) {
        let (name, value) = types::constant(piece)?;
        values.push(Constant { name: name.into(), value, ty: types.of_constant(&piece.comment) });
    }
    values.sort_by_key(|constant| constant.value);
    values.dedup_by_key(|constant| constant.value);
    Ok(Enum { name: item.name.clone(), values })
}

fn function(item: &Declaration, types: &Types, schema: &Schema) -> Result<Function> {
    let squeezed = format!("URFUNCTION{}", item.name[2..].to_uppercase());
    let ids = &schema.enumeration("ur_function_t").context("the header has no ur_function_t")?.values;
    let id = ids.iter().find(|id| id.name.replace('_', "") == squeezed);
    let listed = pattern!(r"(?m)^\s*- ::(UR_RESULT_\w+)").captures_iter(&item.comment);
    let mut results: Vec<u32> = listed.filter_map(|found| schema.value(&found[1])).collect();
    results.sort_unstable();
    results.dedup();
    Ok(Function {
        name: item.name.clone(),
        id: id.with_context(|| format!("{} has no ur_function_t", item.name))?.value,
        params: types.members(&item.name, &item.pieces)?,
        results,
        refusals: Vec::new(),
        effects: Effects::default(),
    })
}

fn tables(ddi: &Header) -> Result<Vec<Table>> {
    let table = |getter: &Declaration| -> Option<Table> {
        let name = getter.pieces.last()?.code.split(' ').next()?;
        let entries = ddi.structs.iter().find(|item| item.name == name)?.pieces.iter();
        let functions = entries.map(|entry| pattern!(r"^ur_pfn(\w+)_t .*").replace(&entry.code, "ur$1").into_owned());
        Some(Table { name: name.into(), getter: getter.name.clone(), functions: functions.collect() })
    };
    ddi.functions.iter().map(|getter| table(getter).with_context(|| format!("no table for {}", getter.name))).collect()
}

fn alignment(schema: &Schema, ty: &Type) -> usize {
    let widest = |types: &mut dyn Iterator<Item = &Type>| types.map(|ty| alignment(schema, ty)).max().unwrap_or(1);
    match ty {
        Type::Struct(item) => widest(&mut schema.structs[item.index].fields.iter().map(|field| &field.ty)),
        Type::Union { cases, .. } => widest(&mut cases.iter().map(|case| &case.ty)),
        Type::Array { of, .. } => alignment(schema, of),
        _ => schema.size_of(ty),
    }
}

/// C declares a struct before any that holds it, so one pass in order is enough.
fn lay_out(schema: &mut Schema) {
    for at in 0..schema.structs.len() {
        let mut item = schema.structs[at].clone();
        let mut widest = 1;
        for field in &mut item.fields {
            let align = alignment(schema, &field.ty);
            field.offset = item.size.next_multiple_of(align);
            item.size = field.offset + schema.size_of(&field.ty).next_multiple_of(align);
            widest = widest.max(align);
        }
        item.size = item.size.next_multiple_of(widest);
        schema.structs[at] = item;
    }
    let mut functions = std::mem::take(&mut schema.functions);
    for function in &mut functions {
        let mut offset = 0;
        for param in &mut function.params {
            param.offset = offset;
            offset += schema.head_words(&param.ty);
        }
    }
    schema.functions = functions;
}
