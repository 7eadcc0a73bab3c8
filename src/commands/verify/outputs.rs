//! Writes a verdict to the files that the user asked for.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use mutaug_datasets::system::output::{Pending, is_stream, real_path};

use crate::config::Reading;
use crate::open;
use crate::report::{Questions, Verification};
use crate::store::{Author, InputPaths, read_settings};
use crate::{Error, Result, files};
use mutaug_datasets::Dataset;

/// How the JUnit, the Markdown and the HTML form of a verdict begin.
const VERDICT_BEGINNINGS: [&[u8; 3]; 3] = [b"<?x", b"## ", b"<!d"];

impl Verification {
    /// Writes [`Self::to_junit`], [`Self::to_markdown`] and [`Self::to_html`] to the paths that are
    /// given, which may be pipes or links. If one is an input or a file of a run, none is written.
    pub fn write(
        &self,
        junit: Option<&Path>,
        markdown: Option<&Path>,
        html: Option<&Path>,
    ) -> Result<()> {
        check_distinct(&[
            ("--junit", junit),
            ("--markdown", markdown),
            ("--html", html),
        ])?;
        let mut outputs = Vec::new();
        if let Some(path) = junit {
            outputs.push((path, self.to_junit()));
        }
        if let Some(path) = markdown {
            outputs.push((path, self.to_markdown()));
        }
        if let Some(path) = html {
            outputs.push((path, self.to_html()?));
        }
        self.write_all(&outputs)
    }

    /// Writes the page on which a person labels the pool's disagreements, if labels would help to
    /// decide. Without a `path` it is disagreements.html, or a like name if a user's file has that.
    pub fn write_label_page(&mut self, path: Option<&Path>) -> Result<()> {
        let questions = self.provenance.questions.as_ref();
        let Some(questions) = questions.filter(|own| !own.asked.is_empty()) else {
            return Ok(());
        };
        let path = path.map_or_else(free_label_page, PathBuf::from);
        self.write_all(&[(&path, questions.to_html()?)])?;
        if let Some(pool) = &mut self.pool {
            pool.page = Some(path.display().to_string());
        }
        Ok(())
    }

    /// Every output is checked and prepared before the first one takes its place.
    fn write_all(&self, outputs: &[(&Path, String)]) -> Result<()> {
        for (path, _) in outputs {
            self.protected_from(path).check_output_file(path)?;
        }
        let mut prepared = Vec::new();
        for (path, text) in outputs {
            let pending = Pending::new(path, text.as_bytes());
            prepared.push(pending.map_err(|source| files::unwritable(path, source))?);
        }
        for ((path, _), pending) in outputs.iter().zip(prepared) {
            pending
                .commit()
                .map_err(|source| files::unwritable(path, source))?;
        }
        Ok(())
    }

    /// What this check read, and what the run was made from.
    fn protected_from(&self, output: &Path) -> InputPaths {
        let run = self.provenance.run.as_deref();
        let settings = run
            .and_then(|run| read_settings(run).ok())
            .unwrap_or_default();
        let mut paths = InputPaths::named_in(&settings);
        paths.files.extend_from_slice(&self.provenance.inputs);
        if let Some(run) = run
            && let Ok(Some(list)) = Author::Run.files(run)
        {
            paths.files.extend(list.paths().map(|path| run.join(path)));
        }
        // Only opening the run's own sets tells which files they use. That is slow, and needless
        // when the output is new or holds an earlier verdict.
        if holds_other_than_a_verdict(output) {
            let reading = Reading::new(&settings);
            if let Some(path) = &settings.tests
                && let Ok(tests) = open::tests(&reading, path, None)
            {
                paths.add_set(&tests);
            }
            if let Some(path) = &settings.train
                && let Ok(train) = Dataset::open(path, &reading.of_training_set(None))
            {
                paths.add_set(&train);
            }
        }
        paths
    }
}

fn free_label_page() -> PathBuf {
    let is_ours =
        |path: &Path| files::read_text(path).is_ok_and(|text| text.contains(Questions::TITLE));
    let mut path = PathBuf::from("disagreements.html");
    for number in 2.. {
        if !path.exists() || is_ours(&path) {
            break;
        }
        path = format!("disagreements-{number}.html").into();
    }
    path
}

fn holds_other_than_a_verdict(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let mut beginning = [0; 3];
    let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut beginning));
    read.is_ok() && !VERDICT_BEGINNINGS.contains(&&beginning)
}

/// Fails if two of the flags name one file.
fn check_distinct(outputs: &[(&str, Option<&Path>)]) -> Result<()> {
    let mut flags = BTreeMap::new();
    for &(flag, path) in outputs {
        if let Some(path) = path.filter(|path| !is_stream(path))
            && let Ok(real) = real_path(path)
            && let Some(other) = flags.insert(real, flag)
        {
            let cause = format!("{other} and {flag} both name it; give each a file of its own");
            return Err(Error::file(path, cause));
        }
    }
    Ok(())
}
