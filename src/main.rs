//! The `urscope` command. Each subcommand has a module.

mod bench;
mod check;
mod completions;
mod diff;
mod doctor;
mod explain;
mod export;
mod extract;
mod gather;
mod layer_path;
mod output;
mod partial;
mod patterns;
mod pause;
mod print;
mod reading;
mod record;
mod replay;
mod report;
mod run;
mod schema;
mod table;
mod view;

use anyhow::Result;
use clap::{CommandFactory, Parser, error::ErrorKind};
use output::say;
use std::{env, ffi::OsString, io, process::ExitCode};

/// Traces the oneAPI Unified Runtime calls of SYCL programs
#[derive(Parser)]
#[command(name = "urscope", version, after_help = "Example:\n  urscope run -- ./app")]
struct Cli {
    /// Say on stderr what urscope found, chose and skipped
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Run(run::Run),
    Record(record::Record),
    Print(print::Print),
    Report(report::Report),
    Export(export::Export),
    View(view::View),
    Check(check::Check),
    #[command(name = check::OF_PROGRAM, hide = true)]
    CheckProgram(check::CheckProgram),
    Explain(explain::Explain),
    Diff(diff::Diff),
    Replay(replay::Replay),
    Extract(extract::Extract),
    #[command(name = replay::WORKER, hide = true)]
    ReplayWorker(replay::Worker),
    /// Stop recording a running program, until `urscope resume`
    #[command(after_help = "Example:\n  urscope pause app.rec")]
    Pause(pause::Target),
    /// Go on recording a program that is paused
    #[command(after_help = "Example:\n  urscope record --paused -o app.rec -- ./app &\n  urscope resume app.rec")]
    Resume(pause::Target),
    Gather(gather::Gather),
    Doctor(doctor::Doctor),
    Bench(bench::Bench),
    LayerPath(layer_path::LayerPath),
    Completions(completions::Completions),
    #[command(hide = true)]
    Schema(schema::PrintSchema),
}

/// In `urscope check ./app --size 8`, the missing `--` matters more than the word that is not understood.
fn parse(words: Vec<OsString>) -> Result<Cli> {
    Cli::try_parse_from(&words).or_else(|error| {
        if error.kind() == ErrorKind::UnknownArgument && !words.iter().any(|word| word == "--") {
            let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
            // A later word may be a flag's value, which only happens to be the name of a command.
            words.iter().skip(2).take(1).try_for_each(|word| reading::refuse_program(word.as_ref(), &on_path))?;
            words.iter().skip(3).try_for_each(|word| reading::refuse_program(word.as_ref(), &[]))?;
        }
        error.exit()
    })
}

fn dispatch() -> Result<ExitCode> {
    let Cli { verbose, command } = parse(check::route(env::args_os().collect()))?;
    if verbose {
        let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
        log.without_time().with_level(false).init();
    }
    match command {
        Command::Run(command) => command.run(),
        Command::Record(command) => command.run(),
        Command::Print(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::View(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::CheckProgram(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Extract(command) => command.run(),
        Command::ReplayWorker(command) => command.run(),
        Command::Pause(target) => target.set(true),
        Command::Resume(target) => target.set(false),
        Command::Gather(command) => command.run(),
        Command::Completions(command) => command.run(Cli::command()),
        Command::Schema(command) => command.run(),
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
