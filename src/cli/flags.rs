//! The flags that most commands share.

use std::path::{Path, PathBuf};

use mutaug::{Error, Result, Settings};
use mutaug_datasets::system::terminal;

/// Settings from flags and from a config file.
#[derive(clap::Args)]
pub struct Flags {
    /// Any of these flags as TOML; flags win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

impl Flags {
    pub fn settings(&self) -> Result<Settings> {
        self.over_config(self.settings.clone())
    }

    /// What the flag itself says, whatever the config file does.
    pub fn out(&self) -> Option<&Path> {
        self.settings.out.as_deref()
    }

    /// For a command to which `--images` is a set of its own. The config file's key of that name
    /// still concerns the tests.
    pub fn images_and_settings(&self) -> Result<(PathBuf, Settings)> {
        let mut flags = self.settings.clone();
        let images = flags.images.take().unwrap_or_default();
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
