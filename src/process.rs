//! Runs a program of the user's, without a shell.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

#[cfg(unix)]
use nix::sys::signal::{Signal, killpg};
#[cfg(unix)]
use nix::unistd::Pid;
use wait_timeout::ChildExt;

use crate::{Error, Result};

/// How often the wait for a program asks whether to go on.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How many of the last lines of a failed command's log go into the message.
const MAX_LOG_LINES: usize = 5;
/// A bound on those lines together, since a single one can be very long.
const MAX_LOG_BYTES: usize = 2000;
/// Nobody can read more of a log than this in one poll interval.
const MAX_FOLLOWED_BYTES: usize = 64 << 10;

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

    /// The program and its script, without the other arguments, which may hold secrets.
    pub fn name(&self) -> String {
        let script = self.words.get(1).filter(|word| Path::new(word).is_file());
        let words = [Some(&self.words[0]), script].into_iter().flatten();
        Vec::from_iter(words.map(String::as_str)).join(" ")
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
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(|cause| {
            let problem = format!("cannot start `{}`: {cause}", self.words[0]);
            failure_caused(self.flag, problem, cause)
        })?;
        let started = Instant::now();
        let result = loop {
            match child.wait_timeout(POLL_INTERVAL) {
                Ok(Some(status)) if status.success() => return Ok(Exit::Succeeded),
                _ if !go_on() => break Err(Error::Interrupted),
                Ok(Some(status)) => break Ok(Exit::Failed(format!("it ended with {status}"))),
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
        end_with_children(&mut child);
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

/// Errors are ignored, since they only say that a process has ended by itself.
fn end_with_children(child: &mut Child) {
    #[cfg(unix)]
    let group = Pid::from_raw(child.id() as i32);
    // Orphans then come to this process, which can wait until they are gone.
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_child_subreaper(true);
    #[cfg(unix)]
    let _ = killpg(group, Signal::SIGKILL);
    if child.kill().is_ok() {
        _ = child.wait();
    }
    #[cfg(target_os = "linux")]
    {
        while nix::sys::wait::waitpid(Pid::from_raw(-group.as_raw()), None).is_ok() {}
        _ = nix::sys::prctl::set_child_subreaper(false);
    }
}

/// Reads a log while its program writes it.
pub struct Follower {
    log: File,
    unfinished_line: Vec<u8>,
}

impl Follower {
    pub fn new(log: &Path) -> Result<Self> {
        create(log)?;
        Ok(Self {
            log: File::open(log).map_err(|cause| Error::in_file(log, cause))?,
            unfinished_line: Vec::new(),
        })
    }

    /// The lines that have been finished since the last call. Of a flood, only the end is read.
    pub fn new_lines(&mut self) -> Vec<String> {
        let text = &mut self.unfinished_line;
        text.extend(read_end(&mut self.log, MAX_FOLLOWED_BYTES).unwrap_or_default());
        let finished = text.iter().rposition(|&byte| byte == b'\n');
        let lines = Vec::from_iter(text.drain(..finished.map_or(0, |last| last + 1)));
        text.truncate(MAX_LOG_BYTES);
        printable_lines(&lines)
    }
}

/// At most `limit` bytes from the end of what the `file` has left.
fn read_end(file: &mut File, limit: usize) -> std::io::Result<Vec<u8>> {
    let start = file.metadata()?.len().saturating_sub(limit as u64);
    let position = file.stream_position()?;
    file.seek(SeekFrom::Start(start.max(position)))?;
    let mut bytes = Vec::new();
    file.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn printable_lines(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    let lines = text.lines().map(|line| line.replace(char::is_control, " "));
    lines.collect()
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
    let end = File::open(log).and_then(|mut file| read_end(&mut file, MAX_LOG_BYTES));
    let lines = printable_lines(&end.unwrap_or_default());
    lines[lines.len().saturating_sub(MAX_LOG_LINES)..]
        .iter()
        .map(|line| format!("\n  {line}"))
        .collect()
}
