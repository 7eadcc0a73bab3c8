//! Writes the mutants of a run as ONNX files.

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;

use super::finished_run::FinishedRun;
use crate::config::Settings;
use crate::family::Family;
use crate::family::instances::{Instances, Program};
use crate::files::write_whole;
use crate::model::{Graph, Model, Op, onnx};
use crate::mutate::Role;
use crate::mutate::post::Mutant;
use crate::observer::{Muted, Observer, keep_going};
use crate::report::Report;
use crate::store::{InputPaths, StoredRun, read_mutants};
use crate::train::suggestion;
use crate::{Error, Result};

const NO_FILE: &str = "changes the code around the model, so it has no ONNX file";

/// Writes the run's mutants, or just the one called `only`, as `to/<id>/<instance>.onnx`, and
/// returns how many there are. A pre-training mutant's instances are its judges.
pub fn export(run: &Path, to: &Path, only: Option<&str>, observer: &dyn Observer) -> Result<usize> {
    write(run, to, only, Side::Judges, observer)
}

/// The same with only the targeted mutants, which a search may attack. A pre-training mutant's
/// instances are then its guides. The held-out mutants and the judges stay unseen, for
/// [`judge`](crate::judge).
pub fn export_targeted(run: &Path, to: &Path, observer: &dyn Observer) -> Result<usize> {
    write(run, to, None, Side::Search, observer)
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Judges,
    Search,
}

fn write(
    run: &Path,
    to: &Path,
    only: Option<&str>,
    side: Side,
    observer: &dyn Observer,
) -> Result<usize> {
    let StoredRun {
        report, settings, ..
    } = &StoredRun::open(run)?;
    let wanted = wanted_ids(report, only, side, run)?;
    InputPaths::folders_in(settings).check_output_folder(to)?;
    FinishedRun::open(run, &Settings::default(), observer, |finished| {
        let mut mutants = stored_mutants(run, &wanted)?;
        let of_input = mutants
            .extract_if(.., |mutant| !mutant.is_in_model())
            .count();
        if let (Some(id), 1) = (only, of_input) {
            let cause = format!("mutant `{id}` {NO_FILE}; choose another");
            return Err(Error::file(run, cause));
        }
        if of_input > 0 {
            observer.note(&format!(
                "Left out {of_input} of the release mutants: each {NO_FILE}."
            ));
        }
        let count = wanted.len() - of_input;
        let export = Export {
            model: &finished.context.subject().model,
            mutants,
            programs: finished.programs(|id| wanted.contains(id))?,
            side,
            to,
        };

        // All files that are there already are compared first, so that a refusal leaves nothing
        // behind.
        export.visit_files(Pass::CompareExisting, &Muted(observer))?;
        observer.stage("Exporting", count as u64);
        export.visit_files(Pass::WriteMissing, observer)?;
        Ok(count)
    })
}

fn wanted_ids<'a>(
    report: &'a Report,
    only: Option<&str>,
    side: Side,
    run: &Path,
) -> Result<BTreeSet<&'a str>> {
    // A pre-training placebo is only a choice among healthy instances, so it has no files.
    let exportable: Vec<&str> = report
        .mutants
        .iter()
        .filter(|mutant| mutant.family != Family::PreTraining || mutant.role != Role::Placebo)
        .filter(|mutant| side == Side::Judges || mutant.role == Role::Targeted)
        .map(|mutant| mutant.id.as_str())
        .collect();
    let Some(only) = only else {
        return Ok(exportable.into_iter().collect());
    };
    match exportable.iter().find(|&&id| id == only) {
        Some(&id) => Ok(BTreeSet::from([id])),
        None => {
            let hint = suggestion(only, exportable);
            Err(Error::file(run, format!("it has no mutant `{only}`{hint}")))
        }
    }
}

fn stored_mutants(run: &Path, wanted: &BTreeSet<&str>) -> Result<Vec<Mutant>> {
    let mut mutants = read_mutants(run)?;
    mutants.retain(|mutant| wanted.contains(&*mutant.id));
    // An id becomes the name of a folder.
    for Mutant { id, .. } in &mutants {
        if !id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            let cause = format!("mutants.json is damaged: {id:?} is no mutant id");
            return Err(Error::file(run, cause));
        }
    }
    Ok(mutants)
}

#[derive(Clone, Copy)]
enum Pass {
    CompareExisting,
    WriteMissing,
}

struct Export<'a> {
    model: &'a Model,
    mutants: Vec<Mutant>,
    programs: Option<(Instances<'a>, Vec<Program>)>,
    side: Side,
    to: &'a Path,
}

impl Export<'_> {
    fn visit_files(&self, pass: Pass, observer: &dyn Observer) -> Result<()> {
        self.mutants
            .par_iter()
            .filter(|mutant| self.is_due(pass, &mutant.id))
            .try_for_each(|mutant| {
                keep_going(observer)?;
                let model = Model {
                    graph: self.model.graph.patched(&mutant.edits)?,
                    ..self.model.clone()
                };
                self.visit(pass, &mutant.id, 0, &model)?;
                observer.advance(1);
                Ok::<(), Error>(())
            })?;

        let Some((instances, programs)) = &self.programs else {
            return Ok(());
        };
        for program in programs {
            if !self.is_due(pass, program.id()) {
                continue;
            }
            let models = match self.side {
                Side::Judges => instances.judges_for_export(program)?,
                Side::Search => instances.guides_for_export(program)?,
            };
            for (number, judge) in models.iter().enumerate() {
                keep_going(observer)?;
                if let Some(judge) = judge {
                    let model = with_ports_of(self.model, judge);
                    self.visit(pass, program.id(), number, &model)?;
                }
            }
        }
        Ok(())
    }

    /// Whether the `pass` has anything to do for the mutant with this `id`.
    fn is_due(&self, pass: Pass, id: &str) -> bool {
        match pass {
            Pass::CompareExisting => self.to.join(id).symlink_metadata().is_ok(),
            Pass::WriteMissing => true,
        }
    }

    fn visit(&self, pass: Pass, id: &str, instance: usize, model: &Model) -> Result<()> {
        let path = self.to.join(id).join(format!("{instance}.onnx"));
        match pass {
            Pass::CompareExisting => check_unchanged(&path, &onnx::write(model)?),
            Pass::WriteMissing if path.exists() => Ok(()),
            Pass::WriteMissing => write_whole(&path, &onnx::write(model)?),
        }
    }
}

/// The `instance` with the input, the output and the final function of the user's `model`, so that
/// it can take that model's place.
fn with_ports_of(model: &Model, instance: &Model) -> Model {
    let mut graph = instance.graph.clone();
    let input = image_input(&graph);
    let input_shape = &model.graph.nodes[image_input(&model.graph)].shape;
    if graph.nodes[input].shape != *input_shape {
        graph = graph.marked([(&*graph.nodes[input].name, "mutaug/image".into())]);
        graph.nodes[input].shape.clone_from(input_shape);
    }
    let output_shape = &model.graph.nodes[model.graph.output].shape;
    if graph.nodes[graph.output].shape != *output_shape {
        graph.push("mutaug/output", Op::Reshape, &[graph.output], output_shape);
    }
    Model {
        graph,
        recurrent: instance.recurrent.clone(),
        ..model.clone()
    }
}

fn image_input(graph: &Graph) -> usize {
    graph.inputs().next().unwrap_or(0)
}

/// Fails unless `path` holds these `bytes` already, or they can be written there.
fn check_unchanged(path: &Path, bytes: &[u8]) -> Result<()> {
    let has_folder = path.parent().is_some_and(Path::is_dir);
    let is_in_place = path.is_file() && std::fs::read(path).is_ok_and(|existing| existing == bytes);
    if has_folder && (is_in_place || !path.exists()) {
        return Ok(());
    }
    let cause = "a different file is there already; export to a new folder";
    Err(Error::file(path, cause))
}
