//! The settings of a command, from its flags and from a config file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use mutaug::{Error, Result, Settings};
use mutaug_datasets::system::terminal;

#[derive(Args)]
pub struct Flags {
    /// Any flags as TOML; those on the command line win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    given: Given,
}

/// It brings no flags of its own, since each command's page says which settings it takes.
struct Given(Settings);

/// A command with a flag for every setting.
pub fn all_settings() -> Command {
    Settings::augment_args(Command::new("")).no_binary_name(true)
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for Given {
    /// Only a command with all the flags can make settings, so it is told the given ones again.
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let all = all_settings();
        let is_given = |flag: &&Arg| {
            let id = flag.get_id();
            matches.ids().any(|own| own == id)
                && matches.value_source(id.as_str()) == Some(ValueSource::CommandLine)
        };
        let (mut words, mut off) = (Vec::new(), Vec::new());
        for flag in all.get_arguments().filter(is_given) {
            let name = flag.get_long().unwrap_or_default();
            for value in matches
                .get_raw(flag.get_id().as_str())
                .into_iter()
                .flatten()
            {
                let mut word = OsString::from(format!("--{name}"));
                if flag.get_action().takes_values() {
                    word.extend(["=".as_ref(), value]);
                } else if value == "false" {
                    off.push(name);
                    continue;
                }
                words.push(word);
            }
        }
        let mut settings = Settings::from_arg_matches(&all.clone().try_get_matches_from(words)?)?;
        off.into_iter().for_each(|flag| settings.switch_off(flag));
        Ok(Self(settings))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Flags {
    pub fn settings(&self) -> Result<Settings> {
        self.over_config(self.given.0.clone())
    }

    /// What the flag itself says, whatever the config file does.
    pub fn out(&self) -> Option<&Path> {
        self.given.0.out.as_deref()
    }

    /// The same for `--images`.
    pub fn images(&self) -> Option<&Path> {
        self.given.0.images.as_deref()
    }

    /// Whether a flag names one, whatever the config file does.
    pub fn has_pool(&self) -> bool {
        self.given.0.pool.is_some()
    }

    /// For a command to which `--images` is a set of its own. The config file's key of that name
    /// still concerns the tests.
    pub fn images_and_settings(&self) -> Result<(PathBuf, Settings)> {
        let mut flags = self.given.0.clone();
        let missing = || Error::Input("--images is required".into());
        let images = flags.images.take().ok_or_else(missing)?;
        Ok((images, self.over_config(flags)?))
    }

    fn over_config(&self, flags: Settings) -> Result<Settings> {
        match &self.config {
            Some(path) => flags.or(&Settings::read(path)?),
            None => Ok(flags),
        }
    }

    /// Fails if `output` is the config file. The library protects the other inputs, but never sees
    /// this one.
    pub fn protect_config(&self, output: Option<&Path>) -> Result<()> {
        if let (Some(config), Some(output)) = (&self.config, output)
            && are_one_file(config, output)
        {
            return Err(Error::Input(format!(
                "{}: it is an input, and inputs are never modified; choose another name",
                terminal::name(output.display())
            )));
        }
        Ok(())
    }
}

/// The comparison opens both, which could block on a pipe, so only plain files are compared.
fn are_one_file(first: &Path, second: &Path) -> bool {
    first.is_file() && second.is_file() && same_file::is_same_file(first, second).unwrap_or(false)
}
