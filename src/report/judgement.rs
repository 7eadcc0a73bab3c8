//! What to make of a run's scores beside their controls. Every format prints this one judgement.

use super::gate::JudgedGate;
use super::markup::{count, percent};
use super::{Family, FamilyScores, Finding, ImagePurpose, ImageReport, Report, Role};
use crate::stats::wilson;

/// New images may kill one placebo in this many, the level of the statistical tests.
const PLACEBOS_PER_ALLOWED_KILL: usize = 20;

/// A family that has a score in which the search had no part.
pub struct JudgedFamily<'a> {
    pub family: Family,
    pub scores: &'a FamilyScores,
    pub before: Option<f64>,
    pub after: Option<f64>,
    /// The number of held-out mutants, or of pre-training operators, behind that score.
    pub size: usize,
}

impl Report {
    /// Fills in [`Self::findings`] from the scores.
    pub(crate) fn judge(&mut self) {
        let mut findings = self.findings_on_families();
        findings.extend(self.judged_gate().iter().flat_map(JudgedGate::findings));
        findings.extend(self.on_survivors());
        let warnings = [self.on_wrong_images(), self.advice_on_classes()];
        findings.extend(warnings.into_iter().flatten().map(|text| Finding {
            text,
            is_warning: true,
        }));
        self.findings = findings;
    }

    /// They are about the most realistic family, but a doubt about any other is said too.
    pub(super) fn findings_on_families(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let families = self.judged_families();
        if let [main, others @ ..] = &families[..]
            && self.tests.generated > 0
        {
            findings = main.findings();
            for other in others {
                let doubts = [other.on_gain(), other.on_placebos()].into_iter().flatten();
                let name = other.where_faults_are();
                findings.extend(
                    doubts
                        .filter(|doubt| doubt.is_warning)
                        .map(|doubt| Finding {
                            text: format!("On the faults {name}: {}", doubt.text),
                            ..doubt
                        }),
                );
            }
        }
        findings
    }

    fn advice_on_classes(&self) -> Option<String> {
        let is_among = |images: &[ImageReport], class: &usize| {
            let mut real = images
                .iter()
                .filter(|own| own.purpose == ImagePurpose::Real);
            real.any(|image| image.label.classes().contains(class))
        };
        let untested = self.untested_classes.iter().zip(&self.untested_class_names);
        let untested = untested.filter(|(class, _)| !is_among(&self.images, class));
        let (classes, names): (Vec<usize>, Vec<String>) =
            untested.map(|(class, name)| (class, name.clone())).unzip();
        let checks = self.pool.as_ref().map_or(&[][..], |pool| &pool.checks);
        let remedy = match classes.iter().all(|class| is_among(checks, class)) {
            true => " The pass marks check images from the pool in their place.",
            false => " Add a real image of each, since no new image can be made without one.",
        };
        Some(super::without_tests(&names)? + remedy)
    }

    /// The lower end of the 95% interval of [`Self::judged_score`], which `--min-score` tests.
    pub fn proven_score(&self) -> Option<f64> {
        let has_others = self.scores.post_training.is_some() || self.scores.pre_training.is_some();
        let mut families = self.judged_families();
        families.retain(|judged| judged.family != Family::Release || !has_others);
        families
            .iter()
            .filter_map(JudgedFamily::lowest_after)
            .reduce(f64::min)
    }

    /// The most realistic faults come first.
    pub(super) fn judged_families(&self) -> Vec<JudgedFamily<'_>> {
        let scores = &self.scores;
        let families = [
            (Family::PreTraining, &scores.pre_training),
            (Family::PostTraining, &scores.post_training),
            (Family::Release, &scores.release),
        ];
        let judged = families.into_iter().filter_map(|(family, scores)| {
            let scores = scores.as_ref()?;
            let [before, after] = scores.judged();
            let operators = self.operators.iter();
            let size = match family {
                Family::PreTraining => operators.filter(|own| own.before.is_some()).count(),
                _ => self.count_scored(family, Role::HeldOut),
            };
            (size > 0).then_some(JudgedFamily {
                family,
                scores,
                before,
                after,
                size,
            })
        });
        judged.collect()
    }
}

impl JudgedFamily<'_> {
    pub fn has_held_out(&self) -> bool {
        self.family != Family::PreTraining
    }

    pub fn where_faults_are(&self) -> &'static str {
        match self.family {
            Family::PostTraining => "put into the trained model",
            Family::PreTraining => "put into training",
            Family::Release => "of shipping the model, such as quantisation or a wrong crop",
        }
    }

    /// For a run that has added images.
    fn findings(&self) -> Vec<Finding> {
        let findings = [self.on_gain(), self.on_controls(), self.on_placebos()];
        findings.into_iter().flatten().collect()
    }

    /// The lowest score that the 95% interval of the final one includes.
    fn lowest_after(&self) -> Option<f64> {
        let [low, _] = wilson(self.after?, self.size);
        Some(low)
    }

    /// A warning, unless the gain is beyond its interval.
    fn on_gain(&self) -> Option<Finding> {
        let (before, after) = (self.before?, self.after?);
        let basis = match self.family {
            Family::PreTraining => format!("{} of fault", count(self.size, "kind")),
            _ => count(self.size, "unseen mutant"),
        };
        let text = if before == 1.0 {
            "The original tests already catch all of these faults, so there is no gain.".into()
        } else if after <= before {
            "The new images show no gain on these faults.".into()
        } else if before >= self.lowest_after()? {
            format!("The gain may be chance: on {basis}, it is within its 95% interval.")
        } else {
            return None;
        };
        Some(Finding {
            text,
            is_warning: true,
        })
    }

    fn on_controls(&self) -> Option<Finding> {
        let (random, boundary) = (self.scores.random_after?, self.scores.boundary_after?);
        let lowest = self.lowest_after()?;
        let meaning = if self.after <= self.before {
            ""
        } else if random >= lowest {
            " So the new images are not clearly better than random changes."
        } else if boundary >= lowest {
            " So the gain comes from harder images; aiming at faults adds nothing clear."
        } else {
            " So aiming at faults beats both."
        };
        Some(Finding {
            text: format!(
                "For comparison, randomly changed tests reach {}, and borderline images made \
                 without looking at any fault reach {}.{meaning}",
                percent(Some(random)),
                percent(Some(boundary))
            ),
            is_warning: self.after > self.before && random >= lowest,
        })
    }

    fn on_placebos(&self) -> Option<Finding> {
        let (placebos, killed) = (self.scores.placebos, self.scores.placebos_killed);
        let what = format!("{} (copies with no fault)", count(placebos, "placebo"));
        let is_warning = PLACEBOS_PER_ALLOWED_KILL * killed > placebos;
        let text = match (placebos, killed) {
            (0, _) => return None,
            (_, 0) => format!("New images raised no false alarm on {what}."),
            _ if !is_warning => {
                format!("New images raised a false alarm on only {killed} of {what}.")
            }
            _ => format!(
                "New images raised a false alarm on {killed} of {what}, so some catches may be \
                 false too. A higher --margin lowers that."
            ),
        };
        Some(Finding { text, is_warning })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(size: usize, [before, after, random, boundary]: [f64; 4], killed: usize) -> String {
        let scores = FamilyScores {
            random_after: Some(random),
            boundary_after: Some(boundary),
            placebos: 20,
            placebos_killed: killed,
            ..FamilyScores::default()
        };
        let family = JudgedFamily {
            family: Family::PostTraining,
            scores: &scores,
            before: Some(before),
            after: Some(after),
            size,
        };
        Vec::from_iter(family.findings().into_iter().map(|finding| finding.text)).join(" ")
    }

    #[test]
    fn a_small_gain_and_killed_placebos_are_said() {
        let doubtful = findings(42, [0.595, 0.619, 0.595, 0.595], 3);
        for words in ["may be chance", "not clearly better", "on 3 of 20 placebos"] {
            assert!(doubtful.contains(words), "{doubtful}");
        }
        let sound = findings(400, [0.11, 0.77, 0.27, 0.55], 0);
        assert!(sound.contains("beats both") && !sound.contains("chance"));
        assert!(findings(168, [0.16, 1.0, 0.24, 1.0], 0).contains("adds nothing clear"));
    }
}
