//! A prepared run on which a study can search and judge many times, one family at a time.

use super::findings::{Findings, claim};
use crate::mutate::Role;
use crate::observer::Observer;
use crate::report::Family;
use crate::run::context::Context;
use crate::run::families::Chosen;
use crate::run::ground::Ground;
use crate::run::identity::Identity;
use crate::run::instances::Program;
use crate::run::parts::{MOST_IMAGES, Parts, Purpose};
use crate::run::pre::{self, Court};
use crate::run::settings::Settings;
use crate::score::{Tests, share};
use crate::search::{Find, Search, as_tests};
use crate::store::RunFolder;
use crate::{Error, Result};

pub struct Lab<'a> {
    pub folder: &'a RunFolder,
    pub parts: &'a Parts<'a>,
    pub ground: &'a Ground<'a>,
    /// The pre-training mutants that searches aim at, each with its operator.
    pub targets: Vec<(&'a str, Program)>,
}

pub fn in_lab(
    name: &str,
    settings: &Settings,
    observer: &dyn Observer,
    study: impl FnOnce(&Lab) -> Result<Findings> + Send,
) -> Result<Findings> {
    if settings.time_limit.is_some() {
        return Err(Error::Input(
            "--time-limit would bias a study; `study strategies` has --search-times".into(),
        ));
    }
    let settings = &Settings {
        placebos: Some(0),
        ..settings.clone()
    };
    settings.on_threads(|| {
        let chosen = Chosen::from(settings)?;
        let context = Context::open(settings, observer)?;
        let folder = claim(settings, name)?;
        let parts = Parts::prepare(
            &context,
            chosen,
            Purpose::Search,
            context.memo(&folder, &Identity::of(context.inputs())?),
        )?;
        let ground = parts
            .ground
            .as_ref()
            .ok_or_else(|| Error::Internal("a study has nothing to search on".into()))?;
        let with_operator = |target: Program| {
            let mut operators = parts.pre()?.1.operators.iter();
            let own = operators.find(|operator| {
                operator
                    .programs
                    .iter()
                    .any(|program| program.id() == target.id())
            })?;
            Some((own.id.as_str(), target))
        };
        let targets = parts
            .targets()?
            .into_iter()
            .filter_map(with_operator)
            .collect();
        study(&Lab {
            folder: &folder,
            parts: &parts,
            ground,
            targets,
        })
    })
}

impl<'a> Lab<'a> {
    pub fn families(&self) -> Vec<Family> {
        let post = self.parts.post.as_ref().map(|_| Family::PostTraining);
        post.into_iter()
            .chain(self.parts.pre().map(|_| Family::PreTraining))
            .collect()
    }

    /// Images against one family's mutants, but for those of the operator that is `left_out`.
    pub fn search(
        &self,
        family: Family,
        search: &Search,
        left_out: Option<&str>,
    ) -> Result<Vec<Find>> {
        let most = self.parts.context.settings.max_new;
        match (family, &self.parts.post, self.parts.pre()) {
            (Family::PostTraining, Some(post), _) => {
                post.search(search, &[], most.unwrap_or(MOST_IMAGES), left_out)
            }
            (Family::PreTraining, _, Some((instances, _))) => {
                let others = self
                    .targets
                    .iter()
                    .filter(|(operator, _)| Some(*operator) != left_out);
                let targets: Vec<Program> = others.map(|(_, target)| target.clone()).collect();
                let most = most
                    .unwrap_or(usize::MAX)
                    .min(pre::IMAGES_PER_TARGET * targets.len());
                Ok(pre::search(search, instances, &targets, &[], most)?
                    .into_iter()
                    .take(most)
                    .collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    pub fn court(&self) -> Option<Court<'a>> {
        self.parts
            .pre()
            .map(|(instances, plan)| Court::new(self.parts.context, instances, plan))
    }

    /// The judges' score with none of the `images`, and then with each further one.
    pub fn scores(
        &self,
        family: Family,
        court: &mut Option<Court>,
        images: &[Find],
    ) -> Result<Vec<f64>> {
        match (family, &self.parts.post, court) {
            (Family::PostTraining, Some(post), _) => {
                let needed = post.images_needed(images)?;
                let judges = || {
                    needed
                        .iter()
                        .filter(|(mutant, _)| mutant.role == Role::HeldOut)
                };
                let score = |added: usize| {
                    share(judges().map(|(_, needed)| needed.is_some_and(|needed| needed <= added)))
                };
                Ok((0..=images.len()).filter_map(score).collect())
            }
            (Family::PreTraining, _, Some(court)) => {
                let (before, _) = (court.score_with(&[])?, court.score_with(images)?);
                Ok(before.into_iter().chain(court.curve(images)?).collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    pub fn healthy_pass_rate(&self, images: &[Find]) -> Result<Option<f64>> {
        let Some(instances) = &self.parts.instances else {
            return Ok(None);
        };
        let answers = instances
            .judges(&Program::Healthy)?
            .answers(self.parts.context, Tests::Framed(&as_tests(images)))?;
        Ok(share(answers.concat()))
    }
}

pub fn name_of(family: Family) -> &'static str {
    if family == Family::PostTraining {
        "post_training"
    } else {
        "pre_training"
    }
}
