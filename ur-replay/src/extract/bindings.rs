//! Writes `ur.hpp`: the functions, structs and constants of UR that a reproducer names, as each release has them.

use std::collections::BTreeSet;
use ur_abi::{Function, RELEASES, Schema, Struct, Type};

const TEMPLATE: &str = include_str!("ur.template");

/// The items in quotes, between braces.
fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format!("{{{}}}", names.into_iter().map(|name| format!("\"{name}\"")).collect::<Vec<_>>().join(", "))
}

fn c_type(ty: &Type) -> &'static str {
    match ty {
        Type::Bool => "bool",
        Type::U8 => "uint8_t",
        Type::I32 => "int32_t",
        Type::U32 | Type::Enum(_) | Type::Flags(_) => "uint32_t",
        Type::U64 => "uint64_t",
        Type::F32 | Type::Struct(_) | Type::Union { .. } => unreachable!("the harness passes none by value"),
        _ => "void *",
    }
}

fn call(function: &Function) -> String {
    let arguments =
        function.params.iter().map(|param| format!(", get<{}>(named, \"{}\")", c_type(&param.ty), param.name));
    format!("call(\"{}\"{})", function.name, arguments.collect::<String>())
}

/// The name, offset and size of each number or pointer in a value. One inside another has a name such as `value.pointer`.
fn leaves(schema: &Schema, name: String, offset: usize, ty: &Type) -> Vec<(String, usize, usize)> {
    let inner = |member: &str, at: usize, ty| leaves(schema, format!("{name}.{member}"), offset + at, ty);
    match ty {
        Type::Struct(item) => schema.structs[item.index]
            .fields
            .iter()
            .flat_map(|field| inner(&field.name, field.offset, &field.ty))
            .collect(),
        Type::Union { cases, .. } => cases.iter().flat_map(|case| inner(&case.name, 0, &case.ty)).collect(),
        _ => vec![(name, offset, schema.size_of(ty))],
    }
}

fn pack(schema: &Schema, item: &Struct) -> String {
    let fields = item.fields.iter().flat_map(|field| leaves(schema, field.name.clone(), field.offset, &field.ty));
    let fields: Vec<_> = fields.map(|(name, offset, size)| format!("{{\"{name}\", {offset}, {size}}}")).collect();
    format!("pack({}, named, {}, {{{}}})", item.size, item.stype.unwrap_or(0), fields.join(", "))
}

/// How the C++ function for this name is declared, and what it returns on this release.
fn binding(schema: &Schema, name: &str) -> Option<(String, String)> {
    if let Some(function) = schema.function(name) {
        Some((format!("Result {name}(const Named &named)"), call(function)))
    } else if let Some(item) = schema.structs.iter().find(|item| item.name == name) {
        Some((format!("Bytes {name}(const Named &named)"), pack(schema, item)))
    } else {
        Some((format!("Word {name}()"), schema.value(name)?.to_string()))
    }
}

/// Releases that agree share a line. `None` if no release has the name.
fn definition(schemas: &[Schema], name: &str) -> Option<String> {
    let (mut declaration, mut forms) = (None, Vec::<(String, Vec<&str>)>::new());
    for schema in schemas {
        let Some((declared, value)) = binding(schema, name) else { continue };
        declaration = Some(declared);
        match forms.iter_mut().find(|(known, _)| *known == value) {
            Some((_, releases)) => releases.push(&schema.release),
            None => forms.push((value, vec![&schema.release])),
        }
    }
    let body = match &forms[..] {
        [(value, releases)] if releases.len() == schemas.len() => format!("    return {value};\n"),
        _ => {
            let line = |(value, releases): &(String, Vec<&str>)| {
                format!("    if (among({}))\n        return {value};\n", quoted(releases.iter().copied()))
            };
            format!("{}    lacks(\"{name}\");\n", forms.iter().map(line).collect::<String>())
        }
    };
    Some(format!("inline {} {{\n{body}}}\n\n", declaration?))
}

/// The functions that tell a release from the others.
fn telling<'a>(schemas: &'a [Schema], schema: &'a Schema) -> BTreeSet<&'a str> {
    let names = schema.functions.iter().map(|function| function.name.as_str());
    names.filter(|name| schemas.iter().any(|other| other.function(name).is_none())).collect()
}

/// What follows `ur::` in C++ code.
fn names_in(code: &str) -> BTreeSet<&str> {
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    code.split("ur::").skip(1).filter_map(|rest| rest.split(is_end).next()).collect()
}

fn schemas() -> Vec<Schema> {
    RELEASES.iter().map(|release| release.schema()).collect()
}

/// The header that this C++ code needs.
pub fn header(code: &str) -> String {
    let schemas = schemas();
    let definitions: String = names_in(code).into_iter().filter_map(|name| definition(&schemas, name)).collect();
    let release = |schema: &Schema| format!("    {{\"{}\", {}}},\n", schema.release, quoted(telling(&schemas, schema)));
    let releases: String = schemas.iter().map(release).collect();
    TEMPLATE.replace(
        "{generated}",
        &format!("{definitions}inline const std::vector<Release> RELEASES = {{\n{releases}}};\n"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const HARNESS: &str = include_str!("harness.hpp");

    #[test]
    fn releases_that_the_reproducer_cannot_tell_apart_are_called_alike() {
        let schemas = schemas();
        for (one, other) in schemas.iter().flat_map(|one| schemas.iter().map(move |other| (one, other))) {
            if telling(&schemas, one) == telling(&schemas, other) {
                for name in names_in(HARNESS) {
                    assert_eq!(binding(one, name), binding(other, name), "{} and {}", one.release, other.release);
                }
            }
        }
    }

    /// A name that is misspelt would be ignored, and its parameter would get zero.
    #[test]
    fn the_harness_names_only_parameters_and_fields_that_exist() {
        let header = header(HARNESS);
        let names: BTreeSet<_> = HARNESS.split("{\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(names.contains("pGlobalWorkSize") && names.contains("value.memObjTuple.flags"));
        for name in names {
            assert!(
                header.contains(&format!("named, \"{name}\")")) || header.contains(&format!("{{\"{name}\", ")),
                "{name}"
            );
        }
    }

    #[test]
    fn each_release_gets_its_own_signature() {
        let text = definition(&schemas(), "urPlatformGet").unwrap();
        let lines: Vec<_> = text.lines().collect();
        assert!(lines[1].contains("2025.2") && lines[2].contains(r#"get<uint32_t>(named, "NumAdapters")"#), "{text}");
        assert!(lines[3].contains("2025.3") && lines[4].contains(r#"get<void *>(named, "hAdapter")"#), "{text}");
    }
}
