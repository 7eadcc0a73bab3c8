//! WebDataset: tar archives in which the files of a sample share a key, as `7.jpg` and `7.cls` do.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use serde_json::{Map, Value};
use tar::{Archive, Builder, Header};

use super::files::{self, CLASSES_FILE, write_file};
use super::idx::GZIP_MAGIC;
use super::shards::Shards;
use crate::Encoding;
use crate::decode::{has_image_extension, sniff_extension};
use crate::error::{Fallible, Problem, bail};
use crate::job::Job;
use crate::labels::{self, Context, Labels, names_beside};
use crate::source::Source;
use crate::spool::Spool;
use crate::store::{Encoded, Place, Store};
use crate::{Format, ReadOptions, limits, text};

/// The endings of files that hold nothing but a label, best first.
const LABEL_FIELDS: &[&str] = &["cls", "cls2", "class", "label", "index", "txt"];
const JSON_FIELD: &str = "json";
const READABLE_BY_ALL: u32 = 0o644;

/// How archives held a set.
pub(crate) struct WebDatasetStyle {
    samples: Vec<Sample>,
    image_field: String,
    label_field: String,
    /// Where the label is in that file, if it is JSON.
    label_key: Option<String>,
}

struct Sample {
    key: String,
    /// The contents of each file, after the ending that it has after the key.
    fields: Vec<(String, Place)>,
}

impl Sample {
    fn field(&self, name: &str) -> Option<&Place> {
        let (_, place) = self.fields.iter().find(|(own, _)| own == name)?;
        Some(place)
    }

    fn image(&self) -> Option<&(String, Place)> {
        let mut fields = self.fields.iter();
        fields.find(|(name, _)| has_image_extension(&format!(".{name}")))
    }

    fn text(&self, name: &str, encoding: Encoding) -> Fallible<String> {
        let Some(place) = self.field(name) else {
            bail!("the sample {:?} has no .{name} file; add it", self.key);
        };
        Ok(encoding.decode(&place.bytes()?)?.trim().to_owned())
    }

    fn object(&self, encoding: Encoding) -> Fallible<Map<String, Value>> {
        serde_json::from_str(&self.text(JSON_FIELD, encoding)?).map_err(|error| {
            let message = format!("{:?}.json is no JSON object ({error}); mend it", self.key);
            Problem::caused(message, error)
        })
    }
}

pub(super) fn read(
    mut shards: Shards,
    options: &ReadOptions,
) -> Fallible<(Source, WebDatasetStyle)> {
    let mut spool = Spool::new()?;
    let mut samples = Vec::new();
    for file in &shards.files {
        read_archive(file, &mut spool, &mut samples)
            .map_err(|problem| shards.blame(file, problem))?;
    }
    samples.retain(|sample| sample.image().is_some());
    let style = WebDatasetStyle::of(samples, options.encoding)?;
    let samples = &style.samples;

    let mut notes = std::mem::take(&mut shards.notes);
    let names_file = shards.path.with_extension(CLASSES_FILE);
    let texts = samples
        .iter()
        .map(|sample| style.label_of(sample, options.encoding));
    let texts = texts.collect::<Fallible<Vec<String>>>()?;
    let context = Context {
        options,
        own_names: names_beside(&names_file, options, &mut notes)?,
        place: &|row| format!("sample {:?}", samples[row].key),
    };
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    let labels = Labels::from_texts(&texts, &[], &context, &mut notes)?;
    let images = samples.iter().filter_map(|sample| {
        let (field, place) = sample.image()?;
        Some(Encoded {
            origin: format!("{}.{field}", sample.key),
            place: place.clone(),
        })
    });
    let store = Store::from_files(images.collect(), options, &mut notes)?;
    shards.files.push(names_file);
    let source = Source {
        encoding: options.encoding,
        path: shards.path,
        format: Format::WebDataset,
        store,
        labels,
        notes,
        companions: shards.files,
        is_split: shards.is_split,
    };
    Ok((source, style))
}

fn read_archive(path: &Path, spool: &mut Spool, samples: &mut Vec<Sample>) -> Fallible {
    let mut file = BufReader::new(limits::open_file(path)?);
    let input: Box<dyn Read> = match file.fill_buf()?.starts_with(GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let left = &Cell::new(limits::TAR_HEADER_BYTES);
    let mut archive = Archive::new(Rationed { input, left });
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        limits::check_bytes(entry.size(), limits::IMAGE_FILE_BYTES)?;
        left.set(u64::MAX);
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).map_err(damaged)?;
        if bytes.len() as u64 != entry.size() {
            return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
        }
        left.set(limits::TAR_HEADER_BYTES);

        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let start = name.rfind('/').map_or(0, |slash| slash + 1);
        // A hidden file has its first dot at the start.
        let dot = name[start..].find('.').filter(|&dot| dot > 0);
        let Some(dot) = dot.filter(|_| entry.header().entry_type().is_file()) else {
            continue;
        };
        let (key, field) = (&name[..start + dot], &name[start + dot + 1..]);
        let field = (field.to_owned(), spool.add(&bytes)?);
        match samples.last_mut() {
            // Each shard may number its samples anew.
            Some(sample) if sample.key == key && sample.field(&field.0).is_none() => {
                sample.fields.push(field);
            }
            _ => samples.push(Sample {
                key: key.to_owned(),
                fields: vec![field],
            }),
        }
        limits::check_image_count(samples.len())?;
    }
    Ok(())
}

/// Fails when `left` is spent, since the tar library reads a header of any length into memory.
struct Rationed<'a> {
    input: Box<dyn Read>,
    left: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or(io::ErrorKind::QuotaExceeded)?);
        Ok(count)
    }
}

fn damaged(error: io::Error) -> Problem {
    if error.kind() == io::ErrorKind::QuotaExceeded {
        let mebibytes = limits::TAR_HEADER_BYTES >> 20;
        return format!(
            "a member's header is over the limit of {mebibytes} MiB; pack the files again, with \
             short names and no extended attributes"
        )
        .into();
    }
    let message = format!("the tar archive is damaged or cut short ({error}); copy it again");
    Problem::caused(message, error)
}

impl WebDatasetStyle {
    /// The first of the `samples` shows where the labels are.
    fn of(samples: Vec<Sample>, encoding: Encoding) -> Fallible<Self> {
        const NOT_WEBDATASET: &str = "this tar archive has no images with a .cls or .json file \
                                      after each, as WebDataset has; unpack it, and give the folder";
        let first = samples.first().ok_or(NOT_WEBDATASET)?;
        let mut label_key = None;
        if first.field(JSON_FIELD).is_some() && first.field(LABEL_FIELDS[0]).is_none() {
            let keys = Vec::from_iter(first.object(encoding)?.into_iter().map(|(key, _)| key));
            label_key = text::find_key(&keys, labels::COLUMN_NAMES).map(|at| keys[at].clone());
        }
        let mut plain_fields = LABEL_FIELDS.iter().copied();
        let label_field = match label_key {
            Some(_) => Some(JSON_FIELD),
            None => plain_fields.find(|field| first.field(field).is_some()),
        };
        Ok(Self {
            image_field: first.image().ok_or(NOT_WEBDATASET)?.0.clone(),
            label_field: label_field.ok_or(NOT_WEBDATASET)?.into(),
            label_key,
            samples,
        })
    }

    fn label_of(&self, sample: &Sample, encoding: Encoding) -> Fallible<String> {
        let Some(key) = &self.label_key else {
            return sample.text(&self.label_field, encoding);
        };
        Ok(match sample.object(encoding)?.get(key) {
            Some(Value::String(text)) => text.trim().to_owned(),
            other => other.map(Value::to_string).unwrap_or_default(),
        })
    }

    fn label_file(&self, label: String) -> String {
        let Some(key) = &self.label_key else {
            return label;
        };
        let value = serde_json::from_str(&label).map_or(Value::String(label), Value::Number);
        Value::Object(Map::from_iter([(key.clone(), value)])).to_string()
    }
}

pub(super) fn write(job: &Job, style: Option<&WebDatasetStyle>, target: &Path) -> Fallible {
    let plain = WebDatasetStyle {
        samples: Vec::new(),
        image_field: sniff_extension(&job.encoded(0)?).unwrap_or("png").into(),
        label_field: (if job.is_regression() { "txt" } else { "cls" }).into(),
        label_key: None,
    };
    let style = style.unwrap_or(&plain);
    let keys = style.samples.iter().map(|sample| Path::new(&sample.key));
    let first_number = files::first_free_number(job, keys);
    write_file(target, |out| {
        let mut archive = Builder::new(out);
        for index in 0..job.len() {
            if let Some(sample) = job.row(index).and_then(|row| style.samples.get(row)) {
                for (field, place) in &sample.fields {
                    add(&mut archive, &sample.key, field, &place.bytes()?)?;
                }
                continue;
            }
            // Loaders find an image by its ending, and decode it by its contents.
            let key = files::numbered_stem(first_number + files::number_of(job, index));
            add(&mut archive, &key, &style.image_field, &job.encoded(index)?)?;
            let label = style.label_file(job.spell(index)?);
            let label = job.source.encoding.encode(&label);
            add(&mut archive, &key, &style.label_field, &label)?;
        }
        Ok(archive.finish()?)
    })?;
    files::write_class_names(
        job,
        &target.with_extension(CLASSES_FILE),
        job.is_own_format(),
    )
}

fn add(archive: &mut Builder<impl Write>, key: &str, field: &str, bytes: &[u8]) -> Fallible {
    let mut header = Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(READABLE_BY_ALL);
    header.set_mtime(0);
    header.set_uid(0);
    header.set_gid(0);
    Ok(archive.append_data(&mut header, format!("{key}.{field}"), bytes)?)
}
