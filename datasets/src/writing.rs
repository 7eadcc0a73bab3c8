//! Makes the files of a set appear whole or not at all, and never in place of an input.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Fallible, InFile, Result, bail};
use crate::formats::{self, Style};
use crate::job::Job;
use crate::paths::{file_name, folder_of};
use crate::system::output::{self, NewFolders};
use crate::{Error, Format};

/// A set that has been written to a temporary folder.
struct Staged {
    folder: PathBuf,
    /// The files and folders in there, with the main one last.
    names: Vec<OsString>,
}

impl Staged {
    /// Writes the set below `staging`. `main` is the path of its main file, from the set's folder.
    fn write(job: &Job, style: &Style, staging: &Path, main: &Path) -> Fallible<Self> {
        let folder = staging.join("new");
        fs::create_dir(&folder)?;
        formats::write(job, style, &folder.join(main))?;
        let mut names = Vec::new();
        for entry in fs::read_dir(&folder)? {
            names.push(entry?.file_name());
        }
        names.sort_by_key(|name| main.starts_with(name));
        Ok(Self { folder, names })
    }

    fn is_one_file(&self) -> bool {
        self.names.len() == 1 && self.folder.join(&self.names[0]).is_file()
    }

    fn move_to(&self, dir: &Path) -> Fallible {
        for name in &self.names {
            fs::rename(self.folder.join(name), dir.join(name))?;
        }
        Ok(())
    }
}

/// Writes `target`, which lies in `dir` or one folder below, in place of an earlier one.
pub(crate) fn replace(
    job: &Job,
    style: &Style,
    dir: &Path,
    stem: &str,
    target: &Path,
) -> Result<()> {
    if stem != file_name(Path::new(stem)) || stem.is_empty() {
        return Err(Error::file(
            dir,
            format!("{stem:?} is not a plain file name"),
        ));
    }
    // A fixed name, so that the next attempt clears what a killed one left.
    let staging = dir.join(format!("{stem}.partial"));
    replace_through(job, style, dir, &staging, target)
        .map_err(|problem| problem.context("cannot write it"))
        .in_file(target)
}

fn replace_through(
    job: &Job,
    style: &Style,
    dir: &Path,
    staging: &Path,
    target: &Path,
) -> Fallible {
    refuse_to_remove_input(job, staging)?;
    if staging.exists() {
        fs::remove_dir_all(staging)?;
    }
    fs::create_dir_all(dir)?;
    let staging = tempfile::Builder::new()
        .prefix(&file_name(staging))
        .rand_bytes(0)
        .tempdir_in(dir)?;
    let staged = Staged::write(job, style, staging.path(), target.strip_prefix(dir)?)?;
    for name in &staged.names {
        refuse_to_remove_input(job, &dir.join(name))?;
    }
    // The main file leaves first and arrives last, so it is never beside another version's labels.
    // A set of one file needs no such care, since renaming replaces it in one step.
    if !staged.is_one_file() {
        for name in staged.names.iter().rev() {
            let earlier = dir.join(name);
            if earlier.symlink_metadata().is_ok() {
                fs::rename(
                    earlier,
                    staging.path().join(name).with_added_extension("old"),
                )?;
            }
        }
    }
    staged.move_to(dir)
}

fn refuse_to_remove_input(job: &Job, removed: &Path) -> Fallible {
    let Ok(removed) = removed.canonicalize() else {
        return Ok(());
    };
    let mut inputs = job.source.files();
    inputs.push(&job.source.path);
    for input in inputs {
        if input
            .canonicalize()
            .is_ok_and(|input| input.starts_with(&removed))
        {
            bail!(
                "this would replace the input {}; write to another folder",
                input.display()
            );
        }
    }
    Ok(())
}

/// Refuses an output that would be read as a part of the set at `set` from then on.
pub(crate) fn check_outside(set: &Path, out: &Path, format: Format) -> Fallible {
    // A folder of images ignores array files, as long as they need no new folder.
    let is_array = matches!(
        format,
        Format::Npz | Format::Npy | Format::Idx | Format::Cifar
    );
    if lies_below(out, set) && !(is_array && folder_of(out).is_dir()) {
        bail!("it lies inside the set, and would become part of it; write it elsewhere");
    }
    Ok(())
}

fn lies_below(path: &Path, folder: &Path) -> bool {
    match (output::real_path(path), folder.canonicalize()) {
        (Ok(path), Ok(folder)) => path != folder && path.starts_with(folder),
        _ => false,
    }
}

/// Writes `out` and its companions, none of which may exist.
pub(crate) fn create(job: &Job, style: &Style, out: &Path) -> Result<()> {
    if output::is_stream(out) {
        return stream(job, style, out).in_file(out);
    }
    let target = if out.is_symlink() && !out.exists() {
        output::real_path(out).in_file(out)?
    } else {
        out.into()
    };
    refuse_existing(&target)?;
    let dir = folder_of(&target);
    let Some(name) = target.file_name() else {
        return Err(Error::file(out, "not a name for a file or folder"));
    };
    let _folders = NewFolders::create(dir).in_file(dir)?;
    let staging = tempfile::Builder::new()
        .prefix(name)
        .suffix(".partial")
        .tempdir_in(dir)
        .in_file(out)?;
    let staged = Staged::write(job, style, staging.path(), Path::new(name)).in_file(out)?;
    for name in &staged.names {
        refuse_existing(&dir.join(name))?;
    }
    staged.move_to(dir).in_file(out)
}

fn refuse_existing(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Err(Error::file(
            path,
            "it exists already, and is never overwritten; choose another name",
        ));
    }
    Ok(())
}

/// Writes a set of one file into a pipe.
fn stream(job: &Job, style: &Style, out: &Path) -> Fallible {
    let format = job.format;
    if !matches!(
        format,
        Format::Npz | Format::Parquet | Format::Cifar | Format::PixelCsv | Format::WebDataset
    ) {
        bail!(
            "a pipe takes one file, and a set in the format {format} has several; use npz or \
             parquet"
        );
    }
    let staging = tempfile::tempdir()?;
    let file = staging.path().join("set");
    formats::write(job, style, &file)?;
    Ok(output::write(out, &fs::read(file)?)?)
}
