//! Keeps outputs away from inputs and from the files of runs, however a path reaches them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use mutaug_datasets::system::output::{is_stream, real_path};
use mutaug_datasets::{Dataset, Format};

use super::file_list::{FileList, files_below};
use super::folder::{RunFolder, is_run_folder};
use super::identity::{given_mutants, healthy_files};
use super::migrate;
use super::names::{CHECKS_STEM, PRIVATE, SET_STEM, classes_copy};
use super::publish::Author;
use crate::config::{CACHE, Settings};
use crate::family::Inputs;
use crate::model::onnx;
use crate::{Error, Result};

/// What a command reads.
#[derive(Clone, Debug, Default)]
pub struct InputPaths {
    pub files: Vec<PathBuf>,
    /// Those in which a new folder would be taken for a class or a mutant.
    pub folders: Vec<PathBuf>,
}

impl InputPaths {
    /// What the settings name, as far as it exists. The files that a set's list leads to are only
    /// known once the set is open, and need [`Self::add_set`].
    pub fn named_in(settings: &Settings) -> Self {
        let mut models = Vec::from_iter(settings.model.clone());
        models.extend(settings.second_opinion.clone());
        models.extend(healthy_files(settings).unwrap_or_default());
        for program in given_mutants(settings).unwrap_or_default() {
            models.extend_from_slice(program.files());
        }
        let mut files = Vec::new();
        for model in &models {
            files.extend(onnx::external_files(model).unwrap_or_default());
        }
        files.extend(models);
        let others = [
            &settings.tests,
            &settings.labels,
            &settings.pool,
            &settings.pool_labels,
            &settings.classes,
            &settings.train,
            &settings.recipe,
            &settings.model_config,
            &settings.second_opinion_config,
        ];
        files.extend(others.into_iter().flatten().cloned());
        // Any word of the training command may be a script.
        if let Some(words) = settings.train_command.as_deref().and_then(shlex::split) {
            files.extend(words.into_iter().map(PathBuf::from));
        }
        files.retain(|file| file.is_file());
        Self {
            files,
            ..Self::folders_in(settings)
        }
    }

    /// Enough for [`Self::check_output_folder`].
    pub fn folders_in(settings: &Settings) -> Self {
        let named = [
            &settings.tests,
            &settings.train,
            &settings.pool,
            &settings.mutants,
        ]
        .into_iter()
        .flatten();
        Self {
            files: Vec::new(),
            folders: named.filter(|path| path.is_dir()).cloned().collect(),
        }
    }

    /// What the settings name, and the files of the sets among the `inputs`.
    pub fn of(settings: &Settings, inputs: &Inputs) -> Self {
        let mut paths = Self::named_in(settings);
        paths.add_set(&inputs.tests);
        if let Some(train) = &inputs.train {
            paths.add_set(train);
        }
        paths
    }

    pub fn add_set(&mut self, set: &Dataset) {
        self.files
            .extend(set.files().into_iter().map(PathBuf::from));
    }

    /// Fails if writing the file `output` would replace an input or a file of a run.
    pub fn check_output_file(&self, output: &Path) -> Result<()> {
        if is_stream(output) {
            return Ok(());
        }
        let real = resolved(output)?;
        if real.is_dir() {
            return Err(Error::file(
                output,
                "it is a folder; give the name of a file",
            ));
        }
        if let Some(new_folder) = real.parent().filter(|folder| !folder.exists()) {
            return self.check_output_folder(new_folder);
        }
        if self.files.iter().any(|input| is_same_file(input, &real)) {
            return Err(Error::file(
                output,
                "it is an input, and inputs are never modified; choose another name",
            ));
        }
        if runs_around(&real).any(|(run, inside)| belongs_to_run(run, inside)) {
            return Err(Error::file(
                output,
                "it is a file of a run, which needs it as it is; choose another name",
            ));
        }
        Ok(())
    }

    /// Fails if the folder `output` would become part of an input, or of a run's enlarged set.
    pub fn check_output_folder(&self, output: &Path) -> Result<()> {
        let real = resolved(output)?;
        for input in &self.folders {
            if input
                .canonicalize()
                .is_ok_and(|input| real.starts_with(input))
            {
                let cause = "the command would write into this input; choose a folder outside it";
                return Err(Error::file(input, cause));
            }
        }
        for (run, inside) in runs_around(&real) {
            let is_in_set = inside.starts_with(SET_STEM)
                && files_of_run(run)?
                    .paths()
                    .any(|file| file.starts_with(SET_STEM));
            if is_in_set || inside.starts_with(PRIVATE) {
                return Err(Error::file(
                    output,
                    "it lies among the files of a run; choose another folder",
                ));
            }
        }
        Ok(())
    }

    /// Fails if an input is one of the `results` in `folder`, which are about to be replaced.
    pub fn check_not_among(&self, folder: &RunFolder, results: &FileList) -> Result<()> {
        let replaced: HashSet<PathBuf> = results
            .paths()
            .flat_map(|path| folder.path(path).canonicalize())
            .collect();
        let private = resolved(&folder.path(PRIVATE))?;
        for input in &self.files {
            // It is written again as it is.
            if is_same_file(input, &folder.path(classes_copy(input))) {
                continue;
            }
            if let Ok(real) = input.canonicalize()
                && (replaced.contains(&real) || real.starts_with(&private))
            {
                let cause = "the run would write into this input; use a copy of it from outside \
                             the run folder";
                return Err(Error::file(input, cause));
            }
        }
        Ok(())
    }
}

fn resolved(output: &Path) -> Result<PathBuf> {
    real_path(output).map_err(|source| Error::caused(output, "cannot write there", source))
}

/// Also through hard links, and in another case where the file system ignores that.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    // Opening a pipe could wait for ever, and comparing lengths first spares most of the opening.
    let length = file_length(b);
    length.is_some() && file_length(a) == length && same_file::is_same_file(a, b).unwrap_or(false)
}

/// Nothing for anything but a regular file.
fn file_length(path: &Path) -> Option<u64> {
    let metadata = path.metadata().ok()?;
    metadata.is_file().then_some(metadata.len())
}

/// Each run folder that holds `path`, and the path from there.
fn runs_around(path: &Path) -> impl Iterator<Item = (&Path, &Path)> {
    let runs = path
        .ancestors()
        .skip(1)
        .filter(|folder| is_run_folder(folder));
    runs.filter_map(|run| Some((run, path.strip_prefix(run).ok()?)))
}

fn belongs_to_run(run: &Path, inside: &Path) -> bool {
    let is_instance = inside.starts_with(CACHE)
        && inside
            .extension()
            .is_some_and(|extension| extension == "instance");
    if is_instance || inside.starts_with(PRIVATE) {
        return true;
    }
    let authors = Author::all_in(run);
    for author in &authors {
        if let Ok(Some(list)) = author.files(run)
            && list.contains(inside)
        {
            return true;
        }
    }
    // Only a run that left no list can have unlisted files.
    if authors.contains(&Author::Run) {
        return false;
    }
    let is_in_set = inside.to_string_lossy().starts_with(SET_STEM);
    let unlisted = if is_in_set {
        migrate::set_files(run)
    } else {
        migrate::result_files(run)
    };
    unlisted.iter().any(|file| file == inside)
}

/// The files that the run in `folder` wrote: by its list, or else as its reports tell.
pub fn files_of_run(folder: &Path) -> Result<FileList> {
    match Author::Run.files(folder)? {
        Some(list) => Ok(list),
        None => FileList::of(
            folder,
            [migrate::result_files(folder), migrate::set_files(folder)].concat(),
        ),
    }
}

/// Fails if someone else's files lie where the enlarged set of `tests` will be a folder, and would
/// be read as part of it.
pub fn check_set_folder(folder: &RunFolder, results: &FileList, tests: &Dataset) -> Result<()> {
    check_folder_of(SET_STEM, folder, results, tests)?;
    // Without a pool, the other name is the user's to take.
    match results.paths().any(|path| path.starts_with(CHECKS_STEM)) {
        true => check_folder_of(CHECKS_STEM, folder, results, tests),
        false => Ok(()),
    }
}

fn check_folder_of(
    stem: &str,
    folder: &RunFolder,
    results: &FileList,
    tests: &Dataset,
) -> Result<()> {
    let set_folder = folder.path(stem);
    let is_folder_format = matches!(
        tests.format(),
        Format::Folders | Format::ImageFolder | Format::Csv | Format::Tsv | Format::JsonLines
    );
    if !is_folder_format || !set_folder.is_dir() {
        return Ok(());
    }
    let own_folders: HashSet<&Path> = results
        .paths()
        .flat_map(|path| path.ancestors().skip(1))
        .collect();
    for file in files_below(&set_folder)? {
        let path = Path::new(stem).join(&file);
        let is_hidden = file
            .iter()
            .any(|part| part.as_encoded_bytes().starts_with(b"."));
        if is_hidden || results.contains(&path) {
            continue;
        }
        let is_shared = !own_folders.contains(Path::new(stem));
        let class_folder: PathBuf = path.iter().take(2).collect();
        let adds_class = class_folder != path && !own_folders.contains(&*class_folder);
        let is_read_as_test =
            tests.format() == Format::Folders && (adds_class || is_image(&folder.path(&path)));
        if is_shared || is_read_as_test {
            let cause = "mutaug did not write it as it is, and it lies in the enlarged set; move \
                         it, or the whole set, out of the way";
            return Err(Error::file(&folder.path(&path), cause));
        }
    }
    Ok(())
}

fn is_image(path: &Path) -> bool {
    path.is_file()
        && image::ImageReader::open(path)
            .and_then(image::ImageReader::with_guessed_format)
            .is_ok_and(|reader| reader.format().is_some())
}
