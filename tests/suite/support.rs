//! A scratch folder in which programs run on one runtime, traced or not.

use serde_json::Value;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Output, Stdio};
use std::{env, fs, path::Path, path::PathBuf, sync::LazyLock};
pub use xtask::runtime::Installation;
use xtask::{compile, root, tools};

pub const URSCOPE: &str = env!("CARGO_BIN_EXE_urscope");
pub const LAYER: &str = env!("LAYER_FILE");

/// Whether this is `cargo xtask test --all`. The quick run has only the oldest and the newest release.
pub fn is_full_run() -> bool {
    env::var_os(tools::FULL_RUN).is_some()
}

pub fn releases() -> impl Iterator<Item = &'static str> {
    tools::releases(is_full_run())
}

/// Those of these releases that this run has.
pub fn among(wanted: &[&str]) -> impl Iterator<Item = &'static str> {
    releases().filter(|release| wanted.contains(release))
}

/// A release for each entrance: exported symbols, and posing as the adapter.
pub fn entrances() -> [&'static str; 2] {
    [if is_full_run() { "2025.3" } else { "2025.0" }, "2026.2"]
}

/// The schema of each release that this run has.
pub fn schemas() -> impl Iterator<Item = &'static ur_abi::Release> {
    ur_abi::RELEASES.iter().filter(|release| releases().any(|name| name == release.name))
}

/// Says why a test does not run. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(env::var_os("CI").is_none(), "CI must not skip this test: {reason}");
    skip_anywhere(reason);
}

/// For tests that need a GPU, or a build of upstream's source.
pub fn skip_anywhere(reason: &str) {
    // Not `eprintln!`, whose output is hidden for tests that pass.
    let mut stderr = std::io::stderr();
    writeln!(stderr, "SKIPPED {}: {reason}", std::thread::current().name().unwrap()).unwrap();
}

/// What a test needs, or `None` once it has said why it is skipped.
pub fn needs<T>(installed: anyhow::Result<T>) -> Option<T> {
    installed.map_err(|error| skip(&format!("{error:#}"))).ok()
}

pub fn needs_program(name: &str) -> Option<PathBuf> {
    needs(tools::on_path(name).ok_or_else(|| anyhow::anyhow!("{name} is not on the PATH")))
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Of stdout, each of which is JSON.
    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).expect(&self.err)
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

pub trait Run {
    fn ran(&mut self) -> Ran;

    #[track_caller]
    fn ok(&mut self) -> Ran {
        self.exits(0)
    }

    #[track_caller]
    fn exits(&mut self, code: i32) -> Ran {
        let ran = self.ran();
        assert_eq!(ran.code, Some(code), "{:.6000}\n{:.2000}", ran.err, ran.out);
        ran
    }
}

impl Run for Command {
    fn ran(&mut self) -> Ran {
        self.output().unwrap().into()
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text:.6000}");
}

pub struct Lab {
    pub runtime: Installation,
    folder: tempfile::TempDir,
}

/// The command unpacks its layer here, and not in the user's cache.
static CACHE: LazyLock<PathBuf> = LazyLock::new(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));

impl Lab {
    pub fn new(release: &str) -> Self {
        assert!(releases().any(|name| name == release), "only `cargo xtask test --all` installs {release}");
        Self::with(Installation::of(release).unwrap())
    }

    pub fn latest() -> Self {
        Self::with(Installation::latest().unwrap())
    }

    pub fn with(runtime: Installation) -> Self {
        eprintln!("on {}", runtime.version);
        Self { runtime, folder: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Unpacks one of `tests/recordings`, which holds `rec`.
    pub fn unpack(&self, archive: &str) {
        self.command("tar").arg("-xzf").arg(root().join(format!("tests/recordings/{archive}.tar.gz"))).ok();
    }

    pub fn build(&self, source: &str, flags: &[&str]) -> PathBuf {
        compile::compile(&self.runtime, Path::new("tests/programs").join(source), flags).unwrap()
    }

    pub fn sycl(&self, source: &str) -> PathBuf {
        self.build(source, compile::SYCL)
    }

    pub fn direct(&self, source: &str) -> PathBuf {
        self.build(source, compile::DIRECT)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.runtime.command(program).unwrap();
        command.current_dir(self.folder.path()).env("XDG_CACHE_HOME", &*CACHE).env_remove("RUST_BACKTRACE");
        command
    }

    /// `arguments` is split at spaces.
    pub fn urscope(&self, arguments: &str) -> Command {
        let mut command = self.command(URSCOPE);
        command.args(arguments.split_whitespace());
        command
    }

    /// Records into `rec`.
    pub fn record(&self, flags: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.urscope(&format!("record --force -o rec {flags} --"));
        command.arg(program);
        command
    }

    /// Records one of `tests/python` into `rec`. The lab is that of [`tools::dpnp`].
    pub fn record_python(&self, flags: &str, script: &str) -> Command {
        let mut command = self.record(flags, self.runtime.prefix.join("bin/python"));
        command.arg(python_script(script));
        command
    }

    /// With the layer switched on, and without the command.
    pub fn preloaded(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command.env("LD_PRELOAD", LAYER).env("UR_ENABLE_LAYERS", "UR_LAYER_URSCOPE");
        command
    }

    /// What `print` gives for these arguments.
    pub fn events(&self, arguments: &str) -> Vec<Value> {
        self.urscope(&format!("print --format jsonl {arguments}")).ok().lines()
    }

    /// The calls in `rec`.
    pub fn calls(&self) -> Vec<Value> {
        self.events("rec").into_iter().filter(|event| event["kind"] == "call").collect()
    }

    /// Of `rec`.
    pub fn report(&self) -> Value {
        self.urscope("report rec --format json").ok().json()
    }

    pub fn json(&self, file: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(file)).unwrap()).unwrap()
    }

    /// The rows of each query, from the real Perfetto, which must have imported the trace without loss. A recording
    /// gets there by `urscope view`.
    pub fn perfetto(&self, trace: &str, queries: &[&str]) -> Option<Vec<Value>> {
        needs_program("chromium")?;
        let mut command = Command::new(tools::viewers().unwrap().join("bin/python"));
        command.arg(python_script("perfetto.py")).arg(URSCOPE).arg(self.path(trace));
        command.arg("select name from stats where severity in ('error', 'data_loss') and value > 0");
        let mut answers = command.args(queries).ok().lines();
        assert_eq!(answers.remove(0), serde_json::json!([]), "Perfetto had trouble with {trace}");
        Some(answers)
    }
}

pub fn named<'a>(events: &'a [Value], name: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["name"] == name).collect()
}

pub fn names(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["name"].as_str().unwrap()).collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

/// Starts it, and returns once it has printed a line. It goes on when its stdin is closed.
pub fn started(command: &mut Command) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap() > 0);
    child
}

pub fn python_script(name: &str) -> PathBuf {
    root().join("tests/python").join(name)
}

/// The code blocks of a page in `docs` that are in this language.
pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(root().join("docs").join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.filter(|&(kind, _)| kind == language).map(|(_, code)| code.into()).collect()
}

pub fn duration(event: &Value) -> u64 {
    number(&event["end_ns"]) - number(&event["start_ns"])
}

pub fn of_kind<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["kind"] == kind).collect()
}

/// The line of a file of this project that ends in the comment.
pub fn line_in(file: &str, comment: &str) -> usize {
    let text = fs::read_to_string(xtask::root().join(file)).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!(" {comment}"))).unwrap()
}
