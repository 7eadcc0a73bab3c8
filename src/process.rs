//! Runs a program of the user's, without a shell.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait_timeout::ChildExt;

use crate::{Error, Result};

/// How often the wait for a program asks whether to go on.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How many of the last lines of a failed command's log go into the message.
const MAX_LOG_LINES: usize = 5;
/// A bound on those lines together, since a single one can be very long.
const MAX_LOG_BYTES: usize = 2000;

pub struct UserProgram {
    /// The flag that gave it, with which messages begin.
    flag: &'static str,
    words: Vec<String>,
    /// For each run of it.
    time_limit: Duration,
}

/// How a run of the program ended.
pub enum Exit {
    Succeeded,
    /// With the reason, such as "it ended with exit status: 3".
    Failed(String),
}

impl UserProgram {
    /// Splits `line` into words as a POSIX shell would.
    pub fn new(flag: &'static str, line: &str, time_limit: Duration) -> Result<Self> {
        let words = shlex::split(line).ok_or_else(|| failure(flag, "a quote is not closed"))?;
        if words.is_empty() {
            return Err(failure(flag, "it is empty"));
        }
        Ok(Self {
            flag,
            words,
            time_limit,
        })
    }

    /// The files among its words, such as a script.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let paths = self.words.iter().map(Path::new);
        paths.filter(|path| path.is_file())
    }

    /// Runs it with further `arguments`, until it ends, times out or is interrupted.
    pub fn run(
        &self,
        arguments: &[&OsStr],
        stdout: File,
        stderr: File,
        go_on: &dyn Fn() -> bool,
    ) -> Result<Exit> {
        let mut command = Command::new(&self.words[0]);
        command
            .args(&self.words[1..])
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr);
        let mut child = command.spawn().map_err(|cause| {
            let problem = format!("cannot start `{}`: {cause}", self.words[0]);
            failure_caused(self.flag, problem, cause)
        })?;
        let started = Instant::now();
        let result = loop {
            match child.wait_timeout(POLL_INTERVAL) {
                Ok(Some(status)) if status.success() => return Ok(Exit::Succeeded),
                // Ctrl-C reaches the program too, and is then not its failure.
                _ if !go_on() => break Err(Error::Interrupted),
                Ok(Some(status)) => return Ok(Exit::Failed(format!("it ended with {status}"))),
                Ok(None) if started.elapsed() < self.time_limit => {}
                Ok(None) => {
                    let limit = humantime::format_duration(self.time_limit);
                    break Ok(Exit::Failed(format!("it passed its time limit of {limit}")));
                }
                Err(cause) => {
                    let flag = self.flag;
                    break Err(Error::Internal(format!("cannot wait for {flag}: {cause}")));
                }
            }
        };
        // These fail only if it has just ended by itself.
        if child.kill().is_ok() {
            _ = child.wait();
        }
        result
    }

    /// The same, with all that it prints going to the file `log`.
    pub fn run_logged(
        &self,
        arguments: &[&OsStr],
        log: &Path,
        go_on: &dyn Fn() -> bool,
    ) -> Result<Exit> {
        let stdout = create(log)?;
        let stderr = stdout
            .try_clone()
            .map_err(|cause| Error::in_file(log, cause))?;
        self.run(arguments, stdout, stderr, go_on)
    }
}

pub fn failure(flag: &str, problem: impl Display) -> Error {
    Error::Input(format!("{flag}: {problem}"))
}

/// A failure that `source` lies behind. `problem` already tells of it.
pub fn failure_caused(
    flag: &str,
    problem: String,
    source: impl std::error::Error + Send + Sync + 'static,
) -> Error {
    Error::File {
        message: failure(flag, problem).to_string(),
        source: Box::new(source),
    }
}

pub fn scratch_folder() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("mutaug-job-")
        .tempdir()
        .map_err(|cause| Error::in_file(&std::env::temp_dir(), cause))
}

pub fn create(path: &Path) -> Result<File> {
    File::create(path).map_err(|cause| Error::in_file(path, cause))
}

/// The end of a log, indented, with a line break before each line.
pub fn last_lines(log: &Path) -> String {
    let bytes = std::fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_LOG_BYTES)..]);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(MAX_LOG_LINES)..]
        .iter()
        .map(|line| format!("\n  {}", line.replace(char::is_control, " ")))
        .collect()
}
