//! Runs docs/recipes.md. In its sessions, `…` stands for any text.

use crate::support::*;
use std::{env, fs, os::unix::fs::PermissionsExt, path::Path};

#[test]
fn every_recipe_prints_what_the_page_shows() {
    let (blocks, folder) = (code_blocks("recipes.md", "console"), Path::new(URSCOPE).parent().unwrap());
    assert_eq!(blocks.len(), 9);
    for (heading, session) in blocks {
        let lab = Lab::latest();
        let (program, arguments) = match heading.as_str() {
            "A crash" => (lab.sycl("ordeals.cpp"), "end segfault"),
            "A hang" => (lab.sycl("ordeals.cpp"), "end hang"),
            "A kernel that never ends" => (lab.sycl("stuck.cpp"), "$1"),
            "A leak" => (lab.sycl("mistakes.cpp"), "usm-leak"),
            "A slow kernel" => (lab.sycl("devices.cpp"), "plain"),
            _ => (lab.sycl("tour.cpp"), "$1"),
        };
        fs::write(lab.path("app"), format!("#!/bin/sh\nexec {} {arguments}\n", program.display())).unwrap();
        fs::set_permissions(lab.path("app"), PermissionsExt::from_mode(0o755)).unwrap();
        let mut hung = None;
        for step in format!("\n{session}").split("\n$ ").skip(1) {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            let mut shell = lab.command("sh");
            shell.env("PATH", format!("{}:{}", folder.display(), env::var("PATH").unwrap())).arg("-c");
            if let Some(line) = line.strip_suffix('&') {
                hung = Some(started(shell.arg(line)));
                continue;
            }
            let printed = shell.arg(format!("exec 2>&1; {line}")).ran().out;
            for wanted in expected.lines() {
                let pattern = regex::escape(wanted.trim()).replace('…', ".*");
                let pattern = pattern.split_whitespace().collect::<Vec<_>>().join(" +");
                assert!(regex::Regex::new(&pattern).unwrap().is_match(&printed), "no {wanted:?} in:\n{printed}");
            }
        }
        hung.map(|child| child.wait_with_output().unwrap());
    }
}
