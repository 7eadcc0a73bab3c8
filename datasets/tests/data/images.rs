use std::fs;
use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ExtendedColorType, ImageBuffer, ImageEncoder, ImageFormat};
use mutaug_datasets::Label;

use crate::support::{TestDir, assert_fails, assert_notes, classes, grey, noise, small};

fn png(image: DynamicImage) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, ImageFormat::Png).unwrap();
    bytes.into_inner()
}

fn jpeg(seed: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    JpegEncoder::new(&mut bytes)
        .encode(
            &noise(seed, [32, 32, 3]).pixels,
            32,
            32,
            ExtendedColorType::Rgb8,
        )
        .unwrap();
    bytes
}

/// The grey pixels 1 and 2 side by side, with an EXIF orientation.
fn oriented(orientation: u8) -> Vec<u8> {
    let exif = [
        b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0",
        &[orientation, 0, 0, 0, 0, 0, 0, 0][..],
    ]
    .concat();
    let mut bytes = Vec::new();
    let mut encoder = PngEncoder::new(&mut bytes);
    encoder.set_exif_metadata(exif).unwrap();
    encoder
        .write_image(&[1, 2], 2, 1, ExtendedColorType::L8)
        .unwrap();
    bytes
}

#[test]
fn alpha_is_dropped_and_16_bits_keep_their_high_byte() {
    let dir = TestDir::new();
    dir.put(
        "set/0/a.png",
        png(DynamicImage::ImageRgba8(
            ImageBuffer::from_raw(1, 1, vec![9, 8, 7, 0]).unwrap(),
        )),
    );
    dir.put(
        "set/0/b.png",
        png(DynamicImage::ImageLumaA8(
            ImageBuffer::from_raw(1, 1, vec![6, 255]).unwrap(),
        )),
    );
    dir.put(
        "set/0/c.png",
        png(DynamicImage::ImageLuma16(
            ImageBuffer::from_raw(1, 1, vec![0x80FF]).unwrap(),
        )),
    );
    let set = dir.open("set");
    assert_eq!(
        [0, 1, 2].map(|index| set.image(index).unwrap().pixels),
        [vec![9, 8, 7], vec![6], vec![128]]
    );
    assert_notes(
        &set,
        &[
            "transparency of 1 image",
            "0/a.png",
            "1 image from 16 bits",
            "0/c.png",
            "2 grey",
        ],
    );
}

#[test]
fn exif_rotations_are_followed_and_counted_and_invalid_ones_ignored() {
    let mut dir = TestDir::new();
    dir.put("set/0/left.png", oriented(8));
    dir.put("set/0/nonsense.png", oriented(77));
    let set = dir.open("set");
    assert_eq!(set.image(0).unwrap(), grey(2, 1, vec![2, 1]));
    assert_eq!(set.image(1).unwrap(), grey(1, 2, vec![1, 2]));
    assert_notes(&set, &["Turned 1 image", "0/left.png"]);

    dir.options.ignore_exif = true;
    let set = dir.open("set");
    assert_eq!(set.image(0).unwrap(), set.image(1).unwrap());
    assert_notes(&set, &["Left 1 image as stored"]);
}

#[test]
fn mixed_sizes_are_kept_but_fit_no_array() {
    let dir = TestDir::with_images(&["set/0/a.png"]);
    dir.put("set/1/b.png", noise(1, [9, 8, 1]).to_png());
    let set = dir.open("set");
    assert_eq!(set.fixed_size(), None);
    assert_eq!(set.image_size(1), [9, 8, 1]);
    assert_notes(&set, &["2 sizes, from 5 x 4 to 8 x 9"]);
    dir.enlarge(&set, &[(noise(2, [2, 2, 3]), Label::Class(0))]);
    assert_fails(
        set.save(&dir.path("set.npz"), None),
        &["one size", "1/b.png is 8 x 9"],
    );
}

#[test]
fn a_jpeg_set_keeps_its_files_and_gains_lossless_ones() {
    let dir = TestDir::new();
    dir.put("set/cat/a.JPEG", jpeg(0));
    dir.enlarge(&dir.open("set"), &[(small(1), Label::Class(0))]);
    assert_eq!(
        dir.names_in("run/tests/cat"),
        ["a.JPEG", "mutaug-000001.png"]
    );
    assert_eq!(fs::read(dir.path("run/tests/cat/a.JPEG")).unwrap(), jpeg(0));
}

fn cut_short(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.len() * 3 / 4);
    bytes
}

#[test]
fn corrupt_images_are_all_named_at_once_or_skipped() {
    let mut dir = TestDir::with_images(&["set/0/good.png", "set/2/good.png"]);
    dir.put("set/0/cut.png", cut_short(noise(0, [32, 32, 3]).to_png()));
    dir.put("set/1/cut.jpg", cut_short(jpeg(0)));
    dir.put("set/1/empty.png", "");
    dir.put("set/1/page.jpg", "<html>");
    let names = [
        "4 images",
        "0/cut.png: damaged",
        "1/cut.jpg: the JPEG is cut short",
        "1/empty.png",
        "1/page.jpg",
    ];
    dir.refuses("set", &names);
    dir.refuses("set", &["--skip-bad"]);

    dir.options.skip_bad = true;
    let set = dir.open("set");
    assert_notes(&set, &names);
    assert_eq!(classes(&dir.enlarge(&set, &[])), [0, 2]);
}

#[test]
fn a_file_that_goes_bad_after_opening_is_an_error() {
    let dir = TestDir::with_images(&["set/0/a.png"]);
    let set = dir.open("set");
    dir.put("set/0/a.png", noise(0, [9, 9, 1]).to_png());
    assert_fails(set.image(0), &["0/a.png", "has changed"]);
    assert_fails(set.image(1), &["no image 1"]);
}

#[test]
fn grey_survives_a_trip_through_rgb() {
    let ramp = grey(1, 256, (0..=255).collect());
    assert_eq!(ramp.clone().with_channels(3).with_channels(1), ramp);
}
