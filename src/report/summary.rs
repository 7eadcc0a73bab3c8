//! The closing summary of a run, in plain words.

use std::fmt::{self, Display, Formatter};

use mutaug_datasets::system::terminal;

use super::gate::JudgedGate;
use super::markup::{count, percent, points};
use super::{
    ClassReport, Extension, Family, FamilyScores, HarmReport, ImagePurpose, PoolReport, Report,
    Role, Verdict,
};

use crate::family::Scoring;
use crate::harm::MIN_GRADED_IMAGES;
use crate::mutate::post::precision_in_words;
use crate::task::TaskKind;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(warning) = self.too_few_left() {
            writeln!(f, "{warning}\n")?;
        }
        let accuracy = percent(Some(self.model.accuracy));
        let tests = self.tests.original;
        match (self.measure(), &self.model.right_answer) {
            (Some(measure), Some(words)) => writeln!(
                f,
                "The model has an {measure} of {accuracy} on the {tests} photos.\n\
                 A photo kills a mutant that {words}."
            )?,
            (_, Some(words)) => writeln!(
                f,
                "The model is right on {accuracy} of the {tests} tests, {words}."
            )?,
            (_, None) => writeln!(f, "The model is right on {accuracy} of the {tests} tests.")?,
        }
        if self.search.is_some() {
            self.write_additions(f)?;
        }
        for sentence in self.pool.iter().flat_map(PoolReport::sentences) {
            writeln!(f, "{sentence}")?;
        }
        for sentence in [
            self.extensions_used(),
            self.kill_rule(),
            self.adaptive_scoring(),
        ]
        .into_iter()
        .flatten()
        {
            writeln!(f, "{sentence}")?;
        }
        self.write_scores(f)?;
        for finding in &self.findings {
            write!(f, "\n{}", finding.text)?;
        }
        write!(f, "\n{}", self.advice())
    }
}

impl Report {
    /// The name of the task's measure, if it is a detector's or a segmenter's.
    pub(crate) fn measure(&self) -> Option<&'static str> {
        self.model.task?.measure()
    }

    pub(super) fn write_scores(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(gate) = self.judged_gate() {
            self.write_gate(f, &gate)?;
        } else if let Some(harm) = self.harm.as_ref().filter(|harm| harm.harmful > 0) {
            self.write_harm(f, harm)?;
        }
        if let Some(scores) = &self.scores.post_training {
            self.write_heading(f, "Faults put into the trained model (mutants)")?;
            self.write_edited(f, Family::PostTraining, scores)?;
        }
        if let Some(scores) = &self.scores.release {
            self.write_heading(f, "Release faults, such as quantisation or a wrong crop")?;
            self.write_edited(f, Family::Release, scores)?;
        }
        if let Some(scores) = &self.scores.pre_training {
            self.write_pre_training(f, scores)?;
        }
        Ok(())
    }

    fn write_additions(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(sentence) = self.carry_in_words() {
            writeln!(f, "{sentence}")?;
        }
        let new = Vec::from_iter(self.images.iter().filter(|image| !image.carried));
        write!(f, "Added {}", count(new.len(), "new image"))?;
        let has_new = |class: &&ClassReport| {
            new.iter()
                .any(|own| own.label.classes().contains(&class.index))
        };
        let classes = self.classes.iter().filter(has_new).count();
        if classes > 1 {
            write!(f, " in {classes} classes")?;
        }
        let [kill, graded, real] = [ImagePurpose::Kill, ImagePurpose::Graded, ImagePurpose::Real]
            .map(|purpose| new.iter().filter(|own| own.purpose == purpose).count());
        let mut parts = Vec::new();
        parts.extend((real > 0).then(|| format!("{real} from the pool")));
        parts.push(format!("{kill} to kill mutants"));
        parts.extend((graded > 0).then(|| format!("{graded} graded ones to measure harm")));
        match &parts[..] {
            [earlier @ .., last] if !earlier.is_empty() => {
                writeln!(f, ": {}, and {last}.", earlier.join(", "))?;
            }
            _ => writeln!(f, ".")?,
        }
        if self.carried.is_some() || self.images.iter().any(|image| image.approved) {
            writeln!(
                f,
                "The report asks for a look at {}.",
                count(self.to_look_at(), "image")
            )?;
        }
        Ok(())
    }

    pub(crate) fn graded_count(&self) -> usize {
        self.count_of(ImagePurpose::Graded)
    }

    fn write_gate(&self, f: &mut Formatter, gate: &JudgedGate) -> fmt::Result {
        let scores = gate.scores;
        self.write_heading(f, "Held-out faults that miss the pass marks")?;
        let what = format!(
            "{} harmful: they {}",
            scores.harmful,
            gate.harmful_in_words()
        );
        self.write_row(f, &what, scores.before, scores.after)?;
        self.write_baselines(f, scores.random_after, scores.boundary_after)?;
        if self.graded_count() > 0 || self.pool.is_some() {
            let what = match self.pool {
                Some(_) => "with only the images that were chosen without mutants",
                None => "with only the graded images, also made without mutants",
            };
            writeln!(f, "    {what:<62}{:>8}", percent(scores.graded_after))?;
        }
        let what = format!(
            "{} harmless: they {}",
            scores.harmless,
            gate.harmless_in_words()
        );
        writeln!(f, "  {what:<64}{:>8}", percent(scores.false_alarms))
    }

    fn write_harm(&self, f: &mut Formatter, harm: &HarmReport) -> fmt::Result {
        let title = format!(
            "Faults that would cost over {} of accuracy",
            points(harm.allowed_drop)
        );
        self.write_heading(f, &title)?;
        let what = format!("{} held out, by their estimated loss", harm.harmful);
        self.write_row(f, &what, harm.before, harm.after)?;
        self.write_baselines(f, harm.random_after, harm.boundary_after)
    }

    /// A sentence on the parts from outside, if the run used any.
    pub(super) fn extensions_used(&self) -> Option<String> {
        if self.extensions.is_empty() {
            return None;
        }
        let names: Vec<String> = self.extensions.iter().map(Extension::in_words).collect();
        Some(format!(
            "From outside mutaug, this run used {}.",
            names.join(", ")
        ))
    }

    /// A sentence on the kill margin, if it decides any verdict.
    pub(super) fn kill_rule(&self) -> Option<String> {
        let has_edited = self.scores.post_training.is_some() || self.scores.release.is_some();
        (has_edited && self.kill_margin > 0.0).then(|| {
            format!(
                "{} counts only if the model is right on it by a margin of {:.3}. Placebos are \
                 rounded to {}.",
                match self.model.task {
                    Some(TaskKind::Detect) => "An object",
                    Some(TaskKind::Segment) => "A pixel",
                    _ => "A test",
                },
                self.kill_margin,
                precision_in_words(self.placebo_bits)
            )
        })
    }

    /// A sentence on adaptive scoring and its audit, if the run used it.
    pub(super) fn adaptive_scoring(&self) -> Option<String> {
        let scoring = &self.scoring;
        if scoring.method != Scoring::Adaptive {
            return None;
        }
        let mut text = format!(
            "Scoring was adaptive: mutants met {} of the tests, so error rates and class-wise \
             scores are estimates.",
            percent(Some(scoring.share_of_pairs))
        );
        if scoring.audited > 0 {
            let survivors = count(scoring.audited, "survivor");
            text += &format!(
                "\nAn audit ran {survivors} on every test, and found {} killed after all.",
                scoring.missed
            );
            if scoring.missed > 0 {
                text += " So the other survivors met more tests, until an audit found none.";
            }
        }
        Some(text)
    }

    fn write_heading(&self, f: &mut Formatter, title: &str) -> fmt::Result {
        let columns = if self.search.is_some() {
            "  before   after"
        } else {
            "  caught"
        };
        writeln!(f, "\n{title:<58}{columns}")
    }

    fn write_row(
        &self,
        f: &mut Formatter,
        what: &str,
        before: Option<f64>,
        after: Option<f64>,
    ) -> fmt::Result {
        write!(f, "  {what:<56}{:>8}", percent(before))?;
        if self.search.is_some() {
            write!(f, "{:>8}", percent(after))?;
        }
        writeln!(f)
    }

    /// The rows of the post-training or the release `family`.
    fn write_edited(
        &self,
        f: &mut Formatter,
        family: Family,
        scores: &FamilyScores,
    ) -> fmt::Result {
        let targeted = self.count_scored(family, Role::Targeted);
        let what = format!("{targeted} targeted: those that a search aims at");
        self.write_row(f, &what, scores.before, scores.after)?;

        let held_out = self.count_scored(family, Role::HeldOut);
        let what = format!("{held_out} held out: unseen by any search, the score to trust");
        self.write_row(f, &what, scores.held_out_before, scores.held_out_after)?;
        self.write_baselines(f, scores.random_after, scores.boundary_after)?;

        if family == Family::PostTraining && scores.class_wise_before.is_some() {
            let what = "all of them, counted class by class";
            self.write_row(f, what, scores.class_wise_before, scores.class_wise_after)?;
        }
        self.write_false_alarms(f, scores)?;

        let trivial = self.count_with_verdict(family, Verdict::Trivial);
        let equivalent = self.count_with_verdict(family, Verdict::Equivalent);
        writeln!(
            f,
            "  Not counted: {trivial} trivial (they fail blatantly) and {equivalent} equivalent \
             (they change nothing)."
        )
    }

    /// The number of mutants with this `role` that count towards a score.
    pub(super) fn count_scored(&self, family: Family, role: Role) -> usize {
        self.of(family)
            .filter(|mutant| mutant.role == role && mutant.before.counts())
            .count()
    }

    /// The number of mutants that the original tests give this `verdict`.
    fn count_with_verdict(&self, family: Family, verdict: Verdict) -> usize {
        self.of(family)
            .filter(|mutant| mutant.before == verdict)
            .count()
    }

    fn write_pre_training(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        self.write_heading(f, "Faults put into training, judged on unseen retrainings")?;
        for operator in &self.operators {
            let mut what = terminal::name(&operator.operator);
            if operator.before.is_none() {
                what += " (likely equivalent, so not counted)";
            }
            self.write_row(f, &what, operator.before, operator.after)?;
        }
        let what = "mean over operators, the score to trust";
        self.write_row(f, what, scores.before, scores.after)?;
        self.write_baselines(f, scores.random_after, scores.boundary_after)?;
        self.write_false_alarms(f, scores)?;
        let caught = self.caught_faults();
        if !caught.is_empty() {
            writeln!(
                f,
                "\nIn a single retrained model, by `mutaug verify`, nine times in ten:"
            )?;
        }
        caught
            .iter()
            .try_for_each(|sentence| writeln!(f, "  {sentence}"))
    }

    fn write_false_alarms(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        if let Some(sentence) = self.false_alarms(scores) {
            writeln!(f, "  {sentence}")?;
        }
        Ok(())
    }

    fn write_baselines(
        &self,
        f: &mut Formatter,
        random: Option<f64>,
        boundary: Option<f64>,
    ) -> fmt::Result {
        self.write_control(f, "random transformations", random)?;
        self.write_control(f, "borderline images found without mutants", boundary)
    }

    fn write_control(&self, f: &mut Formatter, images: &str, score: Option<f64>) -> fmt::Result {
        if score.is_none() {
            return Ok(());
        }
        let what = if self.control_images() == self.marked_images().count() {
            format!("with as many {images} instead")
        } else {
            format!("with {} {images} instead", self.control_images())
        };
        writeln!(f, "    {what:<62}{:>8}", percent(score))
    }

    /// A sentence on the placebos that were killed, if there were placebos.
    pub(super) fn false_alarms(&self, scores: &FamilyScores) -> Option<String> {
        if scores.placebos == 0 {
            return None;
        }
        let mut text = format!(
            "False alarms on {} faultless copies (placebos): {} by the tests",
            scores.placebos, scores.placebos_killed_before
        );
        if self.search.is_some() {
            text += &format!(", {} by new images", scores.placebos_killed);
        }
        Some(text + ".")
    }

    /// What to make of the run, or what to try next.
    pub(super) fn advice(&self) -> String {
        let mutants = self
            .of(Family::PostTraining)
            .chain(self.of(Family::PreTraining))
            .chain(self.of(Family::Release));
        if !mutants.clone().any(|mutant| mutant.before.counts()) {
            return "No mutant could be scored. Try other --operators, or --subtle.".into();
        }
        if let Some(pool) = &self.pool {
            return pool.advice();
        }
        let survivors = mutants
            .filter(|mutant| mutant.before == Verdict::Survived)
            .count();
        if survivors == 0 && self.tests.generated == self.graded_count() {
            return "No mutant survives these tests. \
                    Try --subtle for faults that are harder to catch."
                .into();
        }
        let Some(search) = &self.search else {
            return format!(
                "These tests miss {}. `mutaug augment` generates tests that catch such faults.",
                count(survivors, "mutant")
            );
        };
        if self.tests.generated > self.graded_count() {
            self.advice_on_new_images()
        } else if search.rejected > 0 {
            "Every new image that kills a survivor has been rejected. \
             Running `mutaug augment` again searches for others."
                .into()
        } else {
            format!(
                "No valid image was found that kills a survivor, at a margin of {:.3}. Try another \
                 --profile or more time. If you gave --margin, lower it. Otherwise the margin \
                 comes from the model's rounding noise, and milder faults are out of reach.",
                search.least_margin
            )
        }
    }

    fn advice_on_new_images(&self) -> String {
        let pass_rate = self.healthy_pass_rate();
        if pass_rate.is_some() {
            return format!(
                "Healthy retrainings that the search never saw pass {} of the new images.",
                percent(pass_rate)
            );
        }
        if let Some(measure) = self.measure() {
            return format!(
                "Test the next version with `mutaug verify`, which gives its loss of {measure}.\n\
                 In a harness of your own, check the limits in pass-marks.json.\n\
                 The new photos are made to be hard, so measure {measure} on the real ones alone."
            );
        }
        if self.graded_count() >= MIN_GRADED_IMAGES {
            return "Test a converted, quantised or pruned version with `mutaug verify`, which \
                    estimates its loss of accuracy.\n\
                    In a harness of your own, check the counts in pass-marks.json, and not every image.\n\
                    To test the next training, add --train with --retrain head or --recipe, or give --healthy."
                .into();
        }
        "The new images are only known to suit this model and faithful conversions of it. \
         Quantising or pruning\n\
         it can fail them at no cost in accuracy.\n\
         To test the next training, add --train with --retrain head or --recipe, or give --healthy."
            .into()
    }
}
