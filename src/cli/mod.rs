//! Flags, output and exit codes.

mod commands;
mod dataset;
mod study;
mod terminal;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use mutaug::{Error, Result, Settings};

use commands::Command;
use terminal::Terminal;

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

/// Settings from flags and from a config file.
#[derive(clap::Args)]
struct Flags {
    /// Any of these flags as TOML; flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

impl Flags {
    fn settings(&self) -> Result<Settings> {
        self.config
            .as_deref()
            .map_or_else(|| Ok(self.settings.clone()), |path| self.settings.or(&Settings::read(path)?))
    }
}

/// What a command has to say, in both forms.
struct Outcome {
    text: String,
    json: serde_json::Value,
    /// Why a gate failed, if one did.
    failure: Option<String>,
}

impl Outcome {
    fn new(text: impl ToString, json: impl serde::Serialize) -> Self {
        // Going through text keeps an f32 at its own, short digits.
        let json = serde_json::to_string(&json).and_then(|text| serde_json::from_str(&text)).unwrap_or_default();
        Self { text: text.to_string(), json, failure: None }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let terminal = Terminal::new(cli.quiet);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| cli.command.run(&terminal)));
    terminal.clear();
    let (code, complaint) = match result {
        Ok(Ok(outcome)) => {
            let text = if cli.json { format!("{:#}", outcome.json) } else { outcome.text };
            match writeln!(std::io::stdout(), "{}", text.trim_end()) {
                Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                    (2, Some(format!("cannot write the result: {cause}")))
                }
                _ => (u8::from(outcome.failure.is_some()), outcome.failure),
            }
        }
        Ok(Err(error)) => (exit_code(&error), Some(error.to_string())),
        Err(_) => (70, Some("this is a fault in mutaug; please report it with the message above".into())),
    };
    complaint.inspect(|complaint| _ = writeln!(std::io::stderr(), "mutaug: {complaint}"));
    ExitCode::from(code)
}

fn exit_code(error: &Error) -> u8 {
    match error {
        Error::Input(_) => 2,
        Error::NearChance(_) => 3,
        Error::Interrupted => 130,
        _ => 70,
    }
}
