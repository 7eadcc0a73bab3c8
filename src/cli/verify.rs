//! The release gate.

use std::path::PathBuf;

use mutaug::report::Decision;
use mutaug::{Observer, Result, Verifier};

use super::flags::Flags;
use super::outcome::{Outcome, Stop};

#[derive(clap::Args)]
pub struct VerifyFlags {
    /// The run folder
    #[arg(required_unless_present = "baseline")]
    run: Option<PathBuf>,
    /// In place of a run, the old model as ONNX. It needs --tests
    #[arg(long, value_name = "FILE", conflicts_with = "run")]
    baseline: Option<PathBuf>,
    /// In place of --model, its answers on the set: a .npy file, a table or JSON
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "predict_command"])]
    predictions: Option<PathBuf>,
    /// Or a program that writes such a file. It is given the set's path and the file's
    #[arg(long, value_name = "COMMAND", conflicts_with = "model")]
    predict_command: Option<String>,
    /// The new model was trained anew. Its file shows that, but its answers seldom do
    #[arg(long)]
    retrained: bool,
    /// Limit the verdict to the classes that have tests
    #[arg(long)]
    tested_classes_only: bool,
    /// Also fail on any changed answer beyond rounding noise, however little accuracy is lost
    #[arg(long)]
    strict: bool,
    /// Where the page goes on which you label the pool's disagreements, if that would help to
    /// decide (default: disagreements.html)
    #[arg(long, value_name = "FILE")]
    label_page: Option<PathBuf>,
    /// Write a release record: a page with the verdict and the broken tests
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the verdict as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the verdict as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// What the verdict and its page call the new version (default: its path)
    #[arg(long)]
    name: Option<String>,
    /// For the Python module: only write the tests as the old model takes them, into this new folder
    #[arg(long, hide = true, requires = "batch_size")]
    save_inputs: Option<PathBuf>,
    #[arg(long, hide = true, requires = "save_inputs")]
    batch_size: Option<usize>,
    /// For the Python module: only say where the images are, with copies in this folder if need be
    #[arg(long, hide = true)]
    locate_images: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

impl VerifyFlags {
    pub fn run(&self, observer: &dyn Observer) -> Result<Outcome> {
        if let Some((folder, batch_size)) = self.save_inputs.as_ref().zip(self.batch_size) {
            self.verifier()?.save_inputs(folder, batch_size, observer)?;
            return Ok(Outcome::new("", ()));
        }
        if let Some(scratch) = &self.locate_images {
            return Ok(Outcome::new(
                "",
                self.verifier()?.locate_images(scratch, observer)?,
            ));
        }
        let outputs = [&self.junit, &self.markdown, &self.html].map(Option::as_deref);
        for output in outputs.into_iter().chain([self.label_page.as_deref()]) {
            self.flags.protect_config(output)?;
        }
        let mut verification = self.verifier()?.verify(observer)?;
        verification.write_label_page(self.label_page.as_deref())?;
        let [junit, markdown, html] = outputs;
        verification.write(junit, markdown, html)?;
        let mut outcome = Outcome::new(&verification, &verification).with_summary();
        outcome.stop = match verification.verdict {
            Decision::Pass => None,
            Decision::Undecided => Some(Stop::Undecided("the verdict is undecided".into())),
            Decision::Fail => Some(Stop::Failed("the new model has regressed".into())),
        };
        Ok(outcome)
    }

    fn verifier(&self) -> Result<Verifier> {
        let mut settings = self.flags.settings()?;
        if self.predictions.is_some() || self.predict_command.is_some() {
            // A config file may name one, and flags win.
            settings.model = None;
            if !self.flags.has_pool() {
                (settings.pool, settings.pool_labels) = (None, None);
                settings.pool_is_training = false;
            }
        }
        let mut verifier = match &self.baseline {
            Some(model) => Verifier::with_baseline(model, settings),
            None => Verifier::new(self.run.clone().unwrap_or_default(), settings),
        };
        if let Some(file) = &self.predictions {
            verifier = verifier.predictions(file);
        }
        if let Some(command) = &self.predict_command {
            verifier = verifier.predict_command(command);
        }
        if self.strict {
            verifier = verifier.strict();
        }
        if let Some(name) = &self.name {
            verifier = verifier.name(name);
        }
        if self.retrained {
            verifier = verifier.retrained();
        }
        if self.tested_classes_only {
            verifier = verifier.tested_classes_only();
        }
        Ok(verifier)
    }
}
