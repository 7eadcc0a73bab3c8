//! What every format's writer shares: the images to write, and making files appear whole or not at all.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use crate::dataset::Style;
use crate::decode::sniff_extension;
use crate::error::{InFile, Parsed, Result};
use crate::raster::describe_size;
use crate::store::Place;
use crate::system::output::{self, NewFolders};
use crate::{Dataset, Error, Format, Image, Label, formats, limits, text};

/// Writers fail with causes of many types; the caller adds the file's name.
pub(crate) type Written<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Starts the names that are made up for image files. A number follows, which gives the order.
pub(crate) const NUMBERED: &str = "mutaug-";

/// A set to write: the originals, then new images.
pub(crate) struct Job<'a> {
    pub set: &'a Dataset,
    pub new: &'a [(Image, Label)],
    /// For each new image, its place among the numbered file names that follow the originals'.
    pub numbers: &'a [usize],
    pub format: Format,
    /// The folder of the main file is the set's alone, so other files there need no prefix.
    pub owns_folder: bool,
}

pub(crate) fn check_addition(
    image: &Image,
    label: Label,
    size: Option<[usize; 3]>,
    other: Label,
) -> Parsed<()> {
    image.check()?;
    if let Some(size) = size.filter(|&size| size != image.size()) {
        return Err(format!(
            "it is {}, but the set's images are {}",
            describe_size(image.size()),
            describe_size(size)
        ));
    }
    match (label, other) {
        (Label::Class(class), Label::Class(_)) if class < limits::CLASSES => Ok(()),
        (Label::Target(target), Label::Target(_)) if target.is_finite() => Ok(()),
        _ => Err(format!(
            "the label {label:?} does not fit a set with labels like {other:?}"
        )),
    }
}

impl<'a> Job<'a> {
    pub fn new(set: &'a Dataset, new: &'a [(Image, Label)], format: Format) -> Parsed<Self> {
        if set.is_empty() && new.is_empty() {
            return Err("there are no images to write".into());
        }
        let &other = set
            .source
            .labels
            .values
            .first()
            .ok_or("a set without labels cannot be written")?;
        for (index, (image, label)) in new.iter().enumerate() {
            check_addition(image, *label, set.fixed_size(), other)
                .map_err(|cause| format!("new image {index}: {cause}"))?;
        }
        Ok(Self {
            set,
            new,
            numbers: &[],
            format,
            owns_folder: false,
        })
    }

    pub fn len(&self) -> usize {
        self.set.len() + self.new.len()
    }

    /// The source's details, if it is being written in its own format.
    pub fn style(&self) -> &'a Style {
        if self.format == self.set.format() {
            &self.set.source.style
        } else {
            &Style::Plain
        }
    }

    pub fn label(&self, index: usize) -> Label {
        self.set
            .labels()
            .get(index)
            .copied()
            .unwrap_or_else(|| self.new[index - self.set.len()].1)
    }

    pub fn labels(&self) -> impl Iterator<Item = Label> {
        (0..self.len()).map(|index| self.label(index))
    }

    /// The label at `index` as text: in the source's own spelling if it is written in its own format.
    pub fn spell(&self, index: usize) -> Parsed<String> {
        match self.style() {
            Style::Plain => Ok(self.label(index).to_string()),
            _ => self.set.source.labels.spell(self.label(index)),
        }
    }

    pub fn is_regression(&self) -> bool {
        matches!(self.label(0), Label::Target(_))
    }

    /// The source's row for `index`, or nothing for a new image.
    pub fn row(&self, index: usize) -> Option<usize> {
        self.set.rows.get(index).copied()
    }

    pub fn image(&self, index: usize) -> Result<Image> {
        match index.checked_sub(self.set.len()) {
            Some(new) => Ok(self.new[new].0.clone()),
            None => self.set.image(index),
        }
    }

    /// The one size that an array needs. Grey images among colour ones count as colour.
    pub fn common_size(&self) -> Parsed<[usize; 3]> {
        if let Some(size) = self.set.fixed_size() {
            return Ok(size);
        }
        let mut common = self.set.image_size(0);
        for index in 0..self.set.len() {
            let size = self.set.image_size(index);
            if size[..2] != common[..2] {
                let describe = |at| {
                    format!(
                        "{} is {}",
                        self.set.origin(at),
                        describe_size(self.set.image_size(at))
                    )
                };
                return Err(format!(
                    "{} holds images of one size, but {} and {}; write class folders, a list or Parquet instead",
                    self.format,
                    describe(0),
                    describe(index)
                ));
            }
            common[2] = common[2].max(size[2]);
        }
        Ok(common)
    }

    /// An original file's bytes as they are, or else a PNG, which loses nothing.
    pub fn encoded(&self, index: usize) -> Written<Vec<u8>> {
        match self
            .row(index)
            .and_then(|row| self.set.source.store.encoded(row))
        {
            Some(file) => Ok(file
                .bytes()
                .map_err(|cause| format!("{}: {cause}", file.origin))?),
            None => Ok(self.image(index)?.to_png()),
        }
    }

    /// Writes every image below `root` and returns their paths from there.
    ///
    /// An image goes to `kept(index)` if that is given, free and inside `root`. Otherwise it gets a numbered name in
    /// `folder(index)`.
    pub fn write_images(
        &self,
        root: &Path,
        kept: impl Fn(usize) -> Option<PathBuf>,
        folder: impl Fn(usize) -> Parsed<PathBuf>,
    ) -> Written<Vec<PathBuf>> {
        let kept: Vec<Option<PathBuf>> = (0..self.len())
            .map(|index| kept(index).filter(|path| stays_inside(path)))
            .collect();
        // Numbers go on from those of an earlier enlargement.
        let highest = kept
            .iter()
            .flatten()
            .filter_map(|path| number_in_name(path))
            .max();
        let first_number = highest.map_or(0, |number| {
            (number + 1).saturating_sub(self.set.len() as u64)
        });
        let (mut taken, mut paths) = (HashSet::new(), Vec::new());
        for (index, kept) in kept.into_iter().enumerate() {
            let bytes = self.encoded(index)?;
            // Names that differ only in case are kept where they can be, since a numbered file would be read later.
            let path = match kept.filter(|path| !root.join(path).exists()) {
                Some(path) => {
                    taken.insert(path.to_string_lossy().to_lowercase());
                    path
                }
                None => {
                    let (folder, extension) =
                        (folder(index)?, sniff_extension(&bytes).unwrap_or("png"));
                    let named = |number| folder.join(format!("{NUMBERED}{number:06}.{extension}"));
                    let mut names = (first_number + self.number(index)..).map(named);
                    names
                        .find(|path| taken.insert(path.to_string_lossy().to_lowercase()))
                        .ok_or("no name is free")?
                }
            };
            let full = root.join(&path);
            fs::create_dir_all(full.parent().unwrap_or(root))?;
            File::create_new(&full)?.write_all(&bytes)?;
            paths.push(path);
        }
        Ok(paths)
    }

    fn number(&self, index: usize) -> u64 {
        match index.checked_sub(self.set.len()) {
            Some(new) => self
                .set
                .len()
                .saturating_add(self.numbers[new])
                .min(u32::MAX as usize) as u64,
            None => index as u64,
        }
    }

    /// Where the image at `index` lies below `root`, if it is a file there.
    pub fn path_below(&self, index: usize, root: &Path) -> Option<PathBuf> {
        match &self.set.source.store.encoded(self.row(index)?)?.place {
            Place::File(path) => path
                .strip_prefix(root)
                .ok()
                .map(|path| path.components().collect()),
            _ => None,
        }
    }

    /// Records the class order, which the names that remain in a subset would not give.
    ///
    /// Unless the labels are `as_in_source`, they are indices, which a name such as "2" would be mistaken for.
    pub fn write_class_names(&self, path: &Path, as_in_source: bool) -> Written {
        let names = self.set.class_names();
        let misleads = |(index, name): (usize, &String)| {
            text::number(name).is_some_and(|number| number != index as f64)
        };
        if let Some(name) = names
            .iter()
            .find(|name| name.contains(['\n', '\r']) || name.trim().is_empty())
        {
            return Err(format!(
                "the class name {name:?} does not fit on a line of a classes file; rename it"
            )
            .into());
        }
        if names.is_empty() || !as_in_source && names.iter().enumerate().any(misleads) {
            return Ok(());
        }
        write_file(path, |out| {
            Ok(names.iter().try_for_each(|name| writeln!(out, "{name}"))?)
        })
    }
}

pub(crate) fn stays_inside(path: &Path) -> bool {
    path.components().next().is_some()
        && path
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
}

pub(crate) fn lies_below(path: &Path, folder: &Path) -> bool {
    let is_below = |(path, folder): (PathBuf, PathBuf)| path != folder && path.starts_with(folder);
    output::real_path(path)
        .ok()
        .zip(folder.canonicalize().ok())
        .is_some_and(is_below)
}

pub(crate) fn number_in_name(path: &Path) -> Option<u64> {
    path.file_stem()?
        .to_str()?
        .strip_prefix(NUMBERED)?
        .parse::<u32>()
        .ok()
        .map(u64::from)
}

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Creates a file and its folder, and reports a full disk, which dropping a buffer would hide.
pub(crate) fn write_file(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> Written,
) -> Written {
    fs::create_dir_all(folder_of(path))?;
    let mut out = BufWriter::new(File::create_new(path)?);
    fill(&mut out)?;
    Ok(out
        .into_inner()
        .map_err(io::IntoInnerError::into_error)?
        .sync_all()?)
}

/// Writes `target`, which lies in `dir` or one folder below, in place of an earlier one.
pub(crate) fn replace(job: &Job, dir: &Path, stem: &str, target: &Path) -> Result<()> {
    if stem != text::file_name(Path::new(stem)) || stem.is_empty() {
        return Err(Error::file(
            dir,
            format!("{stem:?} is not a plain file name"),
        ));
    }
    // A fixed name, so that the next attempt clears what a killed one left.
    let staging = dir.join(format!("{stem}.partial"));
    let attempt = || -> Written {
        refuse_to_remove_input(job, &staging)?;
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        fs::create_dir_all(dir)?;
        let guard = tempfile::Builder::new()
            .prefix(&text::file_name(&staging))
            .rand_bytes(0)
            .tempdir_in(dir)?;
        let (fresh, names) = stage(job, guard.path(), target.strip_prefix(dir)?)?;
        names
            .iter()
            .try_for_each(|name| refuse_to_remove_input(job, &dir.join(name)))?;
        // The main file leaves first and arrives last, so it is never beside another version's labels.
        // A lone file needs no such care: renaming replaces it in one step.
        let lone_file = names.len() == 1 && fresh.join(&names[0]).is_file();
        for name in names
            .iter()
            .rev()
            .filter(|name| !lone_file && dir.join(name).symlink_metadata().is_ok())
        {
            fs::rename(
                dir.join(name),
                guard.path().join(name).with_added_extension("old"),
            )?;
        }
        Ok(names
            .iter()
            .try_for_each(|name| fs::rename(fresh.join(name), dir.join(name)))?)
    };
    attempt()
        .map_err(|cause| format!("cannot write it: {cause}"))
        .in_file(target)
}

/// Writes `out` and its companions, none of which may exist.
pub(crate) fn create(job: &Job, out: &Path) -> Result<()> {
    let refuse_existing = |path: &Path| match path.symlink_metadata() {
        Ok(_) => Err(Error::file(
            path,
            "it exists already, and is never overwritten; choose another name",
        )),
        Err(_) => Ok(()),
    };
    if output::is_stream(out) {
        return stream(job, out).in_file(out);
    }
    let target = if out.is_symlink() && !out.exists() {
        output::real_path(out).in_file(out)?
    } else {
        out.into()
    };
    refuse_existing(&target)?;
    let (dir, name) = (
        folder_of(&target),
        target
            .file_name()
            .ok_or("not a name for a file or folder")
            .in_file(out)?,
    );
    let _folders = NewFolders::create(dir).in_file(dir)?;
    let guard = tempfile::Builder::new()
        .prefix(name)
        .suffix(".partial")
        .tempdir_in(dir)
        .in_file(out)?;
    let (fresh, names) = stage(job, guard.path(), Path::new(name)).in_file(out)?;
    names
        .iter()
        .try_for_each(|name| refuse_existing(&dir.join(name)))?;
    names
        .iter()
        .try_for_each(|name| fs::rename(fresh.join(name), dir.join(name)))
        .in_file(out)
}

/// Writes a set of one file into a pipe.
fn stream(job: &Job, out: &Path) -> Written {
    if !matches!(
        job.format,
        Format::Npz | Format::Parquet | Format::Cifar | Format::PixelCsv
    ) {
        let format = job.format;
        return Err(
            format!("a pipe takes one file, and a set in the format {format} has several; use npz or parquet").into()
        );
    }
    let staging = tempfile::tempdir()?;
    let file = staging.path().join("set");
    formats::write(job, &file)?;
    Ok(output::write(out, &fs::read(file)?)?)
}

/// Writes the set below `staging`. Returns the folder that holds it and the names in there, the main one last.
fn stage(job: &Job, staging: &Path, main: &Path) -> Written<(PathBuf, Vec<OsString>)> {
    let fresh = staging.join("new");
    fs::create_dir(&fresh)?;
    formats::write(job, &fresh.join(main))?;
    let mut names = fs::read_dir(&fresh)?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<io::Result<Vec<_>>>()?;
    names.sort_by_key(|name| main.starts_with(name));
    Ok((fresh, names))
}

fn refuse_to_remove_input(job: &Job, doomed: &Path) -> Written {
    let Ok(doomed) = doomed.canonicalize() else {
        return Ok(());
    };
    let mut files = job
        .set
        .files()
        .into_iter()
        .chain([job.set.source.path.as_path()]);
    match files.find(|path| {
        path.canonicalize()
            .is_ok_and(|path| path.starts_with(&doomed))
    }) {
        Some(input) => Err(format!(
            "this would replace the input {}; write to another folder",
            input.display()
        )
        .into()),
        None => Ok(()),
    }
}
