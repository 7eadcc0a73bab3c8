//! Whether a search that is aimed at a model without a fault can kill it. A run's images are not
//! aimed at its placebos, so this is a harsher test than its count of false alarms.

use serde_json::json;

use super::context::{for_a_study, with_prepared_run};
use super::findings::{Findings, SUMMARY, Table, name_of};
use crate::Result;
use crate::config::{Phase, Settings};
use crate::family::Searcher;
use crate::observer::Observer;
use crate::stats::wilson;

const NAME: &str = "placebos";
/// The study needs no mutants, but a family has at least one of each role.
const FEWEST_MUTANTS: usize = 2;

/// Aims a search at each placebo, and counts those that it kills.
pub fn placebos(settings: &Settings, observer: &dyn Observer) -> Result<Findings> {
    let settings = Settings {
        placebos: settings.placebos,
        max_mutants: Some(FEWEST_MUTANTS),
        ..for_a_study(settings)
    };
    with_prepared_run(NAME, &settings, observer, |study| {
        let run = &study.run;
        let mut verdicts = Table::new(NAME, ["family", "placebo", "killed"]);
        let columns = [
            "family", "margin", "placebos", "killed", "share", "low", "high",
        ];
        let mut summary = Table::new(SUMMARY, columns);
        for family in run.families() {
            let name = name_of(family.kind());
            let searcher = Searcher {
                search: run.search(Phase::Search(family.kind()))?,
                strategy: &run.options.strategy()?,
            };
            let attacked = family.attack_placebos(searcher)?;
            for (id, is_killed) in &attacked {
                verdicts.push(json!([name, id, is_killed]));
            }
            let placebos = attacked.len();
            let killed = attacked.iter().filter(|(_, is_killed)| *is_killed).count();
            if placebos > 0 {
                let share = killed as f64 / placebos as f64;
                let [low, high] = wilson(share, placebos);
                summary.push(json!([
                    name,
                    run.rule.margin,
                    placebos,
                    killed,
                    share,
                    low,
                    high
                ]));
            }
        }
        study.folder.finish(vec![verdicts, summary])
    })
}
