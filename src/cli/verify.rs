//! The release gate.

use std::path::PathBuf;

use mutaug::{Observer, Result, Verifier};

use super::flags::Flags;
use super::outcome::Outcome;

#[derive(clap::Args)]
pub struct VerifyFlags {
    /// The run folder
    run: PathBuf,
    /// In place of --model, its answers on the run's set: a .npy file or a table
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "predict_command"])]
    predictions: Option<PathBuf>,
    /// Or a program that writes such a file. It is given the set's path and the file's
    #[arg(long, value_name = "COMMAND", conflicts_with = "model")]
    predict_command: Option<String>,
    /// Fail on any changed answer beyond rounding noise, however little accuracy is lost
    #[arg(long)]
    strict: bool,
    /// Write the verdict as a page that shows the broken tests
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the verdict as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the verdict as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl VerifyFlags {
    pub fn run(&self, observer: &dyn Observer) -> Result<Outcome> {
        let outputs = [&self.junit, &self.markdown, &self.html].map(Option::as_deref);
        for output in outputs {
            self.flags.protect_config(output)?;
        }
        let verification = self.verifier()?.verify(observer)?;
        let [junit, markdown, html] = outputs;
        verification.write_with_page(junit, markdown, html)?;
        let mut outcome = Outcome::new(&verification, &verification);
        if !verification.passed {
            outcome.failure = Some("the new model has regressed".into());
        }
        Ok(outcome)
    }

    fn verifier(&self) -> Result<Verifier> {
        let mut settings = self.flags.settings()?;
        if self.predictions.is_some() || self.predict_command.is_some() {
            // A config file may name one, and flags win.
            settings.model = None;
        }
        let mut verifier = Verifier::new(&self.run, settings);
        if let Some(file) = &self.predictions {
            verifier = verifier.predictions(file);
        }
        if let Some(command) = &self.predict_command {
            verifier = verifier.predict_command(command);
        }
        if self.strict {
            verifier = verifier.strict();
        }
        Ok(verifier)
    }
}
