//! Runs mutants on generated images only until one kills them, which settles their verdicts.

use crate::Result;
use crate::family::outcomes::Outcomes;
use crate::mutate::post::Mutant;
use crate::observer::{Muted, Observer};
use crate::search::{GeneratedTest, ImagePurpose, as_tests};
use crate::subject::{
    Errand, Groups, OriginalPredictions, Probe, Recording, Row, Subject, TestOrder, Tests,
};

/// Images, and the order in which mutants meet them.
pub struct FirstKills<'a> {
    subject: &'a Subject,
    images: &'a [GeneratedTest],
    /// A mutant meets only the images whose margin here is within its reach.
    predictions: OriginalPredictions,
    kill_margin: f32,
}

impl<'a> FirstKills<'a> {
    /// Images that were made to kill are far more sensitive than the tests that show a mutant's
    /// reach. So a survivor meets them all, in their order, and then the others.
    pub fn of_new_images(
        subject: &'a Subject,
        images: &'a [GeneratedTest],
        kill_margin: f32,
    ) -> Self {
        let margins = images.iter().map(|image| match image.origin.purpose {
            ImagePurpose::Kill | ImagePurpose::Kept => 0.0,
            _ => image.origin.margin,
        });
        Self {
            subject,
            images,
            predictions: OriginalPredictions::of_right_answers(margins),
            kill_margin,
        }
    }

    pub fn of_baseline(
        subject: &'a Subject,
        images: &'a [GeneratedTest],
        kill_margin: f32,
    ) -> Self {
        let margins = images.iter().map(|image| image.origin.margin);
        Self {
            subject,
            images,
            predictions: OriginalPredictions::of_right_answers(margins),
            // A whole image has that margin, and some parts of a photo may not.
            kill_margin: subject.task.parts().map_or(0.0, |_| kill_margin),
        }
    }

    /// The rows of the `survivors`, which come with their rows on the tests.
    pub fn of_survivors(
        &self,
        survivors: &[(&Mutant, &Row)],
        observer: &dyn Observer,
    ) -> Result<Vec<Row>> {
        let errands = survivors.iter().map(|&(mutant, row)| {
            let errand = Errand {
                surviving: Some(row),
                is_probed: false,
            };
            (mutant, errand)
        });
        self.rows(&Vec::from_iter(errands), &[], &[], &Muted(observer))
    }

    /// The row of each mutant after its errand, with its leads on those of the `probes` that it has
    /// met. A probed mutant meets the `required` images. Progress is counted in mutants.
    pub fn rows(
        &self,
        errands: &[(&Mutant, Errand)],
        probes: &[Probe],
        required: &[usize],
        observer: &dyn Observer,
    ) -> Result<Vec<Row>> {
        let order = TestOrder::new(self.subject, &self.predictions, 0.0);
        // Loading a mutant can take as long as running it.
        let mut busy = Vec::from_iter(0..errands.len());
        busy.retain(|&at| {
            let (_, errand) = errands[at];
            let may_be_killed = errand.surviving.is_some_and(|row| order.may_kill(row));
            may_be_killed || (errand.is_probed && !required.is_empty())
        });
        observer.advance((errands.len() - busy.len()) as u64);
        let (mutants, to_do): (Vec<&Mutant>, Vec<Errand>) =
            busy.iter().map(|&at| errands[at]).unzip();
        let recording = Recording {
            probes,
            kill_margin: self.kill_margin,
        };
        let tests = as_tests(self.images);
        let groups = Groups::new(self.subject, Tests::Framed(&tests));
        let parts = groups.each(&mutants, |range| {
            let group = groups.load(&mutants[range.clone()])?;
            let rows = group.first_kills(&order, &to_do[range], required, recording, observer)?;
            observer.advance(rows.len() as u64);
            Ok(rows)
        })?;
        let mut rows = vec![Row::default(); errands.len()];
        for (at, row) in busy.into_iter().zip(parts.into_iter().flatten()) {
            rows[at] = row;
        }
        Ok(rows)
    }
}

/// Finds a killer for each of the `mutants` that stopped early at images which are no longer among
/// these `images`, if there is one. `positions` are theirs in the `outcomes`.
pub fn complete_killers(
    subject: &Subject,
    mutants: &[Mutant],
    images: &[GeneratedTest],
    positions: &[usize],
    kill_margin: f32,
    outcomes: &mut Outcomes,
    observer: &dyn Observer,
) -> Result<()> {
    let has_lost_its_killers = |mutant: &&Mutant| {
        let mut killers = outcomes.killers.get(&mutant.id).into_iter().flatten();
        outcomes.stopped_early.contains(&mutant.id)
            && !killers.any(|image| positions.contains(image))
    };
    let unknown_reach = Row::default();
    let open = mutants.iter().filter(has_lost_its_killers);
    let open = Vec::from_iter(open.map(|mutant| (mutant, &unknown_reach)));
    let rows =
        FirstKills::of_new_images(subject, images, kill_margin).of_survivors(&open, observer)?;
    for ((mutant, _), row) in open.into_iter().zip(rows) {
        let killers = outcomes.killers.entry(mutant.id.clone()).or_default();
        killers.extend(row.killers().map(|image| positions[image]));
        killers.sort_unstable();
    }
    Ok(())
}
