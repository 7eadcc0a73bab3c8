//! A small real subject, built in so that a demo needs no files. The crate's README has the credits.

use std::path::Path;

use crate::array::{ArrayImages, ArrayLabels};
use crate::dataset::{Source, Style};
use crate::error::Parsed;
use crate::formats::idx;
use crate::{Dataset, Format, ReadOptions};

const IMAGES: &[u8] = include_bytes!("../sample/mnist-images-idx3-ubyte.gz");
const LABELS: &[u8] = include_bytes!("../sample/mnist-labels-idx1-ubyte.gz");

/// A LeNet-5 trained on MNIST, as ONNX. It takes pixels divided by 255.
pub const LENET5: &[u8] = include_bytes!("../sample/lenet5.onnx");

/// The first 3,000 images of the MNIST test set. Sets made from it are written as .npz.
pub fn mnist() -> Dataset {
    Dataset::whole(read_mnist().expect("the embedded sample is well formed"))
}

fn read_mnist() -> Parsed<Source> {
    let (options, mut notes) = (ReadOptions::default(), Vec::new());
    let (store, _) = ArrayImages::read(idx::parse(IMAGES)?.0, &options, &mut notes)?;
    let (labels, _) = ArrayLabels::read(
        idx::parse(LABELS)?.0,
        store.len(),
        None,
        &options,
        &mut notes,
    )?;
    Ok(Source {
        path: Path::new("the MNIST sample").into(),
        format: Format::Npz,
        store,
        labels,
        notes,
        style: Style::Plain,
        companions: Vec::new(),
    })
}
