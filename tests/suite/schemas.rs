//! The schemas say what Intel's packages say.

use crate::support::*;
use std::{fmt::Write, fs};
use ur_abi::SHARED_LOADER;

#[test]
fn each_is_what_its_header_gives() {
    for release in schemas() {
        let imported = xtask::import::import(&Installation::of(release.name).unwrap()).unwrap();
        assert!(imported.to_json() == release.json, "{} is out of date: run `cargo xtask import`", release.name);
    }
}

#[test]
fn each_loader_is_identified() {
    for release in releases() {
        let lib = Installation::of(release).unwrap().lib();
        let found =
            |name| ur_host::loader_in(&lib.join(name)).map(|loader| (loader.built_in, loader.release.unwrap().name));
        assert_eq!(found(SHARED_LOADER), Some((false, release)));
        assert_eq!(found("libsycl.so"), (release >= "2026.2").then_some((true, release)));
    }
}

#[test]
fn layouts_and_constants_are_the_c_compilers() {
    for release in schemas() {
        let (lab, schema) = (Lab::new(release.name), release.schema());
        let header = if schema.tables.is_empty() { "ur_api.h" } else { "ur_ddi.h" };
        let mut code = format!("#include <stdbool.h>\n#include <stddef.h>\n#include <{header}>\nint main() {{}}\n");
        let mut check =
            |what: String, value: usize| writeln!(code, "_Static_assert({what} == {value}, \"\");").unwrap();
        for item in &schema.structs {
            check(format!("sizeof({})", item.name), item.size);
            for field in &item.fields {
                check(format!("offsetof({}, {})", item.name, field.name), field.offset);
                if !matches!(field.ty, ur_abi::Type::Union { .. }) {
                    check(format!("sizeof((({} *)0)->{})", item.name, field.name), schema.size_of(&field.ty));
                }
            }
        }
        for constant in schema.enums.iter().flat_map(|item| &item.values) {
            check(format!("(unsigned){}", constant.name), constant.value as usize);
        }
        for table in &schema.tables {
            check(format!("sizeof({})", table.name), 8 * table.functions.len());
        }
        assert!(code.lines().count() > 1000);
        fs::write(lab.path("layouts.c"), code).unwrap();
        xtask::compile::compile(&lab.runtime, lab.path("layouts.c"), &[]).unwrap();
    }
}
