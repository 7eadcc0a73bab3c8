//! NumPy's zip archive of named arrays. Members are read in memory and never unpacked to disk.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;
use crate::array::{Array, ArrayImages, ArrayLabels, Arrays, Element};
use crate::dataset::{Source, Style};
use crate::error::{InFile, Parsed, Result, some_of};
use crate::labels::{self, Labels};
use crate::writing::{Job, Written, stays_inside, write_file};
use crate::{Format, ReadOptions, limits, text};

const IMAGE_KEYS: &[&str] = &[
    "x", "images", "image", "imgs", "img", "data", "inputs", "features", "pixels", "arr0",
];
const LABEL_KEYS: &[&str] = &["y", "lbls", "finelabels", "arr1"];
const NAME_KEYS: &[&str] = &["classnames", "labelnames", "classes"];
/// Prefixes or suffixes of keys, in the order in which they are taken for the test set.
const SPLITS: &[&str] = &["test", "", "val", "valid", "validation", "train"];

type Archive = ZipArchive<BufReader<File>>;

/// How an archive held a set.
pub(crate) struct NpzStyle {
    arrays: Arrays,
    members: Vec<(String, Role)>,
    compressed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Images,
    Labels,
    /// Has a row for each image, so it grows and shrinks with the set.
    PerImage,
    Other,
}

fn key_of(member: &str) -> &str {
    member.strip_suffix(".npy").unwrap_or(member)
}

fn open(path: &Path) -> Parsed<Archive> {
    let archive = ZipArchive::new(BufReader::new(limits::open_file(path)?)).map_err(|error| {
        format!("the archive is damaged or cut short ({error}); copy or export it again")
    })?;
    if archive.len() > limits::ARCHIVE_MEMBERS {
        let limit = limits::ARCHIVE_MEMBERS;
        return Err(format!(
            "{} members are over the limit of {limit}; if they are images, unpack them",
            archive.len()
        ));
    }
    if let Some(name) = archive
        .file_names()
        .find(|name| !stays_inside(Path::new(&name.replace('\\', "/"))))
    {
        return Err(format!(
            "the member {name:?} points outside the archive; export the set again with np.savez"
        ));
    }
    Ok(archive)
}

fn load(archive: &mut Archive, member: &str) -> Parsed<Array> {
    let array = archive
        .by_name(member)
        .map_err(|error| error.to_string())
        .and_then(npy::parse);
    array.map_err(|cause| in_array(member, &cause))
}

fn in_array(member: &str, cause: &str) -> String {
    format!("array {:?}: {cause}", key_of(member))
}

/// The positions of the images and labels among `keys`, and the split that they belong to.
fn choose(
    keys: &[&str],
    shapes: &[Option<Vec<usize>>],
) -> Option<(usize, Option<usize>, &'static str)> {
    let axes = |at: usize| shapes[at].as_ref().map(Vec::len);
    let find = |words: &[&str], split: &str| {
        let spelled: Vec<String> = words
            .iter()
            .flat_map(|w| [format!("{w}{split}"), format!("{split}{w}")])
            .collect();
        text::find_key(
            keys,
            &spelled.iter().map(String::as_str).collect::<Vec<_>>(),
        )
    };
    let only = |fits: &dyn Fn(usize) -> bool| {
        let mut fitting = (0..keys.len()).filter(|&at| fits(at));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    let named = SPLITS
        .iter()
        .find_map(|&split| Some((find(IMAGE_KEYS, split)?, split)));
    let (images, split) = named.or_else(|| Some((only(&|at| axes(at) >= Some(3))?, "")))?;
    let sole_other = || only(&|at| at != images).filter(|&at| matches!(axes(at), Some(1 | 2)));
    let labels = find(&LABEL_KEYS[..1], split)
        .or(find(labels::COLUMN_NAMES, split))
        .or(find(LABEL_KEYS, split));
    Some((images, labels.or_else(sole_other), split))
}

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Source> {
    read_archive(path, options).in_file(path)
}

fn read_archive(path: &Path, options: &ReadOptions) -> Parsed<Source> {
    let mut archive = open(path)?;
    let members: Vec<String> = archive.file_names().map(str::to_owned).collect();
    if !members.iter().any(|member| member.ends_with(".npy")) {
        return Err(
            "this zip archive holds no NumPy arrays; unpack it, or save a spreadsheet as CSV"
                .into(),
        );
    }
    let keys: Vec<&str> = members.iter().map(|member| key_of(member)).collect();
    let shape = |member: &String| {
        Some(
            npy::Header::read(&mut archive.by_name(member).ok()?)
                .ok()?
                .shape,
        )
    };
    let shapes: Vec<Option<Vec<usize>>> = members.iter().map(shape).collect();
    let unknown = |what: &str, key: &str| {
        format!(
            "no array among {} is clearly the {what}; name it {key}",
            some_of(&keys)
        )
    };
    let (x, y, split) = choose(&keys, &shapes).ok_or_else(|| unknown("images", "x"))?;

    let mut notes = Vec::new();
    let (store, images) = ArrayImages::read(load(&mut archive, &members[x])?, options, &mut notes)
        .map_err(|cause| in_array(&members[x], &cause))?;
    let names_at = text::find_key(&keys, NAME_KEYS).filter(|&at| Some(at) != y);
    let names = names_at
        .and_then(|at| load(&mut archive, &members[at]).ok())
        .filter(|array| array.element.is_text());
    let (labels, coding) = match y {
        Some(y) => {
            let (array, names) = (
                load(&mut archive, &members[y])?,
                names.map(|array| array.texts()),
            );
            let read = ArrayLabels::read(array, store.len(), names, options, &mut notes);
            read.map(|(labels, coding)| (labels, Some(coding)))
                .map_err(|cause| in_array(&members[y], &cause))?
        }
        None => (Labels::absent(options, unknown("labels", "y"))?, None),
    };

    let of_other_split = |key: &str| {
        let key = text::key(key);
        !split.is_empty() && !key.contains(split) || split.is_empty() && key.contains("train")
    };
    let role = |at: usize| match shapes[at].as_deref() {
        _ if at == x => Role::Images,
        _ if Some(at) == y => Role::Labels,
        Some([rows, ..])
            if *rows == store.len() && Some(at) != names_at && !of_other_split(keys[at]) =>
        {
            Role::PerImage
        }
        _ => Role::Other,
    };
    let roles: Vec<Role> = (0..keys.len()).map(role).collect();
    if let Some(y) = y.filter(|_| keys.len() > 2 + usize::from(names_at.is_some())) {
        notes.push(format!(
            "Images come from the array {:?} and labels from {:?}.",
            keys[x], keys[y]
        ));
    }
    if roles.contains(&Role::PerImage) {
        let extras = some_of(
            keys.iter()
                .zip(&roles)
                .filter(|(_, role)| **role == Role::PerImage)
                .map(|(key, _)| key),
        );
        notes.push(format!(
            "New images get zeros or empty text in the other per-image arrays: {extras}."
        ));
    }
    let compressed = archive
        .by_name(&members[x])
        .is_ok_and(|member| member.compression() != CompressionMethod::Stored);
    let members = members.into_iter().zip(roles).collect();
    let style = Style::Npz(NpzStyle {
        arrays: Arrays {
            images,
            labels: coding,
        },
        members,
        compressed,
    });
    Ok(Source {
        path: path.into(),
        format: Format::Npz,
        store,
        labels,
        notes,
        style,
        companions: Vec::new(),
    })
}

pub(super) fn write(job: &Job, target: &Path) -> Written {
    let own = if let Style::Npz(style) = job.style() {
        Some(style)
    } else {
        None
    };
    let (images, labels) = Arrays::build(job, own.map(|own| &own.arrays), npy::label_element(job))?;
    let method = if own.is_none_or(|own| own.compressed) {
        CompressionMethod::Deflated
    } else {
        CompressionMethod::Stored
    };
    let add = |zip: &mut ZipWriter<_>, member: &str, array: &Array| {
        // A fixed date makes equal sets equal files.
        let options = SimpleFileOptions::default()
            .compression_method(method)
            .last_modified_time(Default::default());
        zip.start_file(
            member,
            options.large_file(array.data.len() > i32::MAX as usize),
        )?;
        npy::emit(array, zip)
    };
    let source = &job.set.source;
    let reopen = || open(&source.path).in_file(&source.path);
    write_file(target, |out| {
        let mut zip = ZipWriter::new(out.get_ref().try_clone()?);
        let plain = [
            ("x.npy".to_owned(), Role::Images),
            ("y.npy".to_owned(), Role::Labels),
        ];
        for (member, role) in own.map_or(&plain[..], |own| &own.members) {
            match role {
                Role::Images => add(&mut zip, member, &images)?,
                Role::Labels => add(&mut zip, member, &labels)?,
                Role::PerImage => {
                    let array = load(&mut reopen()?, member).in_file(&source.path)?;
                    if array.shape.first() != Some(&source.store.len()) {
                        return Err(format!(
                            "{} has changed since it was opened",
                            source.path.display()
                        )
                        .into());
                    }
                    let mut data: Vec<u8> = job
                        .set
                        .rows
                        .iter()
                        .flat_map(|&row| array.row(row))
                        .copied()
                        .collect();
                    data.resize(job.len() * array.row_bytes(), 0);
                    add(&mut zip, member, &array.with_rows(job.len(), data))?;
                }
                Role::Other => zip.raw_copy_file(reopen()?.by_name(member)?)?,
            }
        }
        if own.is_none() && !job.set.class_names().is_empty() {
            add(
                &mut zip,
                "class_names.npy",
                &Array::of_texts(job.set.class_names(), Element::TEXT),
            )?;
        }
        zip.finish()?;
        Ok(())
    })
}
