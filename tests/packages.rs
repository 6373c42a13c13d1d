//! urscope as CMake and pip install it: `cargo xtask test --test packages`.

#[path = "suite/support.rs"]
#[allow(dead_code)]
mod support;

use serde_json::json;
use std::{fs, path::Path, process::Command};
use support::*;
use xtask::{cache, root, tools};

#[test]
fn a_cmake_project_uses_the_installed_tree() {
    let lab = Lab::latest();
    let tool = |name| lab.command(tools::builders().unwrap().join("bin").join(name));
    let target = format!("-DURSCOPE_CARGO_TARGET_DIR={}", root().join("target").display());
    tool("cmake").args(["-B", "build", "-DCMAKE_INSTALL_LIBDIR=lib", &target, "-S"]).arg(root()).ok();
    tool("cmake").args(["--build", "build"]).env_remove("LD_LIBRARY_PATH").ok();
    tool("cmake").args(["--install", "build", "--prefix"]).arg(lab.path("installed")).ok();
    fs::rename(lab.path("installed"), lab.path("moved")).unwrap();

    let (source, tour) = (root().join("tests/consumer"), lab.sycl("tour.cpp"));
    let tested = |more: &[&str]| {
        let mut configure = tool("cmake");
        configure.env("CMAKE_PREFIX_PATH", lab.path("moved")).arg(format!("-DSYCL_PROGRAM={}", tour.display()));
        configure.args(more).args(["-B", "consumer", "-S"]).arg(&source).ok();
        tool("cmake").args(["--build", "consumer"]).ok();
        tool("ctest").args(["--test-dir", "consumer", "--verbose"]).ok().out
    };
    let plain = tested(&[]);
    assert!(plain.contains("tracing: 0") && !plain.contains("API timing"), "{plain}");
    let traced = tested(&["-DURSCOPE_TRACE_TESTS=ON"]);
    ["tracing: 1", "API timing", "host to device", "Device timing", "axpy"]
        .iter()
        .for_each(|part| assert_has(&traced, part));

    assert_has(&tested(&["-DURSCOPE_CHECK_TESTS=ON"]), "0 errors, ");

    let Some(pkg_config) = needs_program("pkg-config") else { return };
    let ask = |flags: &[&str]| {
        let mut command = Command::new(&pkg_config);
        command
            .env("PKG_CONFIG_PATH", lab.path("moved/lib/pkgconfig"))
            .args(flags)
            .arg("urscope")
            .ok()
            .out
            .trim()
            .to_owned()
    };
    lab.command("cc").arg(source.join("hello.c")).args(ask(&["--cflags", "--libs"]).split(' ')).ok();
    assert_eq!(lab.preloaded(lab.path("a.out")).env("LD_PRELOAD", ask(&["--variable=layer"])).ok().out, "tracing: 1\n");
    assert_has(&lab.command(ask(&["--variable=command"])).arg("--version").ok().out, &ask(&["--modversion"]));
}

/// What `ld.so` of glibc 2.28 makes of these arguments, with that release's libraries before the system's.
fn on_old_glibc(lab: &Lab, folder: &Path) -> Command {
    let mut command = lab.command(folder.join("ld-linux-x86-64.so.2"));
    command.arg("--library-path").arg(std::env::join_paths([folder, Path::new("/usr/lib64")]).unwrap());
    command
}

#[test]
fn the_wheel_has_the_command_and_the_package() {
    let (wheel, lab) = (xtask::wheel::build(false).unwrap(), Lab::with(tools::dpnp().unwrap()));
    assert_has(&wheel.to_string_lossy(), "py3-none-manylinux_2_28_x86_64");
    let (prefix, urscope) = (lab.path("env"), lab.path("env/bin/urscope"));
    let with_frames = format!("{}[frames]", wheel.display());
    cache::venv(&prefix, &[&with_frames, "intel-cmplr-lib-ur==2026.2.1", "nvidia-cuda-cupti-cu12"]).unwrap();
    cache::pip_into(&prefix, &["--no-deps", "intel-pti"]).unwrap();

    let found = lab.command(&urscope).env_remove("LD_LIBRARY_PATH").arg("doctor").ok().out;
    for topic in ["UR ", "CUPTI ", "PTI "] {
        assert_has(found.lines().find(|line| line.starts_with(topic)).unwrap(), prefix.to_str().unwrap());
    }

    // It borrows dpnp from the environment that has it.
    let packages = fs::read_dir(lab.runtime.lib()).unwrap().map(|entry| entry.unwrap().path().join("site-packages"));
    let packages = packages.into_iter().find(|path| path.is_dir()).unwrap();
    let (python, script) = (prefix.join("bin/python"), python_script("annotated.py"));
    assert_eq!(lab.command(&python).arg(&script).env("PYTHONPATH", &packages).ok().out, "False\n");
    let mut record = lab.command(&urscope);
    record.args(["record", "-o", "rec", "--"]).args([&python, &script]).env("PYTHONPATH", &packages);
    assert_eq!(record.ok().out, "True\n");
    let read = lab.command(&python).arg(&script).arg("rec").env_remove("LD_LIBRARY_PATH").ok().lines();
    assert_eq!(read[0], json!([lab.calls().len(), 2, {"epoch/étape": 2}, ["epoch", "étape", "étape", "end"]]));
    assert_has(read[1].as_str().unwrap(), "missing.rec");

    let Some(old) = needs(tools::old_glibc()) else { return };
    let layer = lab.command(&urscope).arg("layer-path").ok().out;
    let report = on_old_glibc(&lab, &old)
        .arg(&urscope)
        .args(["report", "rec"])
        .env("LD_PRELOAD", layer.trim())
        .env("LD_BIND_NOW", "1")
        .ok();
    assert_has(&report.out, "API timing");
    assert!(!report.err.contains("GLIBC") && !report.err.contains("preload"), "{}", report.err);
}
