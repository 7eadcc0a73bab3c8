//! Image files: the check that a JPEG is whole, the size limits, and the reduction to 8-bit grey
//! or RGB.

#![no_main]

use mutaug_datasets::Image;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    if let Ok(image) = Image::open(file.path()) {
        assert!(matches!(image.channels, 1 | 3));
        assert!(!image.pixels.is_empty());
        assert_eq!(image.pixels.len(), image.size().iter().product::<usize>());
    }
});
