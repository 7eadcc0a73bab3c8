//! Writes a verdict to the files that the user asked for.

use std::io::Read;
use std::path::Path;

use mutaug_datasets::Dataset;
use mutaug_datasets::system::output::{Pending, is_stream, real_path};

use crate::report::Verification;
use crate::run::Settings;
use crate::run::protection::InputPaths;
use crate::store::Author;
use crate::{Error, Result, files};

impl Verification {
    /// Writes [`Self::to_junit`] and [`Self::to_markdown`] to the paths that are given, which may be pipes or links. If one
    /// of them is an input or a file of a run, neither is written.
    pub fn write(&self, junit: Option<&Path>, markdown: Option<&Path>) -> Result<()> {
        if let (Some(junit), Some(markdown)) = (junit, markdown)
            && !is_stream(junit)
            && real_path(junit)
                .is_ok_and(|junit| real_path(markdown).is_ok_and(|markdown| junit == markdown))
        {
            return Err(Error::file(
                markdown,
                "--junit and --markdown both name it; give each a file of its own",
            ));
        }
        let forms = [
            junit.map(|path| (path, self.to_junit())),
            markdown.map(|path| (path, self.to_markdown())),
        ];
        for (path, _) in forms.iter().flatten() {
            self.protected_from(path).check_output_file(path)?;
        }
        let mut pending = Vec::new();
        for (path, text) in forms.iter().flatten() {
            pending.push((
                path,
                Pending::new(path, text.as_bytes())
                    .map_err(|cause| files::unwritable(path, cause))?,
            ));
        }
        pending.into_iter().try_for_each(|(path, output)| {
            output
                .commit()
                .map_err(|cause| files::unwritable(path, cause))
        })
    }

    /// What this check read, and what the run was made from.
    fn protected_from(&self, output: &Path) -> InputPaths {
        let run = &self.provenance.run;
        let settings = Settings::of_run(run).unwrap_or_default();
        let mut paths = InputPaths::named_in(&settings);
        paths.files.extend_from_slice(&self.provenance.inputs);
        if let Ok(Some(list)) = Author::Run.files(run) {
            paths.files.extend(list.paths().map(|path| run.join(path)));
        }
        // Only opening the run's own sets tells which files they use. That is slow, and needless in the usual case.
        if holds_other_than_a_verdict(output) {
            let tests = settings
                .tests
                .as_deref()
                .and_then(|path| settings.open_set(path).ok());
            let train = settings
                .train
                .as_deref()
                .and_then(|path| Dataset::open(path, &settings.read_options(None)).ok());
            tests
                .iter()
                .chain(&train)
                .for_each(|set| paths.add_set(set));
        }
        paths
    }
}

fn holds_other_than_a_verdict(path: &Path) -> bool {
    const BEGINNINGS: [&[u8]; 2] = [b"<?x", b"## "];
    let mut beginning = [0; 3];
    path.is_file()
        && std::fs::File::open(path)
            .and_then(|mut file| file.read_exact(&mut beginning))
            .is_ok()
        && !BEGINNINGS.contains(&&beginning[..])
}
