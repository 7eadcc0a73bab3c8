//! Opens a finished run again, with its model and its tests as they were.

use std::path::Path;

use crate::Result;
use crate::config::{Options, Settings, keys};
use crate::family::Context;
use crate::family::instances::{Instances, Program};
use crate::observer::Observer;
use crate::open;
use crate::pipeline::{open_instances, plan_for};
use crate::store::{StoredImages, StoredRun};

pub struct FinishedRun<'a> {
    pub stored: &'a StoredRun,
    pub options: &'a Options,
    pub context: &'a Context<'a>,
    /// Absent if it only scored.
    pub images: Option<StoredImages>,
}

impl<'a> FinishedRun<'a> {
    /// Does some `work` on the run in `folder`. Of the `given` settings, only those count that say
    /// where the model runs.
    pub fn open<T: Send>(
        folder: &Path,
        given: &Settings,
        observer: &dyn Observer,
        work: impl FnOnce(FinishedRun) -> Result<T> + Send,
    ) -> Result<T> {
        let stored = &StoredRun::open(folder)?;
        let mut settings = given.only(&[keys::MACHINE])?.or(&stored.settings)?;
        settings.time_limit = None;
        open::with_options(&settings, |options| {
            let mut context = open::context_unchecked(options, open::Load::Run, observer)?;
            stored.require_unchanged(options, &context.inputs)?;
            let has_images = stored.report.search.is_some();
            let images = has_images.then(|| StoredImages::read(folder)).transpose()?;
            if let Some(images) = &images {
                context.inputs.pool_images = images.load_pool(&context.inputs, folder);
            }
            work(FinishedRun {
                stored,
                options,
                context: &context,
                images,
            })
        })
    }

    /// Its pre-training mutants whose ids are `wanted`, if it has that family.
    pub fn programs(
        &self,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<(Instances<'a>, Vec<Program>)>> {
        let families = open::families(self.options, &self.stored.report.extensions)?;
        if families.pre_training.is_none() {
            return Ok(None);
        }
        let Some(instances) = open_instances(self.options, &families, self.context)? else {
            return Ok(None);
        };
        let plan = plan_for(&instances, &families)?;
        let programs = plan.programs().filter(|program| wanted(program.id()));
        Ok(Some((instances, programs.cloned().collect())))
    }
}
