//! Writes the mutants of a run as ONNX files.

use std::path::Path;

use rayon::prelude::*;

use super::Settings;
use super::context::{Context, digest};
use super::families::Chosen;
use super::instances::Instances;
use super::pre::Plan;
use super::stored::StoredMutants;
use crate::files::write_whole;
use crate::model::{Graph, Model, Op, onnx};
use crate::observer::{Observer, keep_going};
use crate::report::{Family, Report, Role};
use crate::train::suggestion;
use crate::{Error, Result};

/// An instance with the input, the output and the final function of the user's `model`.
fn dressed_like(model: &Model, instance: &Model) -> Model {
    let mut graph = instance.graph.clone();
    let image = |graph: &Graph| graph.inputs().next().unwrap_or(0);
    let (own, shape) = (image(&graph), &model.graph.nodes[image(&model.graph)].shape);
    if graph.nodes[own].shape != *shape {
        graph = graph.marked([(&*graph.nodes[own].name, "mutaug/image".into())]);
        graph.nodes[own].shape.clone_from(shape);
    }
    let shape = &model.graph.nodes[model.graph.output].shape;
    if graph.nodes[graph.output].shape != *shape {
        graph.push("mutaug/output", Op::Reshape, &[graph.output], shape);
    }
    Model { graph, recurrent: instance.recurrent.clone(), ..model.clone() }
}

/// Writes the run's mutants, or just the one called `only`, as `to/<id>/<instance>.onnx`, and returns
/// how many there are. A pre-training mutant's instances are its judges.
pub fn export(run: &Path, to: &Path, only: Option<&str>, observer: &dyn Observer) -> Result<usize> {
    let (report, settings) = (Report::read(run)?, Settings::of_run(run)?);
    let exportable =
        || report.mutants.iter().filter(|mutant| mutant.family == Family::PostTraining || mutant.role != Role::Placebo);
    let is_wanted = |id: &str| only.is_none_or(|only| only == id) && exportable().any(|mutant| mutant.id == id);
    if let Some(id) = only.filter(|id| !is_wanted(id)) {
        return Err(Error::file(
            run,
            format!("it has no mutant `{id}`{}", suggestion(id, exportable().map(|mutant| mutant.id.as_str()))),
        ));
    }
    settings.on_threads(|| {
        let context = Context::open_unchecked(&settings, observer)?;
        let model = &context.subject.model;
        if digest(&model.graph) != report.model.digest {
            return Err(Error::file(Path::new(&report.model.path), "this model has changed since the run"));
        }
        let count = exportable().filter(|mutant| is_wanted(&mutant.id)).count();
        observer.stage("Exporting", count as u64);
        let write = |id: &str, instance: usize, model: &Model| {
            let (path, bytes) = (to.join(id).join(format!("{instance}.onnx")), onnx::write(model)?);
            match std::fs::read(&path) {
                Ok(existing) if existing != bytes => {
                    Err(Error::file(&path, "a different file is there already; export to a new folder"))
                }
                _ => keep_going(observer).and_then(|()| write_whole(&path, &bytes)),
            }
        };
        StoredMutants::read(run)?.par_iter().filter(|mutant| is_wanted(&mutant.id)).try_for_each(|mutant| {
            if !mutant.id.chars().all(|character| character.is_ascii_alphanumeric() || character == '-') {
                return Err(Error::file(run, format!("mutants.json is damaged: {:?} is no mutant id", mutant.id)));
            }
            write(&mutant.id, 0, &Model { graph: model.graph.patched(&mutant.edits)?, ..model.clone() })
                .map(|()| observer.advance(1))
        })?;
        let Some((selected, instances)) = Chosen::from(&settings)?.pre.zip(Instances::open(&context, true)?) else {
            return Ok(count);
        };
        for program in Plan::new(&instances, &selected)?
            .operators
            .iter()
            .flat_map(|operator| &operator.programs)
            .filter(|program| is_wanted(program.id()))
        {
            let models = instances.models(program, instances.roles.judges.clone())?;
            models.iter().enumerate().try_for_each(|(instance, model)| {
                model
                    .iter()
                    .try_for_each(|model| write(program.id(), instance, &dressed_like(&context.subject.model, model)))
            })?;
        }
        Ok(count)
    })
}
