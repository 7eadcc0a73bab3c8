//! A validity check from outside the crate:
//! `cargo run --release --no-default-features --example custom_check`.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering};

use mutaug::extend::{NewImage, ValidityCheck};
use mutaug_datasets::{Image, sample};

static REFUSED: AtomicUsize = AtomicUsize::new(0);

/// Refuses digits that are drawn with less ink than the real ones that they were made from.
struct KeepsInk;

impl ValidityCheck for KeepsInk {
    fn name(&self) -> &str {
        "keeps-ink"
    }

    fn accepts(&self, image: &NewImage) -> bool {
        let keeps_ink = ink(image.pixels()) >= ink(image.seed_pixels());
        if !keeps_ink {
            REFUSED.fetch_add(1, Ordering::Relaxed);
        }
        keeps_ink
    }
}

/// The digits are white on black.
fn ink(pixels: &[u8]) -> u64 {
    pixels.iter().map(|&pixel| u64::from(pixel)).sum()
}

fn main() -> Result<(), Box<dyn Error>> {
    // A LeNet-5, and a test set so small that many mutants survive it.
    let folder = tempfile::tempdir()?;
    let model = folder.path().join("lenet5.onnx");
    let tests = folder.path().join("tests.npz");
    let run = folder.path().join("run");
    let digits = sample::mnist().subset(&Vec::from_iter(0..300));
    std::fs::write(&model, sample::LENET5)?;
    digits.save(&tests, None)?;

    let mut settings = mutaug::Settings::new(model, tests, &run);
    settings.device = Some(mutaug::Device::Cpu);
    settings.max_mutants = Some(40);
    settings.placebos = Some(2);
    settings.max_new = Some(10);
    let report = mutaug::Job::new(settings)
        .check(KeepsInk)
        .augment(&mutaug::Silent)?;
    println!("{report}");

    assert!(REFUSED.load(Ordering::Relaxed) > 0);
    assert!(!report.images.is_empty());
    for image in &report.images {
        let saved = Image::open(&run.join("generated").join(&image.file))?;
        assert!(ink(&saved.pixels) >= ink(&digits.image(image.seed)?.pixels));
    }
    Ok(())
}
