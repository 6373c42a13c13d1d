//! What an export is called, who can read it, and what it leaves behind.

use crate::safety::signal;
use crate::support::*;
use std::os::unix::{fs::symlink, process::CommandExt, process::ExitStatusExt};
use std::{fs, process::Command};

/// Sends the command SIGINT once it has begun a hidden file in the lab.
pub fn interrupt(lab: &Lab, mut command: Command) {
    // SAFETY: a plain call. A shell has its background jobs ignore the signal, and the tests may be one.
    let mut child = unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) }.spawn().unwrap();
    while !lab.list("").iter().any(|name| name.starts_with('.')) {
        assert!(child.try_wait().unwrap().is_none(), "it ended first");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    signal("INT", child.id());
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
}

#[test]
fn a_signal_leaves_nothing_of_an_export() {
    let lab = Lab::latest();
    lab.record("", lab.sycl("ordeals.cpp")).args(["count", "3000000"]).ok();
    for output in ["trace.json", "tables.parquet"] {
        interrupt(&lab, lab.urscope(&format!("export rec -o {output}")));
        assert_eq!(lab.list(""), ["rec"]);
    }
}

#[test]
fn the_name_gives_the_format_and_only_the_owner_can_read_it() {
    let lab = Lab::latest();
    lab.unpack("format-1");
    lab.urscope("export rec -o tables.PARQUET").ok();
    assert_eq!(lab.list("tables.PARQUET"), ["calls", "device", "ranges", "samples"]);
    assert_has(&lab.urscope("export rec -o calls.csv").exits(2).err, "report --format csv");
    assert_has(&lab.urscope("export rec -o trace.json.gz").exits(2).err, "no export is a .gz file");
    symlink("behind.json", lab.path("link.json")).unwrap();
    lab.urscope("export rec -o link.json").ok();
    assert!(fs::read(lab.path("behind.json")).unwrap().starts_with(b"{"));
    let shared = ["behind.json", "tables.PARQUET", "-type", "f", "-perm", "/077"];
    assert_eq!(lab.command("find").args(shared).ok().out, "");
}

#[test]
fn a_write_that_fails_names_its_place_and_its_cause() {
    let lab = Lab::latest();
    lab.unpack("format-1");
    let before = lab.list("");
    for output in ["trace.json", "trace.pftrace", "tables.parquet"] {
        let ran = lab.command("prlimit").args(["--fsize=100", URSCOPE, "export", "rec", "-o", output]).exits(2);
        assert_eq!(ran.err, format!("urscope: cannot write {output}: File too large (os error 27)\n"));
    }
    assert_eq!(lab.list(""), before);
    assert_has(&lab.urscope("view rec --port 0").env("TMPDIR", "missing").exits(2).err, "in missing: No such file");
}
