//! Whether images that were made for other operators kill the mutants of one that was left out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::chart::{Bar, Bars};
use super::context::{StudyContext, as_in_the_papers, with_prepared_run};
use super::findings::{Findings, SUMMARY, Table, name_of};
use crate::Result;
use crate::config::{Phase, Settings};
use crate::family::{Evidence, MutantFamily, Searcher, Survivor};
use crate::mutate::Role;
use crate::observer::Observer;
use crate::stats::wilson;

const NAME: &str = "leave-one-out";

/// What became of one operator's survivors when the search ignored them.
#[derive(Serialize, Deserialize)]
struct LeftOut {
    /// The number of images that were made for the other operators.
    images: usize,
    verdicts: Vec<MutantVerdict>,
}

#[derive(Serialize, Deserialize)]
struct MutantVerdict {
    id: String,
    is_killed: bool,
}

/// A row of the summary.
struct Tally {
    operator: String,
    survivors: usize,
    killed: usize,
}

/// For each operator that has survivors, augments for all the others and judges its survivors on
/// the result.
pub fn leave_one_out(settings: &Settings, observer: &dyn Observer) -> Result<Findings> {
    with_prepared_run(NAME, &as_in_the_papers(settings), observer, |study| {
        let mut verdicts = Table::new(NAME, ["family", "operator", "mutant", "images", "killed"]);
        let columns = [
            "family",
            "operator",
            "survivors",
            "killed",
            "share",
            "low",
            "high",
        ];
        let mut summary = Table::new(SUMMARY, columns);
        let mut bars = Vec::new();
        for (group, family) in study.run.families().into_iter().enumerate() {
            let name = name_of(family.kind());
            for tally in leave_out_each(study, family, &mut verdicts)? {
                let Tally {
                    operator,
                    survivors,
                    killed,
                } = tally;
                let share = killed as f64 / survivors as f64;
                let [low, high] = wilson(share, survivors);
                summary.push(json!([name, operator, survivors, killed, share, low, high]));
                bars.push(Bar {
                    name: format!("{name} {operator}"),
                    value: share,
                    interval: Some([low, high]),
                    group,
                });
            }
        }
        let title = "Survivors killed by images made for other operators";
        study.folder.write_plot("killed", Bars { title, bars })?;
        study.folder.finish(vec![verdicts, summary])
    })
}

/// Adds each survivor's verdict to the `table`. Returns a tally for each operator, and one for all.
fn leave_out_each(
    study: &StudyContext,
    family: &dyn MutantFamily,
    table: &mut Table,
) -> Result<Vec<Tally>> {
    let name = name_of(family.kind());
    let survivors = family.survivors()?;
    let mut tallies = Vec::new();
    for (operator, own) in confirmed_by_operator(family, &survivors)? {
        let left_out = study.run.memo.get_or(&format!("without {operator}"), || {
            leave_out(study, family, &survivors, &operator, &own)
        })?;
        let LeftOut { images, verdicts } = left_out;
        for verdict in &verdicts {
            table.push(json!([
                name,
                operator,
                verdict.id,
                images,
                verdict.is_killed
            ]));
        }
        tallies.push(Tally {
            operator,
            survivors: verdicts.len(),
            killed: verdicts.iter().filter(|verdict| verdict.is_killed).count(),
        });
    }
    if !tallies.is_empty() {
        tallies.push(Tally {
            operator: "all".into(),
            survivors: tallies.iter().map(|tally| tally.survivors).sum(),
            killed: tallies.iter().map(|tally| tally.killed).sum(),
        });
    }
    Ok(tallies)
}

/// The `survivors` that the judges confirm. One that the tests kill after all, or that the training
/// set cannot kill, would show nothing.
fn confirmed_by_operator(
    family: &dyn MutantFamily,
    survivors: &[Survivor],
) -> Result<BTreeMap<String, Vec<Survivor>>> {
    let is_killable = family.kills(survivors, Evidence::TrainingSet)?;
    let is_killed = family.kills(survivors, Evidence::TestsWith(&[]))?;
    let mut by_operator: BTreeMap<String, Vec<Survivor>> = BTreeMap::new();
    for (position, survivor) in survivors.iter().enumerate() {
        if is_killable[position] && !is_killed[position] {
            let own = by_operator.entry(survivor.operator.clone()).or_default();
            own.push(survivor.clone());
        }
    }
    Ok(by_operator)
}

/// Searches against the `survivors` of all but one `operator`, and tries the result on its `own`.
fn leave_out(
    study: &StudyContext,
    family: &dyn MutantFamily,
    survivors: &[Survivor],
    operator: &str,
    own: &[Survivor],
) -> Result<LeftOut> {
    let mut targets = survivors.to_vec();
    targets.retain(|target| target.role == Role::Targeted && target.operator != operator);
    let searcher = Searcher {
        search: study.run.search(Phase::Search(family.kind()))?,
        strategy: &study.run.options.strategy()?,
    };
    let images = study.generate(family, searcher, &targets)?;

    let kills = family.kills(own, Evidence::TestsWith(&images))?;
    let mut verdicts = Vec::new();
    for (survivor, is_killed) in own.iter().zip(kills) {
        let id = survivor.id.clone();
        verdicts.push(MutantVerdict { id, is_killed });
    }
    Ok(LeftOut {
        images: images.len(),
        verdicts,
    })
}
