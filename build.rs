//! Builds `liburscope.so` for the command to embed, since `cargo install` installs no libraries.

use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    for source in ["adapters", "ur-abi", "ur-host", "ur-layer", "ur-spirv", "ur-trace", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let var = |name| env::var_os(name).expect("Cargo sets it");
    // OUT_DIR is <target>/<profile>/build/<package>/out. All profiles share one layer, which is always optimised.
    let target = PathBuf::from(var("OUT_DIR")).ancestors().nth(4).expect("it is that deep").join("layer");
    let mut cargo = Command::new(var("CARGO"));
    cargo.args(["build", "--locked", "--package", "ur-layer", "--profile", "layer", "--target"]).arg(var("TARGET"));
    cargo.arg("--target-dir").arg(&target).env("CARGO_BUILD_BUILD_DIR", &target);
    // Under clippy, these would have the layer linted and built a second time.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CLIPPY_ARGS");
    assert!(cargo.status().expect("cannot start Cargo").success(), "the layer did not build");

    let layer = target.join(var("TARGET")).join("layer/liburscope.so");
    let bytes = fs::read(&layer).expect("Cargo built it");
    let packed = PathBuf::from(var("OUT_DIR")).join("layer.lz4");
    fs::write(packed, lz4_flex::compress_prepend_size(&bytes)).expect("OUT_DIR can be written");
    println!("cargo::rustc-env=LAYER_FILE={}", layer.display());
    println!("cargo::rustc-env=LAYER_ID={:08x}{:x}", crc32fast::hash(&bytes), bytes.len());
}
