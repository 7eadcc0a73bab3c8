//! How closely mutants fail like really faulty models.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::chart::{Bar, Bars};
use super::context::{as_in_the_papers, read_graphs};
use super::findings::{Findings, SUMMARY, Table, name_of};
use super::folder::{StudyFolder, check_outside};
use super::similarity::{Similarity, coupling_and_iou, killing_probabilities};
use crate::config::{Families, Settings, required};
use crate::family::instances::{check_healthy, given_programs, onnx_files, operator_in_name};
use crate::family::post_training::PostTrainingOptions;
use crate::family::{Context, Family};
use crate::memo::Memo;
use crate::mutate::post::{Mutant, sites, summary};
use crate::observer::Observer;
use crate::open;
use crate::store::given_mutants;
use crate::subject::{Recording, Subject, Tests};
use crate::{Error, Result};

const NAME: &str = "realism";
/// Post-training mutants are drawn on this many healthy instances, as in the published study.
const MUTATED_INSTANCES: usize = 5;

/// A mutant or a faulty program, with its killing probability on each test.
struct KillingProfile {
    id: String,
    probabilities: Vec<f64>,
}

impl KillingProfile {
    fn operator(&self) -> &str {
        operator_in_name(&self.id)
    }

    /// A mutant that the user supplies may be an exported post-training one.
    fn family(&self) -> Family {
        if summary(self.operator()).is_empty() {
            Family::PreTraining
        } else {
            Family::PostTraining
        }
    }
}

/// Measures each mutant against each folder of faulty instances in `faults`. Mutants are those in
/// `settings.mutants` and, without those or if the family or the operators ask for them,
/// post-training ones of `settings.healthy`.
pub fn realism(settings: &Settings, faults: &Path, observer: &dyn Observer) -> Result<Findings> {
    check_outside(faults, required(&settings.out, "out")?)?;
    let healthy = onnx_files(required(&settings.healthy, "healthy")?)?;
    let faults = given_programs(faults)?;
    let given = given_mutants(settings)?;
    let mut settings = as_in_the_papers(settings);
    settings.model = settings.model.or(healthy.first().cloned());
    if !given.is_empty() && settings.operators.is_empty() {
        settings.family.get_or_insert(Families::Pre);
    }

    open::with_options(&settings, |options| {
        let families = open::families(options, &[])?;
        if families.release.is_some() {
            let rule = "this study compares mutants with faults of training, so it takes no release \
                        faults; leave them out of --family and --operators";
            return Err(Error::Input(rule.into()));
        }
        let context = open::context(options, open::Load::Run, observer)?;
        check_healthy(&context, &healthy)?;
        let folder = StudyFolder::claim(options, NAME)?;
        let memo = folder.memo(options, &context)?;

        observer.stage("Running instances", (1 + faults.len() + given.len()) as u64);
        let healthy_answers = answers(&context, &healthy)?;
        let mut fault_profiles = Vec::new();
        for fault in &faults {
            fault_profiles.push(KillingProfile {
                id: fault.id().into(),
                probabilities: probabilities(&context, &healthy_answers, fault.files())?,
            });
        }
        let mut mutants = Vec::new();
        for program in &given {
            let compute = || probabilities(&context, &healthy_answers, program.files());
            mutants.push(KillingProfile {
                id: program.id().into(),
                probabilities: memo.get_or(program.id(), compute)?,
            });
        }
        let kill_margin = options.mutants.kill_margin.unwrap_or_default();
        if let Some(options) = &families.post_training {
            mutants.extend(post_training_profiles(
                &context,
                options,
                kill_margin,
                &healthy,
                &memo,
            )?);
        }
        write_findings(&folder, &mutants, &fault_profiles)
    })
}

/// For each instance, whether it is right on each test.
fn answers(context: &Context, files: &[PathBuf]) -> Result<Vec<Vec<bool>>> {
    let graphs = read_graphs(&context.inputs, files)?;
    let answers = context.answers(&graphs, Tests::Set(context.tests()))?;
    context.log.advance(1);
    Ok(answers)
}

/// The instances in `files` are paired with the `healthy` ones, so any beyond those are not run.
fn probabilities(context: &Context, healthy: &[Vec<bool>], files: &[PathBuf]) -> Result<Vec<f64>> {
    let paired = &files[..files.len().min(healthy.len())];
    Ok(killing_probabilities(healthy, &answers(context, paired)?))
}

/// Every instance gets the same draws. A mutant's killing probability on a test is the share of the
/// instances in which the test kills it.
fn post_training_profiles(
    context: &Context,
    options: &PostTrainingOptions,
    kill_margin: f32,
    healthy: &[PathBuf],
    memo: &Memo,
) -> Result<Vec<KillingProfile>> {
    let mutated = &healthy[..healthy.len().min(MUTATED_INSTANCES)];
    context.log.stage("Scoring mutants", mutated.len() as u64);
    let mut killers: BTreeMap<String, Vec<Vec<usize>>> = BTreeMap::new();
    for (index, file) in mutated.iter().enumerate() {
        let compute = || killers_in_instance(context, options, kill_margin, file);
        for (id, tests) in memo.get_or(&format!("instance {index}"), compute)? {
            killers.entry(id).or_default().push(tests);
        }
        context.log.advance(1);
    }

    let mut profiles = Vec::new();
    for (id, by_instance) in killers {
        let mut probabilities = vec![0.0; context.tests().len()];
        for &test in by_instance.iter().flatten() {
            probabilities[test] += 1.0 / by_instance.len() as f64;
        }
        profiles.push(KillingProfile { id, probabilities });
    }
    Ok(profiles)
}

/// The id of each post-training mutant of the instance in `file`, and the tests that kill it.
fn killers_in_instance(
    context: &Context,
    options: &PostTrainingOptions,
    kill_margin: f32,
    file: &Path,
) -> Result<Vec<(String, Vec<usize>)>> {
    let model = context.inputs.read_instance(file)?;
    let sites = sites(&model);
    // Which neurons are dead differs between instances, and must not change the draws.
    let all_live: Vec<Vec<bool>> = sites.iter().map(|site| vec![true; site.units()]).collect();
    let catalogue = options.draw(&model.graph, &sites, &all_live, context.random_seed)?;
    let mutants: Vec<&Mutant> = catalogue.mutants.iter().collect();
    let instance = Subject {
        model,
        ..context.subject().clone()
    };
    let recording = Recording {
        kill_margin,
        ..Recording::default()
    };
    let matrix = instance.matrix(
        &mutants,
        Tests::Set(context.tests()),
        recording,
        &context.muted(),
    )?;
    let mut killers = Vec::new();
    for (mutant, row) in mutants.iter().zip(matrix.rows) {
        killers.push((mutant.id.clone(), row.killers().collect()));
    }
    Ok(killers)
}

/// The mutants of one operator or, with the operator `all`, of a whole family.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group<'a> {
    family: &'static str,
    operator: &'a str,
}

/// For each group and each fault, how similar each mutant of the group is to the fault.
type Similarities<'a> = BTreeMap<Group<'a>, BTreeMap<&'a str, Vec<Similarity>>>;

fn write_findings(
    folder: &StudyFolder,
    mutants: &[KillingProfile],
    faults: &[KillingProfile],
) -> Result<Findings> {
    let mut pairs = Table::new(NAME, ["mutant", "fault", "coupling", "iou"]);
    let mut groups = Similarities::new();
    for mutant in mutants {
        let family = name_of(mutant.family());
        for fault in faults {
            let similarity = coupling_and_iou(&mutant.probabilities, &fault.probabilities);
            pairs.push(json!([
                mutant.id,
                fault.id,
                similarity.coupling,
                similarity.iou
            ]));
            for operator in [mutant.operator(), "all"] {
                let by_fault = groups.entry(Group { family, operator }).or_default();
                by_fault.entry(&fault.id).or_default().push(similarity);
            }
        }
    }
    folder.write_csv(&killing_table(mutants.iter().chain(faults)))?;
    let mut tables = summarise(folder, &groups)?;
    tables.push(pairs);
    folder.finish(tables)
}

fn killing_table<'a>(profiles: impl Iterator<Item = &'a KillingProfile>) -> Table {
    let mut table = Table::new("killing", ["model", "test", "killing_probability"]);
    for profile in profiles {
        for (test, &probability) in profile.probabilities.iter().enumerate() {
            if probability > 0.0 {
                // As text, a certain kill is written as 1 and not as 1.0.
                table.push(json!([profile.id, test, probability.to_string()]));
            }
        }
    }
    table
}

/// The medians of each group, by fault and over all faults. It also plots the latter.
fn summarise(folder: &StudyFolder, groups: &Similarities) -> Result<Vec<Table>> {
    let columns = [
        "family",
        "operator",
        "fault",
        "median_coupling",
        "median_iou",
    ];
    let mut by_fault = Table::new("by-fault", columns);
    let columns = [
        "family",
        "operator",
        "mutants",
        "median_coupling",
        "median_iou",
    ];
    let mut summary = Table::new(SUMMARY, columns);
    let mut coupling_bars = Vec::new();
    let mut iou_bars = Vec::new();
    for (&group, faults) in groups {
        let Group { family, operator } = group;
        let mut of_faults = Vec::new();
        for (fault, of_mutants) in faults {
            let typical = medians(of_mutants);
            by_fault.push(json!([
                family,
                operator,
                fault,
                typical.coupling,
                typical.iou
            ]));
            of_faults.push(typical);
        }
        let Similarity { coupling, iou } = medians(&of_faults);
        let mutants = faults.values().next().map(Vec::len);
        summary.push(json!([family, operator, mutants, coupling, iou]));
        coupling_bars.push(bar(group, coupling));
        iou_bars.push(bar(group, iou));
    }
    for (title, bars) in [("coupling", coupling_bars), ("iou", iou_bars)] {
        folder.write_plot(title, Bars { title, bars })?;
    }
    Ok(vec![by_fault, summary])
}

fn bar(group: Group, value: f64) -> Bar {
    Bar {
        name: format!("{} {}", group.family, group.operator),
        value,
        interval: None,
        group: usize::from(group.family == name_of(Family::PreTraining)),
    }
}

fn medians(similarities: &[Similarity]) -> Similarity {
    Similarity {
        coupling: median(similarities.iter().map(|one| one.coupling).collect()),
        iou: median(similarities.iter().map(|one| one.iou).collect()),
    }
}

/// There must be at least one value.
fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
