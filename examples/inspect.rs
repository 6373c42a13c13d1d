//! `cargo run --example inspect -- REC [OTHER]`: prints a recording's longest call and its findings, and compares it
//! with another.

use std::{env, error::Error, ops::ControlFlow, process::ExitCode};
use urscope::Recording;

fn inspect() -> Result<(), Box<dyn Error>> {
    let mut folders = env::args_os().skip(1);
    let recording = Recording::open(folders.next().ok_or("name a recording")?)?;

    let mut longest = (0, String::new());
    recording.events(|event| {
        let ns = event.end_ns.map_or(0, |end| end - event.start_ns);
        if event.kind == "call" && ns > longest.0 {
            longest = (ns, event.name.into_owned());
        }
        ControlFlow::<()>::Continue(())
    });
    println!("Of {} calls, the longest is {}, with {} ns.", recording.report().calls, longest.1, longest.0);

    let checks = recording.check();
    checks.findings.iter().for_each(|finding| println!("{}: {}", finding.rule, finding.message.escape_debug()));
    println!("{:?}", checks.launches);
    checks.limits.iter().for_each(|limit| println!("Note: {}", limit.escape_debug()));

    if let Some(other) = folders.next() {
        let diff = recording.diff(&Recording::open(other)?)?;
        println!("{}", if diff.is_equal { "No difference was found." } else { "They differ." });
        diff.limits.iter().for_each(|limit| println!("Note: {}", limit.escape_debug()));
    }
    Ok(())
}

fn main() -> ExitCode {
    inspect().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
