//! Builds C and C++ programs against a release with the system's compiler, and keeps them until a source changes.

use crate::{quietly, root, runtime::Runtime};
use anyhow::{Context, Result};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{fs, path::Path, path::PathBuf};

/// What a host-only SYCL program links. Its kernels are OpenCL C, so no SYCL compiler is needed.
pub const SYCL: &[&str] = &["-lsycl", "-l:libOpenCL.so.1"];
/// What a direct client of UR links.
pub const DIRECT: &[&str] = &["-l:libur_loader.so.0", "-l:libOpenCL.so.1"];
pub const SHARED: &[&str] = &["-shared", "-fPIC"];

/// Compiles `source`, a path from the root of the checkout, and returns the program or library.
pub fn compile(runtime: &Runtime, source: impl AsRef<Path>, flags: &[&str]) -> Result<PathBuf> {
    let source = root().join(source);
    let mut hash = DefaultHasher::new();
    (fs::read(&source).with_context(|| source.display().to_string())?, flags, &runtime.prefix).hash(&mut hash);
    let mut beside = fs::read_dir(source.with_file_name(""))?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    beside.sort();
    for header in beside.iter().filter(|path| path.extension().is_some_and(|it| it == "h" || it == "hpp")) {
        fs::read(header)?.hash(&mut hash);
    }
    let folder = root().join(format!("target/fixtures/{}-{:x}", runtime.version, hash.finish()));
    let output = folder.join(source.file_stem().context("a source has a name")?);
    fs::create_dir_all(&folder)?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;
    if !output.exists() {
        let is_c = source.extension().is_some_and(|it| it == "c");
        let mut command = runtime.command(if is_c { "gcc" } else { "g++" })?;
        command.args([
            if is_c { "-std=gnu11" } else { "-std=c++17" },
            "-g1",
            "-pthread",
            "-Wno-deprecated-declarations",
        ]);
        command.args(["-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING", "-DCL_TARGET_OPENCL_VERSION=300"]);
        let include = runtime.prefix.join("include");
        for folder in [runtime.api_header()?.with_file_name(""), include.join("sycl"), include] {
            command.arg("-isystem").arg(folder);
        }
        let partial = folder.join("partial");
        command.arg(&source).arg("-o").arg(&partial).arg("-Wl,--as-needed");
        for folder in runtime.library_path()? {
            command.arg("-L").arg(folder);
        }
        quietly(command.args(flags))?;
        fs::rename(partial, &output)?;
    }
    Ok(output)
}
