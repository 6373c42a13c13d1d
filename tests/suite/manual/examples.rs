//! Runs the manual's sessions on the real runtime. In what they show, `…` stands for any text, and a figure for any figure.

use crate::support::*;
use regex::Regex;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fs, os::unix::fs::symlink, path::Path};
use xtask::{compile, root};

const EXAMPLE: &str = "examples/faults.cpp";
/// How long a program in the background may take to reach the state that the page shows.
const PATIENCE: Duration = Duration::from_secs(120);

/// Matches a line of a page, whatever its times, shares, addresses and ids. Lines of source and other counts must be equal.
fn pattern(shown: &str) -> Regex {
    const TIME: &str = r"[\d.]+ (?:s|ms|µs|ns)\b";
    const NUMBER: &str = r"(?:0x[0-9a-f]+|[\d.]+)";
    let varying = format!(
        r"{TIME}|0x[0-9a-f]+|\d+\.\d\d\b|\d+%|\B#\d+|\d+ (?:calls|entry)|(?:[Pp]rocess|Thread|called) \d+|…|\s+"
    );
    let (mut pattern, mut rest) = (String::new(), shown.trim());
    let (varying, time, number) =
        (Regex::new(&varying).unwrap(), Regex::new(TIME).unwrap(), Regex::new(NUMBER).unwrap());
    while let Some(found) = varying.find(rest) {
        pattern += &regex::escape(&rest[..found.start()]);
        pattern += &match found.as_str() {
            "…" => ".*".into(),
            text if text.trim().is_empty() => " +".into(),
            text if time.is_match(text) => TIME.into(),
            text => number.replace(text, regex::NoExpand(NUMBER)).into_owned(),
        };
        rest = &rest[found.end()..];
    }
    Regex::new(&format!("^ *{pattern}{}$", regex::escape(rest))).unwrap()
}

/// The first line of `shown` that `printed` does not have after the lines before it.
fn first_missing<'a>(shown: &'a str, printed: &str) -> Option<&'a str> {
    let mut printed = printed.lines();
    shown.lines().filter(|line| !["", "…"].contains(&line.trim())).find(|line| {
        let pattern = pattern(line);
        !printed.any(|line| pattern.is_match(line))
    })
}

/// A command that ends in `&`. It is stopped even if the test fails, since its program never ends.
struct Background(Child);

impl Drop for Background {
    fn drop(&mut self) {
        _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id() as i32), nix::sys::signal::SIGTERM);
        _ = self.0.wait();
    }
}

fn shell(lab: &Lab, line: &str) -> Command {
    let path = format!("{}:{}", Path::new(URSCOPE).parent().unwrap().display(), env::var("PATH").unwrap());
    let mut shell = lab.command("sh");
    shell.env("PATH", path).args(["-c", &format!("exec env {line} 2>&1")]);
    shell
}

fn run_session(session: &str) {
    let (name, lab, program) = if session.contains("./app ") {
        ("app", Lab::new(compile::GPU_RELEASE), compile::for_debugging(EXAMPLE).unwrap())
    } else {
        let (name, lab) = (if session.contains("./tour") { "tour" } else { "ordeals" }, Lab::latest());
        let program = lab.sycl(&format!("{name}.cpp"));
        (name, lab, program)
    };
    symlink(program, lab.path(name)).unwrap();
    let mut background = None;
    for step in format!("\n{session}").split("\n$ ").skip(1) {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        if let Some(line) = line.strip_suffix('&') {
            background = Some(Background(shell(&lab, line).spawn().unwrap()));
            continue;
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            let printed = shell(&lab, line).ran().out;
            let Some(missing) = first_missing(shown, &printed) else { break };
            assert!(background.is_some() && Instant::now() < deadline, "`{line}` has no {missing:?} in:\n{printed}");
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

/// Those that run the example, which takes a SYCL compiler, or the others.
fn sessions(run_the_example: bool) -> Vec<String> {
    let blocks =
        ["slow.md", "wrong.md", "stuck.md", "check.md"].into_iter().flat_map(|page| code_blocks(page, "console"));
    blocks.filter(|session| session.contains("./app ") == run_the_example).collect()
}

#[test]
#[ignore = "needs a SYCL compiler: cargo xtask test --all"]
fn the_three_worked_examples_print_what_their_pages_show() {
    let sessions = sessions(true);
    assert_eq!(sessions.len(), 3);
    sessions.iter().for_each(|session| run_session(session));
}

#[test]
fn the_other_sessions_print_what_their_pages_show() {
    let sessions = sessions(false);
    assert_eq!(sessions.len(), 4);
    sessions.iter().for_each(|session| run_session(session));
}

#[test]
fn the_pages_quote_the_example_as_it_is() {
    let unindented = |code: &str| Vec::from_iter(code.lines().map(str::trim)).join("\n");
    let example = unindented(&fs::read_to_string(root().join(EXAMPLE)).unwrap());
    for page in ["slow.md", "wrong.md", "stuck.md"] {
        assert_has(&example, &unindented(&code_blocks(page, "cpp")[0]));
    }
}

#[test]
fn only_what_varies_between_runs_is_masked() {
    let shown = "  #5 cool(0x1f) after 1.20 ms, 56% of it, at a.cpp:16\n…\n2 errors";
    let printed = "  #71 cool(0x7f00) after 93 ns, 7% of it, at a.cpp:16\nmore\n2 errors";
    assert_eq!(first_missing(shown, printed), None);
    for (from, to) in [("a.cpp:16", "a.cpp:17"), ("cool", "heat"), ("2 errors", "3 errors")] {
        assert!(first_missing(shown, &printed.replace(from, to)).is_some(), "{to}");
    }
}
