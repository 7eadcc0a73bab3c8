//! Every mutant of a finished run on every image.

use std::path::Path;

use mutaug_datasets::{NpzMember, write_npz};
use serde::Serialize;

use super::outside::{self, OutsideImage};
use crate::commands::finished_run::FinishedRun;
use crate::config::Settings;
use crate::family::{Family, MutantReport};
use crate::mutate::Role;
use crate::observer::{Observer, stage};
use crate::pool::Standing;
use crate::store::{InputPaths, read_mutants};
use crate::subject::{FramedTest, OriginalPredictions, Recording, Tests};
use crate::{Error, Result};

/// Writes which images kill which mutants of the finished `run`, as the .npz file `settings.out`, and
/// returns the numbers of both. The images are the original tests, and then the set at `images` or
/// else the run's own.
pub fn kill_matrix(
    run: &Path,
    images: Option<&Path>,
    settings: &Settings,
    observer: &dyn Observer,
) -> Result<[usize; 2]> {
    let out = settings
        .out
        .as_deref()
        .ok_or_else(|| Error::Input("--out is required".into()))?;
    if out.is_file() && !settings.overwrite {
        return Err(Error::file(
            out,
            "it exists already; choose another name, or add --overwrite",
        ));
    }
    FinishedRun::open(run, settings, observer, |run| {
        let inputs = &run.context.inputs;
        let mut read = InputPaths::of(&run.options.settings, inputs);
        read.files.extend(images.map(Path::to_path_buf));
        read.check_output_file(out)?;

        let (outside, mut own) = (
            images.map(|path| outside::read(&run, path)).transpose()?,
            Vec::new(),
        );
        if let (None, Some(stored)) = (&outside, &run.images) {
            own = stored.load_accepted(inputs, &run.stored.folder)?;
            own.retain(|image| image.standing == Standing::Test);
        }
        let outside = outside.map(|(images, _)| images).unwrap_or_default();
        let mut new: Vec<FramedTest> = outside.iter().map(OutsideImage::as_test).collect();
        new.extend(own.iter().map(|image| image.test.as_test()));
        let mut names = Vec::from_iter((0..inputs.tests.len()).map(|test| inputs.tests.name(test)));
        names.extend(outside.iter().map(|image| image.name.clone()));
        names.extend(own.iter().map(|image| image.file.clone()));

        let (mutants, kills) = rows(&run, [Tests::Set(&inputs.tests), Tests::Framed(&new)])?;
        let texts = |text: fn(&MutantReport) -> String| {
            NpzMember::Texts(mutants.iter().copied().map(text).collect())
        };
        let shape = [mutants.len(), names.len()];
        let is_original = (0..names.len()).map(|at| at < inputs.tests.len());
        let members = [
            ("kills", NpzMember::Flags(shape.into(), kills.concat())),
            ("mutant", texts(|own| own.id.clone())),
            ("family", texts(|own| as_in_json(own.family))),
            ("role", texts(|own| as_in_json(own.role))),
            ("before", texts(|own| as_in_json(own.before))),
            (
                "is_original",
                NpzMember::Flags(vec![shape[1]], is_original.collect()),
            ),
            ("image", NpzMember::Texts(names)),
        ];
        write_npz(out, &members)?;
        Ok(shape)
    })
}

/// In the order of the report, with whether each image of the `parts` kills the mutant.
fn rows<'a>(
    run: &FinishedRun<'a>,
    parts: [Tests; 2],
) -> Result<(Vec<&'a MutantReport>, Vec<Vec<bool>>)> {
    let (context, report) = (run.context, &run.stored.report);
    // A pre-training placebo is only a choice among healthy instances.
    let mut reports = Vec::from_iter(&report.mutants);
    reports.retain(|own| own.family != Family::PreTraining || own.role != Role::Placebo);
    let mut rows = vec![Vec::new(); reports.len()];
    let place = |id: &str| reports.iter().position(|own| own.id == id);
    let mut add = |id: &str, kills: &mut dyn Iterator<Item = bool>| {
        place(id)
            .into_iter()
            .for_each(|at| rows[at].extend(&mut *kills));
    };

    let mutants = read_mutants(&run.stored.folder)?;
    let programs = run.programs(|id| place(id).is_some())?;
    let recording = Recording {
        kill_margin: report.kill_margin,
        probes: &[],
    };
    let images = parts[0].len() + parts[1].len();
    context
        .log
        .stage(stage::JUDGING, (mutants.len() * images) as u64);
    for tests in parts {
        let matrix =
            context
                .subject()
                .matrix(&Vec::from_iter(&mutants), tests, recording, &context.log)?;
        for (mutant, row) in mutants.iter().zip(matrix.rows) {
            add(
                &mutant.id,
                &mut (0..tests.len()).map(|test| row.is_killed_by(test)),
            );
        }
        let Some((instances, programs)) = &programs else {
            continue;
        };
        let model = OriginalPredictions::on(context.subject(), tests, &context.muted())?;
        for program in programs {
            let judges = instances.judges(program)?.answers(context, tests)?;
            let failing = |test: usize| judges.iter().filter(|right| !right[test]).count();
            let kills = |test| model.right[test] && 2 * failing(test) >= judges.len();
            add(program.id(), &mut (0..tests.len()).map(kills));
        }
    }
    if rows.iter().any(|row| row.len() != images) {
        let cause = "its report and its mutants do not belong together; put them back as they were";
        return Err(Error::file(&run.stored.folder, cause));
    }
    Ok((reports, rows))
}

fn as_in_json(word: impl Serialize) -> String {
    let value = serde_json::to_value(word).unwrap_or_default();
    value.as_str().unwrap_or_default().into()
}
