//! Whether images that were made for other operators kill the mutants of one that was left out.

use serde_json::json;

use super::Findings;
use super::lab::{Lab, in_lab, name_of};
use crate::observer::Observer;
use crate::report::Family;
use crate::report::chart::{Bar, Bars};
use crate::run::pre::Court;
use crate::score::intervals::wilson;
use crate::{Result, Settings};

/// For each operator that has survivors, augments for all the others and judges its survivors on the result.
pub fn leave_one_out(settings: &Settings, observer: &dyn Observer) -> Result<Findings> {
    in_lab("leave-one-out", settings, observer, |lab| {
        let (mut rows, mut summary, mut bars, mut court) =
            (Vec::new(), Vec::new(), Vec::new(), lab.court());
        for (group, family) in lab.families().into_iter().enumerate() {
            let (mut tallies, mut total) = (Vec::new(), [0, 0]);
            for operator in operators_with_survivors(lab, family)? {
                let (images, verdicts) = lab
                    .parts
                    .memo
                    .remember(&format!("without {operator}"), || {
                        without(lab, family, operator, &mut court).map(|outcome| (outcome, true))
                    })?;
                rows.extend(verdicts.iter().map(|(mutant, killed)| {
                    json!([name_of(family), operator, mutant, images, killed])
                }));
                let tally = [
                    verdicts.len(),
                    verdicts.iter().filter(|(_, killed)| *killed).count(),
                ];
                total = [total[0] + tally[0], total[1] + tally[1]];
                tallies.push((operator, tally));
            }
            for (operator, [survivors, killed]) in tallies
                .into_iter()
                .chain([("all", total)])
                .filter(|(_, tally)| tally[0] > 0)
            {
                let value = killed as f64 / survivors as f64;
                let [low, high] = wilson(value, survivors);
                summary.push(json!([
                    name_of(family),
                    operator,
                    survivors,
                    killed,
                    value,
                    low,
                    high
                ]));
                bars.push(Bar {
                    name: format!("{} {operator}", name_of(family)),
                    value,
                    interval: Some([low, high]),
                    group,
                });
            }
        }
        let mut findings = Findings::new("leave-one-out");
        findings.table(
            lab.folder,
            "leave-one-out",
            &["family", "operator", "mutant", "images", "killed"],
            rows,
        )?;
        findings.table(
            lab.folder,
            "summary",
            &[
                "family",
                "operator",
                "survivors",
                "killed",
                "share",
                "low",
                "high",
            ],
            summary,
        )?;
        findings.plot(
            lab.folder,
            "killed",
            Bars {
                title: "Survivors killed by images made for other operators",
                bars,
            },
        )?;
        findings.finish(lab.folder)
    })
}

fn operators_with_survivors<'a>(lab: &Lab<'a>, family: Family) -> Result<Vec<&'a str>> {
    let mut operators: Vec<&str> = match lab
        .parts
        .post
        .as_ref()
        .filter(|_| family == Family::PostTraining)
    {
        Some(post) => {
            let survivors = post
                .images_needed(&[])?
                .into_iter()
                .filter(|(_, needed)| needed.is_none());
            survivors
                .map(|(mutant, _)| mutant.operator.as_str())
                .collect()
        }
        None => lab.targets.iter().map(|&(operator, _)| operator).collect(),
    };
    operators.sort_unstable();
    operators.dedup();
    Ok(operators)
}

/// The number of images that the other operators get, and whether they kill each survivor of this one.
fn without(
    lab: &Lab,
    family: Family,
    operator: &str,
    court: &mut Option<Court>,
) -> Result<(usize, Vec<(String, bool)>)> {
    let images = lab.search(
        family,
        &lab.ground.search(&lab.parts.memo, 1.0),
        Some(operator),
    )?;
    let mut verdicts = Vec::new();
    match (family, &lab.parts.post, court) {
        (Family::PostTraining, Some(post), _) => {
            let own = post
                .images_needed(&images)?
                .into_iter()
                .filter(|(mutant, needed)| mutant.operator == operator && *needed != Some(0));
            verdicts.extend(own.map(|(mutant, needed)| (mutant.id.clone(), needed.is_some())));
        }
        (_, _, Some(court)) => {
            for (_, target) in lab.targets.iter().filter(|(own, _)| *own == operator) {
                // A target that the judges already kill, or that the training set cannot, would show nothing.
                if court.verdicts_on(target, &[])? == [true, false] {
                    verdicts.push((
                        target.id().to_owned(),
                        court.verdicts_on(target, &images)?[1],
                    ));
                }
            }
        }
        _ => {}
    }
    Ok((images.len(), verdicts))
}
