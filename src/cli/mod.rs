//! The program's entry point: it parses the flags, runs a command and picks the exit code.

mod commands;
mod dataset;
mod flags;
mod help;
mod interruption;
mod outcome;
mod pages;
mod runs;
mod study;
mod terminal;
mod tools;
mod verify;

use std::backtrace::Backtrace;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};
use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

use clap::{CommandFactory, FromArgMatches, Parser};
use mutaug::Error;
use mutaug_datasets::system::terminal as escaped;

use commands::Command;
use interruption::EXIT_INTERRUPTED;
use outcome::Stop;
use terminal::Terminal;

const EXIT_GATE_FAILED: u8 = 1;
const EXIT_BAD_INPUT: u8 = 2;
const EXIT_NEAR_CHANCE: u8 = 3;
const EXIT_UNDECIDED: u8 = 4;
/// `EX_SOFTWARE` in sysexits.h.
const EXIT_INTERNAL: u8 = 70;

/// Finds the faults that an image model's tests miss, and generates tests that catch them.
#[derive(Parser)]
#[command(name = "mutaug", version, after_help = "New here? Run `mutaug demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print no progress and no notes
    #[arg(long, short, global = true)]
    quiet: bool,
}

pub fn main() -> ExitCode {
    let cli = parse().unwrap_or_else(|error| exit_with_usage(&error));
    let terminal = Terminal::new(cli.quiet);
    // The readers turn a library's panic on a damaged file into an error, so it is kept back.
    static PANIC: Mutex<String> = Mutex::new(String::new());
    let last_panic = || PANIC.lock().unwrap_or_else(PoisonError::into_inner);
    set_hook(Box::new(move |panic| {
        *last_panic() = format!("{panic}\n{}", Backtrace::capture());
    }));
    let result = catch_unwind(AssertUnwindSafe(|| cli.command.run(cli.json, &terminal)));
    terminal.clear();
    let Ok(result) = result else {
        let message = format!(
            "this is a fault in mutaug; please report it: {}",
            last_panic()
        );
        return fail(EXIT_INTERNAL, &message);
    };
    match result.and_then(|outcome| outcome.print(cli.json)) {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(Stop::Failed(message))) => fail(EXIT_GATE_FAILED, &message),
        Ok(Some(Stop::Undecided(message))) => fail(EXIT_UNDECIDED, &message),
        Err(error) => fail(exit_code(&error), &error.to_string()),
    }
}

fn parse() -> Result<Cli, clap::Error> {
    let mut program = help::with_pages(Cli::command());
    let matches = program.try_get_matches_from_mut(std::env::args_os())?;
    Cli::from_arg_matches(&matches).map_err(|error| error.format(&mut program))
}

/// clap's message repeats the arguments, so any control characters in them are escaped.
fn exit_with_usage(error: &clap::Error) -> ! {
    let has_control_characters =
        std::env::args_os().any(|argument| argument.to_string_lossy().contains(char::is_control));
    if !has_control_characters || !error.use_stderr() {
        error.exit();
    }
    let message = escaped::lines(&error.render().to_string());
    _ = write!(std::io::stderr(), "{message}");
    std::process::exit(error.exit_code())
}

fn fail(code: u8, message: &str) -> ExitCode {
    _ = writeln!(std::io::stderr(), "mutaug: {}", escaped::lines(message));
    ExitCode::from(code)
}

fn exit_code(error: &Error) -> u8 {
    match error {
        Error::Input(_) | Error::File { .. } => EXIT_BAD_INPUT,
        Error::NearChance(_) => EXIT_NEAR_CHANCE,
        Error::Interrupted => EXIT_INTERRUPTED,
        _ => EXIT_INTERNAL,
    }
}
