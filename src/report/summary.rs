//! The closing summary of a run, in plain words.

use std::fmt::{self, Display, Formatter};

use mutaug_datasets::system::terminal;

use super::markup::{count, percent};
use super::{Family, FamilyScores, Report, Role, Verdict};

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(
            f,
            "The model is right on {} of the {} tests.",
            percent(Some(self.model.accuracy)),
            self.tests.original
        )?;
        if self.search.is_some() {
            let classes = self
                .classes
                .iter()
                .filter(|class| class.generated > 0)
                .count();
            writeln!(
                f,
                "Added {}{}.",
                count(self.tests.generated, "new image"),
                if classes > 1 {
                    format!(" in {classes} classes")
                } else {
                    String::new()
                }
            )?;
        }
        if let Some(scores) = &self.scores.post_training {
            self.post_training(f, scores)?;
        }
        if let Some(scores) = &self.scores.pre_training {
            self.pre_training(f, scores)?;
        }
        write!(f, "\n{}", self.advice())
    }
}

impl Report {
    fn heading(&self, f: &mut Formatter, title: &str) -> fmt::Result {
        writeln!(
            f,
            "\n{title:<58}{}",
            if self.search.is_some() {
                "  before   after"
            } else {
                "  caught"
            }
        )
    }

    fn row(
        &self,
        f: &mut Formatter,
        what: &str,
        before: Option<f64>,
        after: Option<f64>,
    ) -> fmt::Result {
        let after = if self.search.is_some() {
            format!("{:>8}", percent(after))
        } else {
            String::new()
        };
        writeln!(f, "  {what:<56}{:>8}{after}", percent(before))
    }

    fn post_training(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        let mutants = self.of(Family::PostTraining);
        let counted = |role| {
            mutants
                .clone()
                .filter(|mutant| mutant.role == role && mutant.before.counts())
                .count()
        };
        self.heading(f, "Faults put into the trained model (mutants)")?;
        self.row(
            f,
            &format!(
                "{} targeted: those that a search aims at",
                counted(Role::Targeted)
            ),
            scores.before,
            scores.after,
        )?;
        self.row(
            f,
            &format!(
                "{} held out: unseen by any search, the score to trust",
                counted(Role::HeldOut)
            ),
            scores.held_out_before,
            scores.held_out_after,
        )?;
        if scores.class_wise_before.is_some() {
            self.row(
                f,
                "all of them, counted class by class",
                scores.class_wise_before,
                scores.class_wise_after,
            )?;
        }
        self.controls(f, scores)?;
        let [trivial, equivalent] = [Verdict::Trivial, Verdict::Equivalent].map(|verdict| {
            mutants
                .clone()
                .filter(|mutant| mutant.before == verdict)
                .count()
        });
        writeln!(
            f,
            "  Not counted: {trivial} trivial (they fail blatantly) and {equivalent} equivalent (they change nothing)."
        )
    }

    fn pre_training(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        self.heading(f, "Faults put into training, judged on unseen retrainings")?;
        for operator in &self.operators {
            let remark = if operator.before.is_none() {
                " (likely equivalent, so not counted)"
            } else {
                ""
            };
            self.row(
                f,
                &format!("{}{remark}", terminal::name(&operator.operator)),
                operator.before,
                operator.after,
            )?;
        }
        self.row(
            f,
            "mean over operators, the score to trust",
            scores.before,
            scores.after,
        )?;
        self.controls(f, scores)
    }

    fn controls(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        let is_as_many = self.control_images() == self.tests.generated;
        let amount = if is_as_many {
            "as many".into()
        } else {
            self.control_images().to_string()
        };
        for (what, score) in [
            ("random transformations", scores.random_after),
            (
                "borderline images found without mutants",
                scores.boundary_after,
            ),
        ] {
            if score.is_some() {
                writeln!(
                    f,
                    "    {:<62}{:>8}",
                    format!("with {amount} {what} instead"),
                    percent(score)
                )?;
            }
        }
        self.false_alarms(scores)
            .iter()
            .try_for_each(|sentence| writeln!(f, "  {sentence}"))
    }

    pub(super) fn false_alarms(&self, scores: &FamilyScores) -> Option<String> {
        let FamilyScores {
            placebos,
            placebos_killed,
            placebos_killed_before: before,
            ..
        } = scores;
        let after = self.search.as_ref().map_or(String::new(), |_| {
            format!(", {placebos_killed} by new images")
        });
        let warning = if 10 * placebos_killed > *placebos {
            " That many casts doubt on the gain; raise --margin."
        } else {
            ""
        };
        (*placebos > 0).then(|| {
            format!("False alarms on {placebos} faultless copies (placebos): {before} by the tests{after}.{warning}")
        })
    }

    /// What to make of the run, or what to try next.
    pub(super) fn advice(&self) -> String {
        let faulty = || {
            self.of(Family::PostTraining)
                .chain(self.of(Family::PreTraining))
        };
        let survivors = faulty()
            .filter(|mutant| mutant.before == Verdict::Survived)
            .count();
        let families = [&self.scores.pre_training, &self.scores.post_training];
        match (&self.search, families.into_iter().flatten().find_map(|scores| scores.healthy_pass_rate)) {
            _ if !faulty().any(|mutant| mutant.before.counts()) => {
                "No mutant could be scored. Try other --operators, or --subtle.".into()
            }
            _ if survivors == 0 && self.tests.generated == 0 => {
                "No mutant survives these tests. Try --subtle for faults that are harder to catch.".into()
            }
            (None, _) => format!(
                "These tests miss {}. `mutaug augment` generates tests that catch such faults.",
                count(survivors, "mutant")
            ),
            (Some(search), _) if self.tests.generated == 0 && search.rejected > 0 => {
                "Every new image has been rejected. Running `mutaug augment` again searches for others.".into()
            }
            _ if self.tests.generated == 0 => {
                "No valid image was found that kills a survivor. Try another --profile, a lower --margin or more time."
                    .into()
            }
            (_, Some(rate)) => {
                format!("Healthy retrainings that the search never saw pass {} of the new images.", percent(Some(rate)))
            }
            (_, None) => {
                "The new images are only known to suit this model and faithful conversions of it. Quantising or pruning\n\
                 it can fail them at no cost in accuracy.\n\
                 To test the next training, give retrainings too: --healthy, or --train with --recipe."
                    .into()
            }
        }
    }
}
