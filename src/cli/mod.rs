//! Flags, output and exit codes.

mod commands;
mod dataset;
mod study;
mod terminal;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use mutaug::{Error, Result, Review, Settings};
use mutaug_datasets::system::terminal as escaped;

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
        self.config.as_deref().map_or_else(
            || Ok(self.settings.clone()),
            |path| self.settings.or(&Settings::read(path)?),
        )
    }

    /// Fails if one of the `outputs` is the config file. The library protects the other inputs, but never sees this one.
    fn protect_config(&self, outputs: &[&Option<PathBuf>]) -> Result<()> {
        let Some(config) = self.config.as_deref().filter(|config| config.is_file()) else {
            return Ok(());
        };
        let is_config = |output: &&Path| {
            output.is_file() && same_file::is_same_file(config, output).unwrap_or(false)
        };
        match outputs
            .iter()
            .filter_map(|output| output.as_deref())
            .find(is_config)
        {
            Some(output) => Err(Error::Input(format!(
                "{}: it is an input, and inputs are never modified; choose another name",
                escaped::name(output.display())
            ))),
            None => Ok(()),
        }
    }
}

/// What a command has to say, in both forms.
struct Outcome {
    text: String,
    json: serde_json::Value,
    /// Why a gate failed, if one did.
    failure: Option<String>,
    /// It is confirmed once the user has been told of it.
    review: Option<Review>,
}

impl Outcome {
    fn new(text: impl ToString, json: impl serde::Serialize) -> Self {
        // Going through text keeps an f32 at its own, short digits.
        let json = serde_json::to_string(&json)
            .and_then(|text| serde_json::from_str(&text))
            .unwrap_or_default();
        Self {
            text: text.to_string(),
            json,
            failure: None,
            review: None,
        }
    }

    /// Prints the result, and returns why a gate failed, if one did.
    fn deliver(self, as_json: bool) -> Result<Option<String>> {
        let text = if as_json {
            format!("{:#}", self.json)
        } else {
            self.text
        };
        match writeln!(std::io::stdout(), "{}", escaped::lines(text.trim_end())) {
            Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Error::Input(format!("cannot write the result: {cause}")))
            }
            _ => self
                .review
                .map(Review::confirm)
                .transpose()
                .map(|_| self.failure),
        }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| exit_with_usage(&error));
    let terminal = Terminal::new(cli.quiet);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        cli.command.run(cli.json, &terminal)
    }));
    terminal.clear();
    let (code, complaint) = match result.map(|result| result?.deliver(cli.json)) {
        Ok(Ok(failure)) => (u8::from(failure.is_some()), failure),
        Ok(Err(error)) => (exit_code(&error), Some(error.to_string())),
        Err(_) => (
            70,
            Some("this is a fault in mutaug; please report it with the message above".into()),
        ),
    };
    complaint.inspect(|complaint| {
        _ = writeln!(std::io::stderr(), "mutaug: {}", escaped::lines(complaint))
    });
    ExitCode::from(code)
}

fn exit_with_usage(error: &clap::Error) -> ! {
    // The message repeats the arguments.
    let is_plain =
        std::env::args_os().all(|argument| !argument.to_string_lossy().contains(char::is_control));
    if is_plain || !error.use_stderr() {
        error.exit();
    }
    _ = write!(
        std::io::stderr(),
        "{}",
        escaped::lines(&error.render().to_string())
    );
    std::process::exit(error.exit_code())
}

fn exit_code(error: &Error) -> u8 {
    match error {
        Error::Input(_) | Error::File { .. } => 2,
        Error::NearChance(_) => 3,
        Error::Interrupted => 130,
        _ => 70,
    }
}
