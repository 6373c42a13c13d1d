//! Each signal reaches the program once.

use super::*;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_command_or_its_group() {
    let lab = Lab::latest();
    let mut child = started(lab.record("", lab.build("signals.c", &[])).process_group(0));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let signals = [libc::SIGUSR1, libc::SIGTERM, libc::SIGXCPU, libc::SIGALRM, libc::SIGTSTP, libc::SIGRTMIN() + 1];
    for (number, group) in signals.into_iter().flat_map(|signal| [(signal, "-"), (signal, ""), (signal, "-")]) {
        signal(&number.to_string(), format!("{group}{}", child.id()));
        assert_eq!(lines.next().unwrap().unwrap(), number.to_string());
        // The command takes the lowest signal first, so a second copy would come before this one.
        signal(&libc::SIGRTMAX().to_string(), child.id());
        assert_eq!(lines.next().unwrap().unwrap(), libc::SIGRTMAX().to_string(), "after {group}{number}");
    }
    signal("HUP", child.id());
    assert_eq!(child.wait().unwrap().code(), Some(7));
}

#[test]
fn the_command_stops_and_goes_on_with_the_program() {
    let lab = Lab::latest();
    let mut child = started(lab.record("", "sh").args(["-c", "echo; read line; exit 5"]).process_group(0));
    for group in ["-", ""] {
        signal("TSTP", format!("{group}{}", child.id()));
        let mut status = 0;
        // SAFETY: a plain call.
        unsafe { libc::waitpid(child.id() as i32, &mut status, libc::WUNTRACED) };
        assert!(libc::WIFSTOPPED(status) && libc::WSTOPSIG(status) == libc::SIGTSTP, "{status:#x}");
        signal("CONT", format!("{group}{}", child.id()));
        thread::sleep(Duration::from_millis(300));
    }
    drop(child.stdin.take());
    assert_eq!(child.wait().unwrap().code(), Some(5));
}
