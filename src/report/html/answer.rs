//! The top of the page: the scores beside their controls, and how they grew.

use std::fmt::{self, Formatter};

use crate::report::chart::{Bar, Bars, Lines, Series};
use crate::report::markup::{Text, count, percent};
use crate::report::{Family, FamilyScores, Report, Role};
use crate::score::intervals::wilson;

/// Each family that has a judged score, with the number of mutants or operators behind it.
fn families(report: &Report) -> impl Iterator<Item = (Family, &FamilyScores, usize)> {
    let held_out = report
        .of(Family::PostTraining)
        .filter(|mutant| mutant.role == Role::HeldOut);
    let sizes = [
        held_out.filter(|mutant| mutant.before.counts()).count(),
        report
            .operators
            .iter()
            .filter(|operator| operator.before.is_some())
            .count(),
    ];
    let both = [
        (Family::PostTraining, &report.scores.post_training),
        (Family::PreTraining, &report.scores.pre_training),
    ];
    both.into_iter()
        .zip(sizes)
        .filter_map(|((family, scores), size)| {
            Some((family, scores.as_ref().filter(|_| size > 0)?, size))
        })
}

pub fn scores(f: &mut Formatter, report: &Report) -> fmt::Result {
    for (family, scores, size) in families(report) {
        let [before, after] = scores.judged();
        let (faults, basis) = match family {
            Family::PostTraining => (
                "put into the trained model",
                format!("{} that no search saw", count(size, "held-out mutant")),
            ),
            Family::PreTraining => (
                "put into training",
                format!(
                    "{}, judged on retrainings that no search saw",
                    count(size, "operator")
                ),
            ),
        };
        write!(
            f,
            r#"<section class="answer"><p class="lead">The tests catch <b>{}</b> of the faults {faults}."#,
            percent(before)
        )?;
        if report.search.is_some() {
            write!(
                f,
                " With {} they catch <b>{}</b>.",
                count(report.tests.generated, "new image"),
                percent(after)
            )?;
        }
        let rows = [
            ("Original tests", before, 1),
            (
                "With the new images",
                after.filter(|_| report.search.is_some()),
                0,
            ),
            ("Control: random changes", scores.random_after, 6),
            ("Control: found without mutants", scores.boundary_after, 6),
        ];
        let bar = |(name, value, group): (&str, Option<f64>, usize)| {
            value.map(|value| Bar {
                name: name.into(),
                value,
                interval: Some(wilson(value, size)),
                group,
            })
        };
        let bars = Bars {
            title: "Scores and controls",
            bars: rows.into_iter().filter_map(bar).collect(),
        };
        write!(
            f,
            r#"</p>{bars}<p class="quiet">On {basis}, with 95% Wilson intervals. Each control adds {}.</p><ul>"#,
            count(report.control_images(), "image")
        )?;
        if family == Family::PostTraining && report.search.is_some() {
            let [before, after] = [scores.before, scores.after].map(percent);
            write!(
                f,
                "<li>On the mutants that the search aimed at, the score goes from {before} to {after}."
            )?;
        }
        report
            .false_alarms(scores)
            .iter()
            .try_for_each(|sentence| write!(f, "<li>{sentence}"))?;
        write!(f, "</ul></section>")?;
    }
    write!(f, r#"<p class="advice">{}</p>"#, Text(&report.advice()))
}

pub fn growth(f: &mut Formatter, report: &Report) -> fmt::Result {
    let Some(search) = report
        .search
        .as_ref()
        .filter(|_| report.tests.generated > 0)
    else {
        return Ok(());
    };
    write!(f, "<h2>Score against images added</h2>")?;
    for (family, scores, _) in families(report) {
        let (y_name, curve) = match family {
            Family::PostTraining => ("Held-out mutants killed", &search.curve),
            Family::PreTraining => ("Pre-training score, at least", &search.pre_training_curve),
        };
        let points = scores.judged()[0]
            .into_iter()
            .chain(curve.iter().copied())
            .enumerate()
            .map(|(added, score)| [added as f64, score]);
        let mut series = vec![Series {
            name: "the new images".into(),
            points: points.collect(),
            joined: true,
        }];
        for (name, score) in [
            ("random changes", scores.random_after),
            ("found without mutants", scores.boundary_after),
        ] {
            let point = score.map(|score| [report.control_images() as f64, score]);
            series.push(Series {
                name: name.into(),
                points: point.into_iter().collect(),
                joined: false,
            });
        }
        write!(
            f,
            "{}",
            Lines {
                y_name,
                x_name: "Images added",
                series
            }
        )?;
    }
    Ok(())
}
