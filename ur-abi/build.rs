//! Lists `schemas/`, so that adding a file there is all that a new release takes.

use std::{env, fs, path::Path};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=schemas");
    let mut files = fs::read_dir("schemas")?.map(|entry| entry?.path().canonicalize()).collect::<Result<Vec<_>, _>>()?;
    files.sort();
    let rows: String = files
        .iter()
        .map(|file| format!("Release {{ name: {:?}, json: include_str!({file:?}) }},", file.file_stem().unwrap()))
        .collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("releases.rs"), format!("&[{rows}]"))
}
