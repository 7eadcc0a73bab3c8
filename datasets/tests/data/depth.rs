//! Samples of more than 8 bits, arrays in BGR order, and orientation in XMP.

use std::io::Cursor;

use image::{DynamicImage, ImageBuffer, ImageFormat, Luma};
use mutaug_datasets::{Label, Normalisation};

use crate::support::{TestDir, floats, grey, npy, npz, small};

fn deep_png(samples: [u16; 3]) -> Vec<u8> {
    let image = ImageBuffer::<Luma<u16>, _>::from_raw(3, 1, samples.to_vec()).unwrap();
    let mut bytes = Cursor::new(Vec::new());
    DynamicImage::from(image)
        .write_to(&mut bytes, ImageFormat::Png)
        .unwrap();
    bytes.into_inner()
}

fn dividing_by(scale: f32) -> Option<Normalisation> {
    Some(Normalisation {
        scale,
        mean: vec![0.0],
        std: vec![1.0],
    })
}

fn with_label(images: Vec<u8>) -> Vec<u8> {
    npz(&[("x", images), ("y", npy("|u1", &[1], [0]))])
}

#[test]
fn a_scale_above_255_applies_to_the_stored_samples() {
    let mut dir = TestDir::new();
    let samples = [0, 1000, 4095];
    dir.put("t/a/0.png", deep_png(samples));
    dir.put(
        "whole.npz",
        with_label(npy(
            "<u2",
            &[1, 1, 3],
            samples.into_iter().flat_map(u16::to_le_bytes),
        )),
    );
    dir.put(
        "floats.npz",
        with_label(floats(&[1, 1, 3], samples.map(f32::from))),
    );
    dir.put(
        "divided.npz",
        with_label(floats(
            &[1, 1, 3],
            samples.map(|sample| f32::from(sample) / 4095.0),
        )),
    );
    assert_eq!(dir.open("t").image(0).unwrap().pixels, [0, 3, 15]);

    let cases = [
        ("t", 65535.0),
        ("t", 4095.0),
        ("whole.npz", 1000.0),
        ("floats.npz", 4096.0),
        ("divided.npz", 4095.0),
    ];
    for (name, scale) in cases {
        dir.options.normalisation = dividing_by(scale);
        let set = dir.open(name);
        assert_eq!(set.white(), 4095.0, "{name}");
        assert_eq!(set.image(0).unwrap().pixels, [0, 62, 255], "{name}");
        dir.enlarge(&set, &[(grey(1, 3, vec![1, 128, 254]), Label::Class(0))]);
    }
}

#[test]
fn new_images_have_the_depth_of_the_set() {
    let cases = [
        (None, 65535, [0, 32896, 65535]),
        (dividing_by(4095.0), 4000, [0, 2056, 4095]),
    ];
    for (normalisation, brightest, expected) in cases {
        let mut dir = TestDir::new();
        dir.options.normalisation = normalisation;
        dir.put("t/a/0.png", deep_png([0, 9, brightest]));
        dir.enlarge(
            &dir.open("t"),
            &[(grey(1, 3, vec![0, 128, 255]), Label::Class(0))],
        );
        let written = image::open(dir.path("run/tests/a/mutaug-000001.png")).unwrap();
        assert_eq!(written.as_luma16().unwrap().as_raw(), &expected);
    }
}

#[test]
fn a_further_set_must_fit_the_range_of_the_tests() {
    let mut dir = TestDir::new();
    dir.put("t/a/0.png", deep_png([0, 9, 5000]));
    dir.options.normalisation = dividing_by(65535.0);
    dir.options.white = Some(4095.0);
    dir.refuses("t", &["5000", "4095"]);
}

#[test]
fn an_array_that_is_normalised_as_bgr_or_as_rgb_gives_its_pixels() {
    let mean = [123.68, 116.779, 103.939];
    for order in [[2, 1, 0], [0, 1, 2]] {
        let mut dir = TestDir::new();
        let pixels = small(0).pixels;
        let values = pixels
            .chunks(3)
            .flat_map(|pixel| order.map(|at| f32::from(pixel[at]) - mean[at]));
        dir.put("t.npz", with_label(floats(&[1, 4, 5, 3], values)));
        dir.options.normalisation = Some(Normalisation {
            scale: 1.0,
            mean: mean.into(),
            std: vec![1.0],
        });
        dir.options.bgr = true;
        let set = dir.open("t.npz");
        assert_eq!(set.image(0).unwrap(), small(0), "{order:?}");
        dir.enlarge(&set, &[(small(7), Label::Class(0))]);
    }
}

#[test]
fn a_photo_is_turned_as_its_xmp_asks() {
    let mut jpeg = Cursor::new(Vec::new());
    DynamicImage::new_rgb8(16, 8)
        .write_to(&mut jpeg, ImageFormat::Jpeg)
        .unwrap();
    let jpeg = jpeg.into_inner();
    for tag in [
        r#"<rdf:Description tiff:Orientation="6"/>"#,
        "<tiff:Orientation>8</tiff:Orientation>",
    ] {
        let segment = [b"http://ns.adobe.com/xap/1.0/\0", tag.as_bytes()].concat();
        let length = (segment.len() as u16 + 2).to_be_bytes();
        let mut dir = TestDir::new();
        dir.put(
            "t/a/0.jpg",
            [&jpeg[..2], &[0xFF, 0xE1], &length, &segment, &jpeg[2..]].concat(),
        );
        assert_eq!(dir.open("t").image_size(0), [16, 8, 3]);
        dir.options.ignore_exif = true;
        assert_eq!(dir.open("t").image_size(0), [8, 16, 3]);
    }
}
