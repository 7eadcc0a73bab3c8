//! A small real subject, built in so that a demo needs no files. The crate's README has the
//! credits.

use std::path::Path;

use crate::array::{ArrayImages, ArrayLabels};
use crate::error::Fallible;
use crate::formats::{Style, idx};
use crate::source::Source;
use crate::{Dataset, Format, ReadOptions};

const IMAGES: &[u8] = include_bytes!("../sample/mnist-images-idx3-ubyte.gz");
const LABELS: &[u8] = include_bytes!("../sample/mnist-labels-idx1-ubyte.gz");

/// A LeNet-5 trained on MNIST, as ONNX. It takes pixels divided by 255.
pub const LENET5: &[u8] = include_bytes!("../sample/lenet5.onnx");

/// The first 3,000 images of the MNIST test set. Sets made from it are written as .npz.
pub fn mnist() -> Dataset {
    let source = read_mnist().expect("the embedded sample is well formed");
    Dataset::whole(source, Style::Plain)
}

fn read_mnist() -> Fallible<Source> {
    let options = ReadOptions::default();
    let mut notes = Vec::new();
    let images = idx::parse(IMAGES)?.array;
    let (store, _) = ArrayImages::read(images, &options, &mut notes)?;
    let labels = idx::parse(LABELS)?.array;
    let (labels, _) = ArrayLabels::read(labels, store.len(), None, &options, &mut notes)?;
    Ok(Source {
        encoding: Default::default(),
        path: Path::new("the MNIST sample").into(),
        format: Format::Npz,
        store,
        labels,
        notes,
        companions: Vec::new(),
        is_split: false,
    })
}
