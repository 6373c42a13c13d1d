//! Lists `schemas/`, so that adding a file there is all that a new release takes.

use anyhow::{Context, Result};
use std::{env, fs, path::Path};

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=schemas");
    let mut files =
        fs::read_dir("schemas")?.map(|entry| entry?.path().canonicalize()).collect::<Result<Vec<_>, _>>()?;
    files.sort();
    let mut rows = String::new();
    for file in files {
        let schema: serde_json::Value = serde_json::from_slice(&fs::read(&file)?)?;
        let functions = schema["functions"].as_array().context("a schema lists functions")?;
        let functions: Vec<_> = functions.iter().filter_map(|function| function["name"].as_str()).collect();
        let name = &schema["release"];
        rows += &format!("Release {{ name: {name}, json: include_str!({file:?}), functions: &{functions:?} }},");
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("releases.rs"), format!("&[{rows}]"))?)
}
