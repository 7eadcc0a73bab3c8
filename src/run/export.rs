//! Writes the mutants of a run as ONNX files.

use std::path::Path;

use rayon::prelude::*;

use super::Settings;
use super::context::Context;
use super::families::Chosen;
use super::identity::Identity;
use super::instances::{Instances, Program};
use super::pre::Plan;
use super::protection::InputPaths;
use super::stored::StoredMutants;
use super::version1;
use crate::files::write_whole;
use crate::model::{Graph, Model, Op, onnx};
use crate::mutate::post::Mutant;
use crate::observer::{Muted, Observer, keep_going};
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
    Model {
        graph,
        recurrent: instance.recurrent.clone(),
        ..model.clone()
    }
}

/// Writes the run's mutants, or just the one called `only`, as `to/<id>/<instance>.onnx`, and returns
/// how many there are. A pre-training mutant's instances are its judges.
pub fn export(run: &Path, to: &Path, only: Option<&str>, observer: &dyn Observer) -> Result<usize> {
    let (report, settings) = (Report::read(run)?, Settings::of_run(run)?);
    let exportable = || {
        report
            .mutants
            .iter()
            .filter(|mutant| mutant.family == Family::PostTraining || mutant.role != Role::Placebo)
    };
    let is_wanted =
        |id: &str| only.is_none_or(|only| only == id) && exportable().any(|mutant| mutant.id == id);
    if let Some(id) = only.filter(|id| !is_wanted(id)) {
        return Err(Error::file(
            run,
            format!(
                "it has no mutant `{id}`{}",
                suggestion(id, exportable().map(|mutant| mutant.id.as_str()))
            ),
        ));
    }
    InputPaths::folders_in(&settings).check_output_folder(to)?;
    settings.on_threads(|| {
        let context = Context::open_unchecked(&settings, observer)?;
        if let Some(change) =
            version1::change_since(&context, &Identity::of(context.inputs())?, run)?
        {
            return Err(change.refusal(&settings, run));
        }
        let count = exportable().filter(|mutant| is_wanted(&mutant.id)).count();
        let mut mutants = StoredMutants::read(run)?;
        mutants.retain(|mutant| is_wanted(&mutant.id));
        let is_safe = |id: &str| {
            id.chars()
                .all(|character| character.is_ascii_alphanumeric() || character == '-')
        };
        if let Some(mutant) = mutants.iter().find(|mutant| !is_safe(&mutant.id)) {
            return Err(Error::file(
                run,
                format!("mutants.json is damaged: {:?} is no mutant id", mutant.id),
            ));
        }
        let selected = Chosen::from(&settings)?.pre;
        let instances = if selected.is_some() {
            Instances::open(&context, true)?
        } else {
            None
        };
        let mut programs = Vec::new();
        if let Some((selected, instances)) = selected.zip(instances.as_ref()) {
            programs.extend(
                Plan::new(instances, &selected)?
                    .operators
                    .into_iter()
                    .flat_map(|operator| operator.programs),
            );
        }
        programs.retain(|program| is_wanted(program.id()));

        let export = Export {
            model: &context.subject.model,
            mutants,
            programs,
            instances,
            to,
        };
        // All files that are there already are compared first, so that a refusal leaves nothing behind.
        export.each_file(
            |folder| folder.symlink_metadata().is_ok(),
            check_unchanged,
            &Muted(observer),
        )?;
        observer.stage("Exporting", count as u64);
        export.each_file(
            |_| true,
            |path, bytes| {
                if path.exists() {
                    Ok(())
                } else {
                    write_whole(path, bytes)
                }
            },
            observer,
        )?;
        Ok(count)
    })
}

struct Export<'a> {
    model: &'a Model,
    mutants: Vec<Mutant>,
    programs: Vec<Program>,
    instances: Option<Instances<'a>>,
    to: &'a Path,
}

impl Export<'_> {
    /// Calls `visit` with the path and the contents of each file of the mutants whose folder is `wanted`.
    fn each_file(
        &self,
        wanted: fn(&Path) -> bool,
        visit: fn(&Path, &[u8]) -> Result<()>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let visit_model = |id: &str, instance: usize, model: &Model| {
            keep_going(observer)?;
            visit(
                &self.to.join(id).join(format!("{instance}.onnx")),
                &onnx::write(model)?,
            )
        };
        let model = self.model;
        self.mutants
            .par_iter()
            .filter(|mutant| wanted(&self.to.join(&mutant.id)))
            .try_for_each(|mutant| {
                visit_model(
                    &mutant.id,
                    0,
                    &Model {
                        graph: model.graph.patched(&mutant.edits)?,
                        ..model.clone()
                    },
                )
                .map(|()| observer.advance(1))
            })?;
        let Some(instances) = &self.instances else {
            return Ok(());
        };
        for program in self
            .programs
            .iter()
            .filter(|program| wanted(&self.to.join(program.id())))
        {
            for (number, instance) in instances
                .models(program, instances.roles.judges.clone())?
                .iter()
                .enumerate()
            {
                if let Some(instance) = instance {
                    visit_model(program.id(), number, &dressed_like(model, instance))?;
                }
            }
        }
        Ok(())
    }
}

fn check_unchanged(path: &Path, bytes: &[u8]) -> Result<()> {
    let is_folder_free = path.parent().is_some_and(Path::is_dir);
    let is_in_place = path.is_file() && std::fs::read(path).is_ok_and(|existing| existing == bytes);
    if is_folder_free && (is_in_place || !path.exists()) {
        return Ok(());
    }
    Err(Error::file(
        path,
        "a different file is there already; export to a new folder",
    ))
}
