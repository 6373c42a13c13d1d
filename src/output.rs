//! What the subcommands write beside their results.

use anyhow::Result;
use std::{io, process::ExitCode};
use ur_trace::names::printable;

/// One line on stderr. It may hold the traced program's text.
pub fn say(text: &str) {
    use io::Write;
    // A closed stderr must not change the exit status.
    _ = writeln!(io::stderr(), "urscope: {}", printable(text));
}

/// Prints the outcome of `check` or `diff`, whose status holds even if the reader of a pipe has gone.
pub fn conclude(printed: &[u8], found: bool) -> Result<ExitCode> {
    match io::Write::write_all(&mut io::stdout(), printed) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::from(u8::from(found))),
    }
}
