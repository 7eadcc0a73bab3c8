//! The crate mutaug-datasets.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;
use std::str::FromStr;

use mutaug_datasets::{
    Dataset, Error, Filter, Format, Image, Label, Normalisation, ReadOptions, Resampler, Result,
    sample, write_npy,
};

fn grey(value: u8) -> Image {
    Image {
        width: 4,
        height: 2,
        channels: 1,
        pixels: vec![value; 8],
    }
}

#[test]
fn types_keep_their_fields_variants_and_traits() {
    implements!([Dataset, ReadOptions, Resampler]: Clone + Debug);
    implements!([ReadOptions]: Default);
    implements!([Normalisation]: Clone + Debug + PartialEq);
    implements!([Image]: Clone + Debug + Eq);
    implements!([Label]: Copy + Debug + Display + PartialEq);
    implements!([Filter, Format]: Copy + Debug + Display + Eq + Hash + FromStr<Err = Error>);
    has_fields!(ReadOptions {
        labels: Option<PathBuf>,
        classes: Option<PathBuf>,
        regression: bool,
        skip_bad: bool,
        normalisation: Option<Normalisation>,
        model_classes: Option<usize>,
        labels_optional: bool,
        ignore_exif: bool,
    });
    has_fields!(Image {
        width: usize,
        height: usize,
        channels: usize,
        pixels: Vec<u8>,
    });
    has_variants!(Filter: Nearest, Bilinear, Bicubic, Lanczos, Box);
    has_variants!(Format:
        Npz, Npy, Idx, Folders, Csv, Tsv, JsonLines, ImageFolder, Parquet, Cifar, PixelCsv);
    let _: Result<(), String> = Err("the error type is only a default".into());

    for format in Format::all() {
        assert_eq!(format.to_string().parse::<Format>().unwrap(), format);
    }
    assert_eq!("box".parse::<Filter>().unwrap().to_string(), "box");
}

#[test]
fn a_label_is_a_class_or_a_target_and_nothing_else() {
    for label in [Label::Class(3_usize), Label::Target(0.5_f32)] {
        match label {
            Label::Class(class) => assert_eq!(label.class(), Some(class)),
            Label::Target(target) => assert_eq!(label.number(), target),
        }
    }
}

#[test]
fn the_sample_has_digits_and_a_model() {
    const MODEL: &[u8] = sample::LENET5;
    assert!(MODEL.len() > 1000);
    let digits: Dataset = sample::mnist();
    assert_eq!(digits.len(), 3000);
    assert_eq!(digits.labels()[0].to_string(), "7");
    assert!(digits.subset(&[]).is_empty());
}

#[test]
fn a_set_is_saved_opened_and_enlarged() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let labels = vec![Label::Class(0), Label::Class(1)];
    let made = Dataset::from_images(vec![grey(10), grey(200)], labels.clone())?;
    let path = folder.path().join("set.npz");
    made.save(&path, Some(Format::Npz))?;

    let set = Dataset::open(&path, &ReadOptions::default())?;
    let digest: [u8; 32] = set.digest()?;
    assert_eq!(digest, made.digest()?);
    assert_eq!(set.format(), Format::Npz);
    assert_eq!(set.labels(), labels);
    assert_eq!(set.image(1)?, grey(200));
    assert_eq!(set.image_size(1), [2, 4, 1]);
    assert_eq!(set.fixed_size(), Some([2, 4, 1]));
    let origin: String = set.origin(1);
    assert!(origin.contains("set.npz"));
    let class_names: &[String] = set.class_names();
    assert!(class_names.is_empty());
    let _: &[String] = set.notes();

    let new = [(grey(90), Label::Class(1))];
    let enlarged: PathBuf = set.write_enlarged(&new, folder.path(), "more")?;
    assert_eq!(Dataset::open(&enlarged, &ReadOptions::default())?.len(), 3);
    Ok(())
}

#[test]
fn reading_undoes_a_normalisation() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("floats.npy");
    write_npy(&path, &[-1.0_f32; 8 * 8], &[1, 8, 8])?;
    let mut options = ReadOptions::default();
    options.labels_optional = true;
    options.normalisation = Some(Normalisation {
        scale: 255.0_f32,
        mean: vec![0.5_f32],
        std: vec![0.5_f32],
    });
    assert_eq!(Dataset::open(&path, &options)?.image(0)?.pixels, [0; 8 * 8]);
    Ok(())
}

#[test]
fn an_image_is_written_converted_and_resized() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("grey.png");
    let png: Vec<u8> = grey(50).to_png();
    std::fs::write(&path, png).unwrap();
    assert_eq!(Image::open(&path)?, grey(50));
    assert_eq!(grey(50).with_channels(3).size(), [2, 4, 3]);

    let halving = Resampler::new([2, 4], [1, 2], Filter::Box);
    assert_eq!(halving.apply(&grey(50)).pixels, [50; 2]);
    assert_eq!(halving.adjoint(&[1.0; 2], 1), [0.25_f32; 8]);
    Ok(())
}
