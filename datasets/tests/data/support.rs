//! Images, sets and files for the tests.

use std::fmt::Debug;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Error, Format, Image, Label, ReadOptions};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

/// An image of noise, which is the same for the same `seed`.
pub fn noise(seed: usize, [height, width, channels]: [usize; 3]) -> Image {
    // Knuth's linear congruential generator, whose high bits are the most random.
    const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
    const INCREMENT: u64 = 1_442_695_040_888_963_407;
    let mut state = seed as u64;
    let mut pixels = Vec::new();
    for _ in 0..height * width * channels {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT);
        pixels.push((state >> 56) as u8);
    }
    Image {
        width,
        height,
        channels,
        pixels,
    }
}

pub fn grey(height: usize, width: usize, pixels: Vec<u8>) -> Image {
    Image {
        width,
        height,
        channels: 1,
        pixels,
    }
}

pub fn small(seed: usize) -> Image {
    noise(seed, [4, 5, 3])
}

pub const CIFAR_SIZE: [usize; 3] = [32, 32, 3];

/// Twelve classes, out of order, so that any sorting shows.
pub fn twelve_classes() -> Dataset {
    let labels = (0..14).map(|index| Label::Class(index * 5 % 12)).collect();
    Dataset::from_images(
        (0..14).map(|seed| noise(seed, CIFAR_SIZE)).collect(),
        labels,
    )
    .unwrap()
}

pub fn name_for(format: Format) -> &'static str {
    match format {
        Format::Npz => "set.npz",
        Format::Npy => "set.npy",
        Format::Idx => "set-images-idx3-ubyte.gz",
        Format::Csv | Format::PixelCsv => "set.csv",
        Format::Tsv => "set.tsv",
        Format::JsonLines => "set.jsonl",
        Format::Parquet => "set.parquet",
        Format::Cifar => "set.bin",
        Format::WebDataset => "set.tar",
        _ => "set",
    }
}

/// Saves `set` in a new folder and reads it back. The folder must be kept while the set is used.
pub fn saved(set: &Dataset, format: Format) -> (TestDir, Dataset) {
    let mut dir = TestDir::new();
    dir.options.kind = Some(set.labels()[0].kind());
    set.save(&dir.path(name_for(format)), Some(format)).unwrap();
    let read = dir.open(name_for(format));
    assert_eq!(read.format(), format);
    (dir, read)
}

pub fn classes(set: &Dataset) -> Vec<usize> {
    set.labels()
        .iter()
        .map(|label| label.class().expect("the label is a class"))
        .collect()
}

pub fn contents(set: &Dataset) -> Vec<(Image, Label)> {
    (0..set.len())
        .map(|index| (set.image(index).unwrap(), set.labels()[index].clone()))
        .collect()
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// Checks that `result` is an error whose message has all of `parts`.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, Error>, parts: &[&str]) {
    assert_says(&result.unwrap_err().to_string(), parts);
}

#[track_caller]
pub fn assert_notes(set: &Dataset, parts: &[&str]) {
    assert_says(&set.notes().join("\n"), parts);
}

/// A .npy file, made without the code under test.
pub fn npy(descr: &str, shape: &[usize], data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let sides: String = shape.iter().map(|side| format!("{side}, ")).collect();
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sides}), }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        &Vec::from_iter(data),
    ]
    .concat()
}

pub fn floats(shape: &[usize], values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    npy("<f4", shape, values.into_iter().flat_map(f32::to_le_bytes))
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (key, array) in arrays {
        zip.start_file(format!("{key}.npy"), SimpleFileOptions::default())
            .unwrap();
        zip.write_all(array).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A temporary folder, and the options that its sets are read with.
pub struct TestDir {
    folder: TempDir,
    pub options: ReadOptions,
}

impl TestDir {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            options: ReadOptions::default(),
        }
    }

    /// With a PNG of `small(i)` under the `i`th name.
    pub fn with_images(names: &[&str]) -> Self {
        let dir = Self::new();
        for (seed, name) in names.iter().enumerate() {
            dir.put(name, small(seed).to_png());
        }
        dir
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn name_classes(&mut self, lines: &str) {
        self.options.classes = Some(self.put("names.txt", lines));
    }

    #[track_caller]
    pub fn open(&self, name: impl AsRef<Path>) -> Dataset {
        Dataset::open(&self.folder.path().join(name), &self.options).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, name: &str, parts: &[&str]) {
        assert_fails(Dataset::open(&self.path(name), &self.options), parts);
    }

    /// Enlarges `set` into run/ and checks that it reads back as the originals followed by `new`.
    #[track_caller]
    pub fn enlarge(&self, set: &Dataset, new: &[(Image, Label)]) -> Dataset {
        let enlarged = self.open(set.write_enlarged(new, &self.path("run"), "tests").unwrap());
        assert_eq!(enlarged.format(), set.format());
        assert!(
            contents(&enlarged) == [&contents(set), new].concat(),
            "{set:?} came back changed"
        );
        enlarged
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<String> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}

/// Those whose labels are for whole images.
pub fn formats() -> impl Iterator<Item = Format> {
    let with_places = [Format::Coco, Format::Yolo, Format::Voc, Format::Masks];
    Format::all().filter(move |format| !with_places.contains(format))
}
