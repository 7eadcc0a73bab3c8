//! Judges images that were made elsewhere against a finished run.

mod matrix;
mod outside;

use std::path::Path;

pub use matrix::kill_matrix;

use self::outside::OutsideImage;
use super::finished_run::FinishedRun;
use crate::Result;
use crate::config::Settings;
use crate::family::Context;
use crate::observer::{Observer, stage};
use crate::pipeline::FrozenRun;
use crate::report::{Admission, JudgedImage, Judgement};
use crate::search::{GeneratedTest, ImagePurpose, Origin};
use crate::subject::{OriginalPredictions, Tests};

/// Scores the set at `images` with the held-out mutants, the kill margin, the validity gate and the
/// controls of the finished `run`. Of the `settings`, only the device and the threads count.
pub fn judge(
    run: &Path,
    images: &Path,
    settings: &Settings,
    observer: &dyn Observer,
) -> Result<Judgement> {
    FinishedRun::open(run, settings, observer, |run| {
        let (outside, originals) = outside::read(&run, images)?;
        let frozen = FrozenRun::new(run.stored, run.images.as_ref(), run.options, run.context)?;
        let framed = Vec::from_iter(outside.iter().map(OutsideImage::as_test));
        let model = OriginalPredictions::on(
            run.context.subject(),
            Tests::Framed(&framed),
            &run.context.muted(),
        )?;

        run.context.log.stage(stage::CALIBRATING_GATE, 0);
        let (mut judged, mut valid, mut unchecked) = (Vec::new(), Vec::new(), Vec::new());
        for (image, margin) in outside.into_iter().zip(model.margins) {
            let (own, test) = admit(run.context, &frozen, image, margin)?;
            match own.admission {
                Admission::Valid => valid.push(test),
                Admission::Unchecked => unchecked.push(test),
                Admission::Refused => {}
            }
            judged.push(own);
        }
        let checked = frozen.score(&valid)?;
        let has_unchecked = !unchecked.is_empty();
        valid.append(&mut unchecked);
        let with_unchecked = has_unchecked.then(|| frozen.score(&valid)).transpose()?;
        Ok(Judgement::new(judged, originals, checked, with_unchecked))
    })
}

fn admit(
    context: &Context,
    frozen: &FrozenRun,
    outside: OutsideImage,
    margin: f32,
) -> Result<(JudgedImage, GeneratedTest)> {
    let setup = frozen.setup()?;
    let OutsideImage {
        label,
        image,
        framed,
        ..
    } = &outside;
    let mut figures = setup.gate.measure(framed, Some(label), None);
    let mut failed_check = None;
    if let Some(position) = outside.seed.filter(|_| !outside.is_real) {
        let seed = context.inputs.seed(position)?;
        match setup.gate.examine(&seed, &image.pixels, framed) {
            _ if *label != seed.label && !outside.is_own => {
                failed_check = Some("label-of-seed".into())
            }
            Ok(own) => figures = own,
            Err(check) => failed_check = Some(check),
        }
        if let Some(opinion) = setup
            .second_opinion
            .as_ref()
            .filter(|_| failed_check.is_none())
            && opinion.agrees(&[(image, label)], &context.muted())? != [true]
        {
            failed_check = Some("second-opinion".into());
        }
    }
    let judged = JudgedImage {
        name: outside.name.clone(),
        label: label.into(),
        seed: outside.seed,
        admission: match (outside.seed, &failed_check) {
            (None, _) => Admission::Unchecked,
            (_, None) => Admission::Valid,
            (_, Some(_)) => Admission::Refused,
        },
        failed_check,
        margin,
        figures,
    };
    let test = GeneratedTest {
        origin: Origin {
            seed: outside.seed.unwrap_or(0),
            recipe: Default::default(),
            figures,
            margin,
            target: None,
            kills: Vec::new(),
            // Nothing is known of how sensitive it is, so every survivor must meet it.
            purpose: ImagePurpose::Kill,
        },
        label: outside.label,
        image: outside.image,
        framed: outside.framed,
    };
    Ok((judged, test))
}
