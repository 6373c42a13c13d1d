//! The `urscope` command. Each subcommand has a module.

mod bench;
mod client;
mod doctor;
mod export;
mod layer_path;
mod print;
mod reading;
mod record;
mod report;
mod run;

use anyhow::Result;
use clap::Parser;
use std::{io, process::ExitCode};
use ur_trace::args::text::printable;

/// Traces the oneAPI Unified Runtime calls of SYCL programs
#[derive(Parser)]
#[command(version, after_help = "Start with:\n  urscope run -- ./app")]
enum Command {
    Run(run::Run),
    Record(record::Record),
    Print(print::Print),
    Report(report::Report),
    Export(export::Export),
    Doctor(doctor::Doctor),
    Bench(bench::Bench),
    LayerPath(layer_path::LayerPath),
}

/// One line on stderr. It may hold the traced program's text.
fn say(text: &str) {
    use io::Write;
    // A closed stderr must not change the exit status.
    _ = writeln!(io::stderr(), "urscope: {}", printable(text));
}

fn dispatch() -> Result<ExitCode> {
    match Command::parse() {
        Command::Run(command) => command.run(),
        Command::Record(command) => command.run(),
        Command::Print(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::LayerPath(command) => command.run(),
    }
}

fn main() -> ExitCode {
    dispatch().unwrap_or_else(|error| {
        // `urscope print | head` is no failure.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        say(&format!("{error:#}"));
        ExitCode::from(error.downcast_ref::<record::CannotStart>().map_or(2, record::CannotStart::status))
    })
}
