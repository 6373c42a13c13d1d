//! Builds C and C++ programs against a release with the system's compiler, and keeps them until a source changes.

use crate::{cache, quietly, root, runtime::Installation};
use anyhow::{Context, Result};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{env, fs, path::Path, path::PathBuf, process::Command};

/// What a host-only SYCL program links. Its kernels are OpenCL C, so no SYCL compiler is needed.
pub const SYCL: &[&str] = &["-lsycl", "-l:libOpenCL.so.1"];
/// What a direct client of UR links.
pub const DIRECT: &[&str] = &["-l:libur_loader.so.0", "-l:libOpenCL.so.1"];
pub const SHARED: &[&str] = &["-shared", "-fPIC"];

/// Runs `build` with the file to write, unless that has been done for this source and these flags.
fn cached(
    runtime: &Installation,
    source: &Path,
    flags: &[&str],
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hash = DefaultHasher::new();
    (fs::read(source).with_context(|| source.display().to_string())?, flags, &runtime.prefix).hash(&mut hash);
    ["CC", "CXX", "CFLAGS", "CXXFLAGS"].iter().filter_map(env::var_os).for_each(|value| value.hash(&mut hash));
    let mut beside =
        fs::read_dir(source.with_file_name(""))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    beside.sort();
    for header in
        beside.iter().filter(|path| path.extension().is_some_and(|extension| extension == "h" || extension == "hpp"))
    {
        fs::read(header)?.hash(&mut hash);
    }
    let folder = root().join(format!("target/fixtures/{}-{:x}", runtime.version, hash.finish()));
    let (output, partial) = (folder.join(source.file_stem().context("a source has a name")?), folder.join("partial"));
    fs::create_dir_all(&folder)?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;
    if !output.exists() {
        build(&partial)?;
        fs::rename(partial, &output)?;
    }
    Ok(output)
}

/// The system's C or C++ compiler, or the one that `CC` or `CXX` names.
fn compiler(is_cpp: bool) -> Result<Command> {
    const TARGET: &str = "x86_64-unknown-linux-gnu";
    let mut build = cc::Build::new();
    build.cpp(is_cpp).host(TARGET).target(TARGET).opt_level(0).debug(false);
    build.no_default_flags(true).cargo_metadata(false).cargo_warnings(false);
    let mut command = build.try_get_compiler()?.to_command();
    command.arg(if is_cpp { "-std=c++17" } else { "-std=gnu11" });
    Ok(command)
}

/// Compiles `source`, a path from the root of the checkout, and returns the program or library.
pub fn compile(runtime: &Installation, source: impl AsRef<Path>, flags: &[&str]) -> Result<PathBuf> {
    let source = root().join(source);
    cached(runtime, &source, flags, |output| {
        let mut command = compiler(source.extension().is_none_or(|extension| extension != "c"))?;
        // The linker looks there for what the runtime's own libraries need.
        command.env("LD_LIBRARY_PATH", env::join_paths(runtime.library_path()?)?);
        command.args(["-g1", "-pthread", "-Wno-deprecated-declarations"]);
        command.args(["-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING", "-DCL_TARGET_OPENCL_VERSION=300"]);
        let include = runtime.prefix.join("include");
        for folder in [runtime.api_header()?.with_file_name(""), include.join("sycl"), include] {
            command.arg("-isystem").arg(folder);
        }
        command.arg(&source).arg("-o").arg(output).arg("-Wl,--as-needed");
        for folder in runtime.library_path()? {
            command.arg("-L").arg(folder);
        }
        quietly(command.args(flags))
    })
}

/// The release that [`for_spirv`], [`for_nvidia`] and [`for_amd`] build against.
pub const GPU_RELEASE: &str = "2025.3";

/// Compiles a SYCL program with its kernels as SPIR-V, at a level such as `-O2`.
pub fn for_spirv(source: impl AsRef<Path>, level: &str) -> Result<PathBuf> {
    with_icpx(source.as_ref(), &[level, "-fsycl", "-gline-tables-only"])
}

/// The same for a shared library, with an image for each kernel, and one more flag.
pub fn library_for_spirv(source: impl AsRef<Path>, flag: &str) -> Result<PathBuf> {
    with_icpx(source.as_ref(), &["-O2", "-fsycl", "-shared", "-fPIC", "-fsycl-device-code-split=per_kernel", flag])
}

/// The same, optimized and with all that a debugger needs.
pub fn for_debugging(source: impl AsRef<Path>) -> Result<PathBuf> {
    with_icpx(source.as_ref(), &["-O2", "-fsycl", "-g"])
}

/// Compiles a SYCL program with kernels for NVIDIA's GPUs. It holds PTX too, which the driver compiles for newer ones.
pub fn for_nvidia(source: impl AsRef<Path>) -> Result<PathBuf> {
    for_gpu(source.as_ref(), ["-fsycl-targets=nvptx64-nvidia-cuda", "-nocudalib", "--cuda-gpu-arch=sm_80"])
}

/// The same for AMD's.
pub fn for_amd(source: impl AsRef<Path>) -> Result<PathBuf> {
    for_gpu(source.as_ref(), ["-fsycl-targets=amdgcn-amd-amdhsa", "-nogpulib", "--offload-arch=gfx90a"])
}

fn for_gpu(source: &Path, [target, no_toolkit, model]: [&str; 3]) -> Result<PathBuf> {
    with_icpx(
        source,
        &["-O2", "-Xarch_host", "-gline-tables-only", "-fsycl", target, no_toolkit, "-Xsycl-target-backend", model],
    )
}

fn with_icpx(source: &Path, flags: &[&str]) -> Result<PathBuf> {
    with_icpx_and(source, flags, None, quietly)
}

/// The compiler, 3.6 GB, is installed if it is needed. It finds the programs in `tools`, and `run` runs it.
pub(crate) fn with_icpx_and(
    source: &Path,
    flags: &[&str],
    tools: Option<PathBuf>,
    run: impl FnOnce(&mut Command) -> Result<()>,
) -> Result<PathBuf> {
    let source = root().join(source);
    cached(&Installation::of(GPU_RELEASE)?, &source, flags, |output| {
        let bin = cache::conda("dpcpp-2025.3", &["dpcpp_linux-64=2025.3.2", "cuda-nvcc-tools=12.9"])?.join("bin");
        // The compiler looks for its GPU libraries one folder too deep.
        _ = std::os::unix::fs::symlink("../lib", bin.join("lib"));
        let path = env::join_paths(
            tools.into_iter().chain([bin.clone()]).chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
        )?;
        run(Command::new(bin.join("icpx")).env("PATH", path).args(flags).arg(&source).arg("-o").arg(output))
    })
}
