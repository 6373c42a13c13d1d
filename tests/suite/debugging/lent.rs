//! Reads of unwritten memory in programs whose libraries write device memory with no call to UR.

use crate::jobs::build_with_mpi;
use crate::support::*;
use serde_json::Value;

/// The messages of the rule, and whether a note says that it is off.
fn verdict(lab: &Lab) -> (Vec<String>, bool) {
    let outcome = lab.urscope("check rec --format json").ran().json();
    let found = items(&outcome["findings"]).iter().filter(|finding| finding["rule"] == "uninitialized-read");
    let is_off = |limit: &Value| limit.as_str().unwrap().contains("write unseen");
    (found.map(|finding| finding["message"].to_string()).collect(), items(&outcome["limits"]).iter().any(is_off))
}

#[test]
#[ignore = "needs MPICH: cargo xtask test --all"]
fn memory_that_mpi_was_never_given_is_still_checked() {
    let lab = Lab::latest();
    for (linked, recorded, is_on) in
        [("-no-pie", "--tables", true), ("-no-pie", "", false), ("-fno-plt", "--tables", true)]
    {
        let Some(program) = build_with_mpi(&lab, "lent.cpp", linked) else { return };
        lab.record(recorded, program).ok();
        let (messages, is_off) = verdict(&lab);
        assert_eq!((messages.len(), is_off), (is_on.into(), !is_on), "{linked} {recorded}: {messages:?}");
        messages.iter().for_each(|message| assert_has(message, "256 bytes"));
    }
}

#[test]
#[ignore = "needs dpnp: cargo xtask test --all"]
fn so_is_memory_that_onemkl_was_never_given() {
    let lab = Lab::with(xtask::tools::dpnp().unwrap());
    assert_eq!(lab.record_python("--tables", "lent.py").ok().out, "8400.0\nTrue\n");
    let (messages, is_off) = verdict(&lab);
    assert_eq!((messages.len(), is_off), (1, false), "{messages:?}");
    assert_has(&messages[0], "4000 bytes");
}
