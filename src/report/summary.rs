//! The closing summary of a run, in plain words.

use std::fmt::{self, Display, Formatter};

use super::{Family, FamilyScores, MutantReport, Report, Role, Verdict};

fn percent(score: Option<f64>) -> String {
    score.map_or("-".into(), |score| format!("{:.1}%", 100.0 * score))
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(
            f,
            "The model is right on {} of the {} tests.",
            percent(Some(self.model.accuracy)),
            self.tests.original
        )?;
        if self.search.is_some() {
            let classes = self.classes.iter().filter(|class| class.generated > 0).count();
            writeln!(
                f,
                "Added {} new images{}.",
                self.tests.generated,
                if classes > 1 { format!(" in {classes} classes") } else { String::new() }
            )?;
        }
        if let Some(scores) = &self.scores.post_training {
            self.post_training(f, scores)?;
        }
        if let Some(scores) = &self.scores.pre_training {
            self.pre_training(f, scores)?;
        }
        self.advice(f)
    }
}

impl Report {
    fn of(&self, family: Family) -> impl Iterator<Item = &MutantReport> + Clone {
        self.mutants.iter().filter(move |mutant| mutant.family == family && mutant.role != Role::Placebo)
    }

    fn heading(&self, f: &mut Formatter, title: &str) -> fmt::Result {
        writeln!(f, "\n{title:<58}{}", if self.search.is_some() { "  before   after" } else { "  caught" })
    }

    fn row(&self, f: &mut Formatter, what: &str, before: Option<f64>, after: Option<f64>) -> fmt::Result {
        let after = if self.search.is_some() { format!("{:>8}", percent(after)) } else { String::new() };
        writeln!(f, "  {what:<56}{:>8}{after}", percent(before))
    }

    fn post_training(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        let mutants = self.of(Family::PostTraining);
        let counted = |role| mutants.clone().filter(|mutant| mutant.role == role && mutant.before.counts()).count();
        self.heading(f, "Faults put into the trained model (mutants)")?;
        self.row(
            f,
            &format!("{} targeted: those that a search aims at", counted(Role::Targeted)),
            scores.before,
            scores.after,
        )?;
        self.row(
            f,
            &format!("{} held out: unseen by any search, the score to trust", counted(Role::HeldOut)),
            scores.held_out_before,
            scores.held_out_after,
        )?;
        if scores.class_wise_before.is_some() {
            self.row(f, "all of them, counted class by class", scores.class_wise_before, scores.class_wise_after)?;
        }
        self.controls(f, scores)?;
        let [trivial, equivalent] = [Verdict::Trivial, Verdict::Equivalent]
            .map(|verdict| mutants.clone().filter(|mutant| mutant.before == verdict).count());
        writeln!(f, "  Not counted: {trivial} mutants that fail blatantly, and {equivalent} that change nothing.")
    }

    fn pre_training(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        self.heading(f, "Faults put into training, judged on unseen retrainings")?;
        for operator in &self.operators {
            let remark = if operator.before.is_none() { " (likely equivalent, so not counted)" } else { "" };
            self.row(f, &format!("{}{remark}", operator.operator), operator.before, operator.after)?;
        }
        self.row(f, "mean over operators, the score to trust", scores.before, scores.after)?;
        self.controls(f, scores)
    }

    fn controls(&self, f: &mut Formatter, scores: &FamilyScores) -> fmt::Result {
        for (what, score) in [
            ("random transformations", scores.random_after),
            ("borderline images found without mutants", scores.boundary_after),
        ] {
            if score.is_some() {
                writeln!(f, "    {:<62}{:>8}", format!("with as many {what} instead"), percent(score))?;
            }
        }
        let FamilyScores { placebos, placebos_killed, placebos_killed_before, .. } = scores;
        match self.search {
            _ if *placebos == 0 => Ok(()),
            Some(_) => writeln!(
                f,
                "  False alarms on {placebos} faultless copies (placebos): {placebos_killed_before} by the tests, {placebos_killed} by new images."
            ),
            None => writeln!(f, "  False alarms on {placebos} faultless copies (placebos): {placebos_killed_before}."),
        }
    }

    fn advice(&self, f: &mut Formatter) -> fmt::Result {
        let faulty = || self.of(Family::PostTraining).chain(self.of(Family::PreTraining));
        let survivors = faulty().filter(|mutant| mutant.before == Verdict::Survived).count();
        let pass_rate = [&self.scores.pre_training, &self.scores.post_training]
            .into_iter()
            .flatten()
            .find_map(|scores| scores.healthy_pass_rate);
        writeln!(f)?;
        match (&self.search, pass_rate) {
            _ if !faulty().any(|mutant| mutant.before.counts()) => {
                write!(f, "No mutant could be scored. Try other --operators, or --subtle.")
            }
            _ if survivors == 0 && self.tests.generated == 0 => {
                write!(f, "No mutant survives these tests. Try --subtle for faults that are harder to catch.")
            }
            (None, _) => {
                write!(f, "{survivors} mutants survive these tests. `mutaug augment` generates tests that catch them.")
            }
            _ if self.tests.generated == 0 => write!(
                f,
                "No valid image was found that kills a survivor. Try another --profile, a lower --margin or more time."
            ),
            (_, Some(rate)) => write!(
                f,
                "Healthy retrainings that the search never saw pass {} of the new images.",
                percent(Some(rate))
            ),
            (_, None) => write!(
                f,
                "The new images are only known to suit this model and its derivatives (converted, quantised, pruned).\n\
                 To test the next training, give retrainings too: --healthy, or --train with --recipe."
            ),
        }
    }
}
