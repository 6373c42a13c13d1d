//! `cargo xtask`: the commands that set up what they need.

use anyhow::{Result, ensure};
use clap::Parser;
use std::{env, fs, path::PathBuf, process::Command, thread};
use xtask::{compile, import::import, root, runtime::Installation, tools};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install Intel's runtime and CPU device, and trace a SYCL program
    Demo,
    /// Run rustfmt, clippy, ruff and mypy
    Lint,
    /// Install the oldest and the newest release, and run the unit tests and the main paths on them
    Test {
        /// Run every test on every release. That installs 10 GB
        #[arg(long)]
        all: bool,
        /// Passed to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<String>,
    },
    /// Build a wheel that runs on glibc 2.28, and print its path
    Wheel,
    /// Write the layouts of CUPTI's, PTI's and XPTI's records, from their headers
    Layouts {
        /// The folder that holds pti/pti_view.h, such as /opt/intel/oneapi/pti/latest/include
        pti: PathBuf,
    },
    /// Write ur-abi/builds.txt, which lists the loaders that Intel has published, from every version on PyPI
    Builds,
    /// Write the schema of a release to ur-abi/schemas
    Import {
        /// Versions of PyPI's intel-sycl-rt, such as 2026.2.1 [default: those already imported]
        versions: Vec<String>,
    },
}

fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root());
    command
}

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "{:?} failed", command.get_program());
    Ok(())
}

fn demo() -> Result<()> {
    let runtime = Installation::latest()?;
    let mut traced = runtime.command(root().join("target/release/urscope"))?;
    run(cargo().args(["build", "--release", "--locked", "--target-dir", "target"]))?;
    eprintln!("Compiling examples/axpy.cpp");
    let program = compile::compile(&runtime, "examples/axpy.cpp", compile::SYCL)?;
    run(traced.args(["run", "--force", "-o"]).arg(root().join("target/demo.rec")).arg("--").arg(program))
}

fn test(all: bool, args: &[String]) -> Result<()> {
    let test = ["test", "--workspace", "--locked"];
    let installing = thread::spawn(move || tools::install(all));
    let built = run(cargo().args(test).args(["--no-run", "--quiet"]));
    installing.join().expect("it does not panic").and(built)?;
    let mut tests = cargo();
    tests.args(test).args(args).env_remove(tools::FULL_RUN);
    if all {
        tests.env(tools::FULL_RUN, "1").args((!args.iter().any(|arg| arg == "--")).then_some("--"));
        tests.arg("--include-ignored");
    }
    run(&mut tests)
}

fn lint() -> Result<()> {
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo().args(["clippy", "--workspace", "--all-targets", "--locked", "--", "--deny", "warnings"]))?;
    let linters = xtask::cache::pip("linters-1", &["ruff==0.14.*", "mypy==1.18.*", "pandas-stubs==2.*"])?.join("bin");
    let linter = |name, args: &[&str]| run(Command::new(linters.join(name)).current_dir(root()).args(args));
    linter("ruff", &["check"])?;
    linter("ruff", &["format", "--check"])?;
    linter("mypy", &[])
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Demo => demo(),
        Task::Builds => Ok(fs::write(root().join("ur-abi/builds.txt"), xtask::builds::list()?)?),
        Task::Lint => lint(),
        Task::Test { all, args } => test(all, &args),
        Task::Wheel => xtask::wheel::build(true).map(|wheel| println!("{}", wheel.display())),
        Task::Layouts { pti } => {
            let generator =
                ["run", "--quiet", "--locked", "--package", "xtask", "--features", "layouts", "--bin", "layouts"];
            run(cargo().args(generator).arg(std::path::absolute(pti)?))
        }
        Task::Import { mut versions } => {
            if versions.is_empty() {
                versions = ur_abi::RELEASES.iter().map(|release| release.schema().package).collect();
            }
            for version in versions {
                let schema = import(&Installation::install(version.trim())?)?;
                let path = root().join(format!("ur-abi/schemas/{}.json", schema.release));
                fs::write(&path, schema.to_json())?;
                eprintln!("{}: {} functions", path.display(), schema.functions.len());
            }
            Ok(())
        }
    }
}
