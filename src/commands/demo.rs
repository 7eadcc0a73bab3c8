//! A whole run on a model and a test set that are built into the program.

use std::path::{Path, PathBuf};

use mutaug_datasets::sample;
use mutaug_datasets::system::output::NewFolders;

use super::weaken::weaken;
use crate::config::{Settings, required};
use crate::engine::Device;
use crate::observer::{Observer, Silent};
use crate::open;
use crate::pipeline::{self, Task};
use crate::report::Report;
use crate::{Error, Result, files};

/// The demo's tests are this many of the easiest digits, so that they miss many faults.
const WEAK_TESTS: usize = 1000;
/// That of the model on all of MNIST's tests.
const ACCURACY: f64 = 0.99;

struct DemoFiles {
    model: PathBuf,
    all_digits: PathBuf,
    weak_tests: PathBuf,
}

/// Runs [`augment`](crate::augment) on an embedded LeNet-5 and a weak set of real MNIST digits,
/// which it first writes to `inputs` in the run folder. The settings' own model and tests are
/// ignored.
pub fn demo(settings: &Settings, observer: &dyn Observer) -> Result<Report> {
    let inputs = required(&settings.out, "out")?.join("inputs");
    let demo = DemoFiles::in_folder(&inputs);
    let mut settings = Settings {
        model: Some(demo.model.clone()),
        tests: Some(demo.weak_tests.clone()),
        ..settings.clone()
    };
    if settings.graded != Some(0) {
        settings.accuracy.get_or_insert(ACCURACY);
    }
    open::with_options(&settings, |options| {
        let folder = pipeline::claim_folder(options)?;
        let _new_folders =
            NewFolders::create(&inputs).map_err(|source| files::unwritable(&inputs, source))?;
        let new_files = demo.missing();
        let result = demo
            .write()
            .and_then(|()| pipeline::run(&folder, options, Task::Augment, observer));
        if result.is_err() {
            // They are quickly made again, and a refused command should leave nothing behind.
            for file in new_files {
                _ = std::fs::remove_file(file);
            }
        }
        result
    })
}

impl DemoFiles {
    fn in_folder(folder: &Path) -> Self {
        Self {
            model: folder.join("lenet5.onnx"),
            all_digits: folder.join("digits.npz"),
            weak_tests: folder.join("weak.npz"),
        }
    }

    fn missing(&self) -> Vec<&PathBuf> {
        let mut files = vec![&self.model, &self.all_digits, &self.weak_tests];
        files.retain(|file| !file.exists());
        files
    }

    /// Writes those that are missing.
    fn write(&self) -> Result<()> {
        if !self.model.exists() {
            files::write_whole(&self.model, sample::LENET5)?;
        } else if files::read(&self.model)? != sample::LENET5 {
            let cause = "it is not the demo's model, which needs its name; give --out a new folder";
            return Err(Error::file(&self.model, cause));
        }
        if !self.all_digits.exists() {
            sample::mnist().save(&self.all_digits, None)?;
        }
        if !self.weak_tests.exists() {
            let mut settings = Settings::new(&self.model, &self.all_digits, &self.weak_tests);
            // The demo's tests should be the same whatever device it runs on.
            settings.device = Some(Device::Cpu);
            weaken(&settings, WEAK_TESTS, &Silent)?;
        }
        Ok(())
    }
}
