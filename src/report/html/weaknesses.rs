//! Where the tests are weak: by layer, by operator, by class, and mutant by mutant.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use super::table;
use crate::report::markup::{Text, count, percent};
use crate::report::{ClassReport, Family, MutantReport, OperatorReport, Report, Role, Verdict};
use crate::score::mean;

pub fn heat_map(f: &mut Formatter, report: &Report) -> fmt::Result {
    let (mut layers, mut operators, mut cells) =
        (Vec::new(), Vec::new(), BTreeMap::<_, [usize; 3]>::new());
    for mutant in report
        .of(Family::PostTraining)
        .filter(|mutant| mutant.before.counts())
    {
        let key = [
            mutant.layer.as_deref().unwrap_or_default(),
            &mutant.operator,
        ];
        for (list, name) in [&mut layers, &mut operators].into_iter().zip(key) {
            list.extend((!list.contains(&name)).then_some(name));
        }
        let [all, before, after] = cells.entry(key).or_default();
        *all += 1;
        *before += usize::from(mutant.before == Verdict::Survived);
        *after += usize::from(mutant.after == Verdict::Survived);
    }
    if cells.is_empty() {
        return Ok(());
    }
    let later = if report.search.is_some() {
        " The number after an arrow still survives the enlarged set."
    } else {
        ""
    };
    write!(
        f,
        r#"<h2>Survivors by layer and operator</h2><p class="quiet">The stronger the colour, the more of a cell's mutants survive the original tests.{later}</p>"#
    )?;
    write!(
        f,
        r#"<div class="scroll"><table class="heat"><thead><tr><th>Layer"#
    )?;
    for operator in &operators {
        write!(
            f,
            "<th>{}<small>{}</small>",
            Text(operator),
            crate::mutate::post::summary(operator)
        )?;
    }
    write!(f, "</thead>")?;
    for layer in layers {
        let name = report
            .layers
            .iter()
            .find(|known| known.id == layer)
            .map_or("", |known| &known.name);
        write!(f, r#"<tr><th title="{}">{}"#, Text(name), Text(layer))?;
        for operator in &operators {
            let Some(&[all, before, after]) = cells.get(&[layer, operator]) else {
                write!(f, "<td>")?;
                continue;
            };
            write!(
                f,
                r#"<td style="background:rgb(213 94 0/{:.2})">{before}/{all}"#,
                0.7 * before as f64 / all as f64
            )?;
            if report.search.is_some() && before > 0 {
                write!(f, " →&nbsp;{after}")?;
            }
        }
    }
    write!(f, "</table></div>")
}

pub fn operators(f: &mut Formatter, report: &Report) -> fmt::Result {
    if report.operators.is_empty() {
        return Ok(());
    }
    write!(
        f,
        r#"<h2>Faults in training, by operator</h2><p class="quiet">An operator has no score if even the training set kills none of its mutants.</p>"#
    )?;
    let row = |report: &OperatorReport| {
        let [training, before, after] = [
            &report.mildest_by_training,
            &report.mildest_before,
            &report.mildest_after,
        ]
        .map(|id| id.as_deref().unwrap_or("-").to_owned());
        let fault = crate::mutate::pre::summary(&report.operator).into();
        [
            report.operator.clone(),
            fault,
            percent(report.before),
            percent(report.after),
            training,
            before,
            after,
        ]
    };
    let header = [
        "Operator",
        "Fault",
        "Before",
        "After",
        "Mildest killed: by training set",
        "before",
        "after",
    ];
    table(f, header, report.operators.iter().map(row))
}

pub fn classes(f: &mut Formatter, report: &Report) -> fmt::Result {
    if report.classes.is_empty() {
        return Ok(());
    }
    let mut classes: Vec<&ClassReport> = report.classes.iter().collect();
    classes.sort_by(|a, b| {
        a.before
            .unwrap_or(0.0)
            .total_cmp(&b.before.unwrap_or(0.0))
            .then(a.tests.cmp(&b.tests))
    });
    let usual_size = report.tests.original as f64 / classes.len() as f64;
    let usual_score = mean(classes.iter().filter_map(|class| class.before));
    let advice = |class: &ClassReport| match class.before.zip(usual_score) {
        _ if class.tests < 5 || (class.tests as f64) < 0.5 * usual_size => {
            "More of any kind: there are too few".into()
        }
        _ if class.accuracy < 0.5 => "Check the labels: the model fails most".into(),
        Some((score, usual)) if score < 0.1 || score < 0.6 * usual => {
            let rival = report
                .classes
                .iter()
                .find(|other| other.index == class.nearest);
            format!(
                "Harder ones, that look like {}",
                rival.map_or(&class.nearest.to_string(), |rival| &rival.name)
            )
        }
        _ => String::new(),
    };
    write!(
        f,
        r#"<h2>Classes, the weakest first</h2><p class="quiet">Generated images stay close to their seeds, so they are no substitute for real data where that is missing.</p>"#
    )?;
    let row = |class: &ClassReport| {
        let [accuracy, before, after] =
            [Some(class.accuracy), class.before, class.after].map(percent);
        let [tests, new] = [class.tests, class.generated].map(|number| number.to_string());
        [
            class.name.clone(),
            tests,
            accuracy,
            before,
            new,
            after,
            advice(class),
        ]
    };
    let header = [
        "Class",
        "Tests",
        "Accuracy",
        "Mutants killed",
        "New images",
        "Killed after",
        "What to collect",
    ];
    table(f, header, classes.into_iter().map(row))
}

pub fn survivors(f: &mut Formatter, report: &Report) -> fmt::Result {
    let faulty = report
        .of(Family::PreTraining)
        .chain(report.of(Family::PostTraining));
    let survivors: Vec<&MutantReport> = faulty
        .filter(|mutant| mutant.after == Verdict::Survived)
        .collect();
    write!(f, "<h2>Remaining survivors</h2>")?;
    if survivors.is_empty() {
        return write!(f, "<p>There are none.</p>");
    }
    let open = if survivors.len() <= 25 { " open" } else { "" };
    write!(
        f,
        "<details{open}><summary>{}</summary>",
        count(survivors.len(), "mutant")
    )?;
    let row = |mutant: &MutantReport| {
        [
            mutant.id.clone(),
            mutant.strength.clone(),
            reason(report, mutant),
        ]
    };
    table(
        f,
        ["Mutant", "Strength", "Why it survives"],
        survivors.into_iter().map(row),
    )?;
    write!(f, "</details>")
}

fn reason(report: &Report, mutant: &MutantReport) -> String {
    match (&report.search, mutant.evidence_after, mutant.role) {
        (_, Some(evidence), _) => format!(
            "Its judges are not clearly worse than healthy ones: p = {:.2}, d = {:.2}.{}",
            evidence.p_value,
            evidence.effect_size,
            if mutant.before == Verdict::Killed {
                " The original tests alone did kill it."
            } else {
                ""
            }
        ),
        (None, ..) => "It is right on every test that the model passes.".into(),
        (_, _, Role::HeldOut) => {
            "It is held out, so no search aimed at it, and no new image exposes it.".into()
        }
        (Some(search), ..) if search.cut_short => {
            "Time ran out before a valid image exposed it.".into()
        }
        (Some(search), ..) if search.rejected > 0 => {
            "No image that is left exposes it; `augment` looks for more.".into()
        }
        (Some(search), ..) => format!(
            "Within --max-new, no valid image was found that it fails and the model passes by {:.2}.",
            search.least_margin
        ),
    }
}
