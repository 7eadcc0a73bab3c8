//! How closely mutants fail like really faulty models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::findings::{Findings, check_outside, claim};
use super::lab::name_of;
use crate::model::Model;
use crate::mutate::post::{self, Catalogue, Mutant, Selection, sites};
use crate::observer::{Muted, Observer};
use crate::report::Family;
use crate::report::chart::{Bar, Bars};
use crate::run::context::Context;
use crate::run::families::Chosen;
use crate::run::identity::Identity;
use crate::run::inputs::open_instance;
use crate::run::instances::{check_healthy, given_programs, onnx_files};
use crate::run::settings::{Families, required};
use crate::score::realism::{coupling_and_iou, killing_probabilities};
use crate::score::{Subject, Tests};
use crate::store::RunFolder;
use crate::{Result, Settings};

/// Post-training mutants are drawn on this many healthy instances, as in the published study.
const MUTATED_INSTANCES: usize = 5;

/// A mutant or a faulty program, with its killing probability on each test.
struct Profile {
    id: String,
    probabilities: Vec<f64>,
}

impl Profile {
    fn operator(&self) -> &str {
        self.id.split('-').next().unwrap_or_default()
    }

    fn family(&self) -> &'static str {
        name_of(if post::summary(self.operator()).is_empty() {
            Family::PreTraining
        } else {
            Family::PostTraining
        })
    }
}

/// Measures each mutant against each folder of faulty instances in `faults`. Mutants are those in `settings.mutants`
/// and, without those or if the family or the operators ask for them, post-training ones of `settings.healthy`.
pub fn realism(settings: &Settings, faults: &Path, observer: &dyn Observer) -> Result<Findings> {
    check_outside(faults, settings)?;
    let healthy = onnx_files(required(&settings.healthy, "healthy")?)?;
    let (faults, given) = (
        given_programs(faults)?,
        settings
            .mutants
            .as_deref()
            .map_or(Ok(Vec::new()), given_programs)?,
    );
    let only_given = (!given.is_empty() && settings.operators.is_empty()).then_some(Families::Pre);
    let model = settings.model.clone().or(healthy.first().cloned());
    let settings = &Settings {
        model,
        family: settings.family.or(only_given),
        ..settings.clone()
    };
    settings.on_threads(|| {
        let (chosen, context) = (Chosen::from(settings)?, Context::open(settings, observer)?);
        check_healthy(&context, &healthy)?;
        let folder = claim(settings, "realism")?;
        let memo = context.memo(&folder, &Identity::of(context.inputs())?);
        observer.stage("Running instances", (1 + faults.len() + given.len()) as u64);
        let healthy_answers = answers(&context, &healthy)?;
        let profile = |id: &str, files: &[PathBuf]| -> Result<Profile> {
            let probabilities = killing_probabilities(
                &healthy_answers,
                &answers(&context, &files[..files.len().min(healthy.len())])?,
            );
            Ok(Profile {
                id: id.into(),
                probabilities,
            })
        };
        let faults: Vec<Profile> = faults
            .iter()
            .map(|fault| profile(fault.id(), fault.files()))
            .collect::<Result<_>>()?;
        let mut mutants = Vec::new();
        for program in &given {
            let compute = || Ok((profile(program.id(), program.files())?.probabilities, true));
            mutants.push(Profile {
                id: program.id().into(),
                probabilities: memo.remember(program.id(), compute)?,
            });
        }
        if let Some(operators) = &chosen.post {
            observer.stage(
                "Scoring mutants",
                healthy.len().min(MUTATED_INSTANCES) as u64,
            );
            let mut killers: BTreeMap<String, Vec<Vec<usize>>> = BTreeMap::new();
            for (nth, file) in healthy.iter().take(MUTATED_INSTANCES).enumerate() {
                let compute = || {
                    Ok((
                        post_training_killers(
                            &context,
                            open_instance(settings, &context.subject, file)?,
                            operators,
                        )?,
                        true,
                    ))
                };
                for (id, tests) in memo.remember(&format!("instance {nth}"), compute)? {
                    killers.entry(id).or_default().push(tests);
                }
                observer.advance(1);
            }
            mutants.extend(killers.into_iter().map(|(id, instances)| {
                let mut probabilities = vec![0.0; context.tests.len()];
                instances
                    .iter()
                    .flatten()
                    .for_each(|&test| probabilities[test] += 1.0 / instances.len() as f64);
                Profile { id, probabilities }
            }));
        }
        write(&folder, &mutants, &faults)
    })
}

/// For each instance, whether it is right on each test.
fn answers(context: &Context, files: &[PathBuf]) -> Result<Vec<Vec<bool>>> {
    let graphs: Vec<_> = files
        .iter()
        .map(|file| Ok(open_instance(context.settings, &context.subject, file)?.graph))
        .collect::<Result<_>>()?;
    context
        .subject
        .answers(&graphs, Tests::Set(&context.tests), &Muted(&context.clock))
        .inspect(|_| context.clock.advance(1))
}

/// The tests that kill each post-training mutant of one instance. Every instance gets the same draws.
fn post_training_killers(
    context: &Context,
    model: Model,
    operators: &[String],
) -> Result<Vec<(String, Vec<usize>)>> {
    let (settings, sites) = (context.settings, sites(&model));
    let live: Vec<Vec<bool>> = sites.iter().map(|site| vec![true; site.units()]).collect();
    let Settings {
        subtle, all_layers, ..
    } = *settings;
    let selection = Selection {
        operators,
        draws: settings.draw_count(),
        subtle,
        all_layers,
        seed: settings.random_seed(),
    };
    let mut catalogue = Catalogue::draw(&model.graph, &sites, &live, &selection);
    settings
        .max_mutants
        .inspect(|&most| catalogue.thin(most, selection.seed));
    let mutants: Vec<&Mutant> = catalogue.mutants.iter().collect();
    let matrix = Subject {
        model,
        ..context.subject.clone()
    }
    .matrix(&mutants, Tests::Set(&context.tests), &Muted(&context.clock))?;
    Ok(mutants
        .iter()
        .zip(matrix.rows)
        .map(|(mutant, row)| (mutant.id.clone(), row.killers().collect()))
        .collect())
}

fn write(folder: &RunFolder, mutants: &[Profile], faults: &[Profile]) -> Result<Findings> {
    let (mut findings, mut pairs) = (Findings::new("realism"), Vec::new());
    // By family, operator (`all` for the whole family) and fault.
    let mut groups: BTreeMap<_, BTreeMap<&str, Vec<_>>> = BTreeMap::new();
    for (mutant, fault) in mutants
        .iter()
        .flat_map(|mutant| faults.iter().map(move |fault| (mutant, fault)))
    {
        let [coupling, iou] = coupling_and_iou(&mutant.probabilities, &fault.probabilities);
        pairs.push(json!([mutant.id, fault.id, coupling, iou]));
        for operator in [mutant.operator(), "all"] {
            groups
                .entry((mutant.family(), operator))
                .or_default()
                .entry(&fault.id)
                .or_default()
                .push([coupling, iou]);
        }
    }
    findings.table(
        folder,
        "realism",
        &["mutant", "fault", "coupling", "iou"],
        pairs,
    )?;
    let killing = mutants
        .iter()
        .chain(faults)
        .flat_map(|Profile { id, probabilities }| {
            probabilities
                .iter()
                .enumerate()
                .filter(|(_, chance)| **chance > 0.0)
                .map(move |(test, chance)| vec![id.clone(), test.to_string(), chance.to_string()])
        });
    let killing = crate::files::csv_table(&["model", "test", "killing_probability"], killing)?;
    crate::files::write_staged(&folder.staging().join("realism-killing.csv"), &killing)?;

    let (mut by_fault, mut summary, mut bars) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    for (&(family, operator), measures) in &groups {
        for (fault, own) in measures {
            let [coupling, iou] = medians(own);
            by_fault.push(json!([family, operator, fault, coupling, iou]));
        }
        let overall = medians(
            &measures
                .values()
                .map(|own| medians(own))
                .collect::<Vec<_>>(),
        );
        summary.push(json!([
            family,
            operator,
            measures.values().next().map(Vec::len),
            overall[0],
            overall[1]
        ]));
        for (bars, value) in bars.iter_mut().zip(overall) {
            let group = usize::from(family == name_of(Family::PreTraining));
            bars.push(Bar {
                name: format!("{family} {operator}"),
                value,
                interval: None,
                group,
            });
        }
    }
    findings.table(
        folder,
        "by-fault",
        &[
            "family",
            "operator",
            "fault",
            "median_coupling",
            "median_iou",
        ],
        by_fault,
    )?;
    findings.table(
        folder,
        "summary",
        &[
            "family",
            "operator",
            "mutants",
            "median_coupling",
            "median_iou",
        ],
        summary,
    )?;
    for (title, bars) in ["coupling", "iou"].into_iter().zip(bars) {
        findings.plot(folder, title, Bars { title, bars })?;
    }
    findings.finish(folder)
}

fn medians(pairs: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|which| {
        let mut values: Vec<f64> = pairs.iter().map(|pair| pair[which]).collect();
        values.sort_by(f64::total_cmp);
        (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
    })
}
