//! Builds a schema from the text of UR's headers.

mod effects;
mod fit;
mod header;
mod imported;
mod refusals;
mod relied_on;
mod types;

pub use imported::Imported;

use crate::{Constant, Enum, Function, Schema, Struct, Table, Type};
use anyhow::{Context, Result, ensure};
use effects::EffectTable;
use header::{Declaration, Header, pattern};
use types::Types;

/// `api` is `ur_api.h`, and `ddi` is `ur_ddi.h`. The schema has no release or package yet. All of it must be understood.
pub fn import(api: &str, ddi: Option<&str>) -> Result<Schema> {
    let Imported { schema, skipped, .. } = import_leniently(api, ddi)?;
    ensure!(skipped.is_empty(), "{}", skipped.join("\n"));
    Ok(schema)
}

/// [`import`], for any build. A pointer that is not understood is not followed, and a function that is not is opaque.
pub fn import_leniently(api: &str, ddi: Option<&str>) -> Result<Imported> {
    let (header, table) = (Header::parse(api), EffectTable::built_in()?);
    ensure!(
        header.functions.iter().any(|function| function.name == "urLoaderInit"),
        "it does not declare urLoaderInit"
    );
    let (overrides, meanings) = (toml::from_str(include_str!("../../overrides.toml"))?, &table.meanings);
    let mut types = Types { header: &header, overrides, meanings, structs: <_>::default(), skipped: <_>::default() };
    let mut schema =
        Schema { handles: header.handles.iter().map(|name| types::handle_kind(name)).collect(), ..Schema::default() };
    for item in &header.structs {
        if let Some(fields) = types.skipping(types.members(&item.name, &item.pieces)) {
            schema.structs.push(Struct { name: item.name.clone(), size: 0, fields, stype: None });
            types.structs.insert(&item.name);
        }
    }
    ensure!(types.structs.contains("ur_base_desc_t"), "it does not declare ur_base_desc_t");
    schema.enums = header.enums.iter().map(|item| enumeration(item, &types)).collect();
    schema.functions = header.functions.iter().map(|item| function(item, &types, &schema)).collect();
    schema.functions.sort_by(|a, b| a.name.cmp(&b.name));
    // 2025.2 declares one function twice.
    schema.functions.dedup_by(|a, b| a.name == b.name);
    schema.enums.retain(|item| item.name != "ur_function_t");
    schema.tables = ddi.and_then(|ddi| types.skipping(tables(&Header::parse(ddi)))).unwrap_or_default();
    let mut schema = schema.link()?;
    lay_out(&mut schema);
    for item in &header.functions {
        let at = schema.functions.partition_point(|function| function.name < item.name);
        schema.functions[at] = complete(&schema.functions[at], item, &types, &table, &schema);
    }
    let changed = relied_on::disown_changed(&mut schema);
    let mut skipped = types.skipped.take();
    skipped.extend(changed.iter().map(|name| format!("{name} has changed, so urscope only records it")));
    let spelt = |declared: &Declaration| {
        (declared.name.clone(), declared.pieces.iter().map(|piece| fit::spelling(&header, piece)).collect())
    };
    // Again, now that there are offsets and effects.
    Ok(Imported { schema: schema.link()?, skipped, spellings: header.functions.iter().map(spelt).collect() })
}

fn enumeration(item: &Declaration, types: &Types) -> Enum {
    let pieces = item.pieces.iter().filter(|piece| !piece.code.contains("FORCE_UINT32"));
    let constants = pieces.filter_map(|piece| {
        let (name, value) = types.skipping(types::constant(piece))?;
        Some(Constant { name: name.into(), value, ty: types.of_constant(&piece.comment) })
    });
    let mut values: Vec<_> = constants.collect();
    values.sort_by_key(|constant| constant.value);
    values.dedup_by_key(|constant| constant.value);
    Enum { name: item.name.clone(), values }
}

fn function(item: &Declaration, types: &Types, schema: &Schema) -> Function {
    let squeezed = item.name.to_uppercase().replacen("UR", "URFUNCTION", 1);
    let mut ids = schema.enumeration("ur_function_t").into_iter().flat_map(|enumeration| &enumeration.values);
    let id = ids.find(|id| id.name.replace('_', "") == squeezed).map(|id| id.value);
    let listed = pattern!(r"(?m)^\s*- ::(UR_RESULT_\w+)").captures_iter(&item.comment);
    let mut results: Vec<u32> = listed.filter_map(|found| schema.value(&found[1])).collect();
    results.sort_unstable();
    results.dedup();
    let params = types.skipping(types.members(&item.name, &item.pieces));
    Function {
        name: item.name.clone(),
        id: types.skipping(id.with_context(|| format!("{} has no ur_function_t", item.name))).unwrap_or(0),
        opaque: params.is_none(),
        params: params.unwrap_or_default(),
        results,
        ..Function::default()
    }
}

/// Adds what takes the offsets of its parameters.
fn complete(function: &Function, item: &Declaration, types: &Types, table: &EffectTable, schema: &Schema) -> Function {
    let passed =
        schema.places(function).with_context(|| format!("cannot tell where the arguments of {} go", item.name));
    if function.opaque || types.skipping(passed).is_none() {
        return Function { params: Vec::new(), opaque: true, ..function.clone() };
    }
    Function {
        refusals: refusals::refusals(schema, function, &item.comment),
        effects: types.skipping(table.effects(function, item).with_context(|| item.name.clone())).unwrap_or_default(),
        ..function.clone()
    }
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
