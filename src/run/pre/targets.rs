//! The search's side of the pre-training family. It works with guides and screens only.

use rand::seq::SliceRandom;

use super::{OperatorPlan, Plan};
use crate::Result;
use crate::model::Graph;
use crate::observer::{Muted, Observer};
use crate::run::context::Context;
use crate::run::instances::{Instances, Judges, Program};
use crate::score::bisection::{Reading, mildest_killed, strongest_survivor};
use crate::score::{KillTest, Tests, share};
use crate::search::{Find, Order, Panel, Search, Strategy, against_instances, near_the_boundary};
use crate::seeding::generator;

pub const IMAGES_PER_TARGET: usize = 30;
/// While bisecting for a target, worse screens with a p-value below this are taken for a kill, without training the guides.
const LIKELY_P: f64 = 0.15;

/// The mutants that survive the tests: of a bisected operator, the most aggressive one.
pub fn choose_targets(
    context: &Context,
    instances: &Instances,
    plan: &Plan,
    healthy: &Panel,
) -> Result<Vec<Program>> {
    let test = context.settings.kill_test.unwrap_or_default();
    let accuracies = |graphs: &[Graph], set| -> Result<Vec<f64>> {
        let answers = context
            .subject
            .answers(graphs, Tests::Set(set), &Muted(&context.clock))?;
        Ok(answers.into_iter().filter_map(share).collect())
    };
    let all = |panel: &Panel| [&panel.screens[..], &panel.guides].concat();
    let on_tests = accuracies(&all(healthy), &context.tests)?;
    let read = |program: &Program, must_be_sure: bool| -> Result<Reading> {
        if !must_be_sure && instances.roles.screens.len() > 2 {
            let screens: Vec<Graph> = instances
                .graphs(program, instances.roles.screens.clone())?
                .into_iter()
                .flatten()
                .collect();
            let early = KillTest::Welch.compare(&on_tests, &accuracies(&screens, &context.tests)?);
            return Ok(Reading::Likely(
                screens.len() < 2 || (early.effect_size > 0.0 && early.p_value < LIKELY_P),
            ));
        }
        let panel = instances.panel(program)?;
        Ok(Reading::Sure(
            panel.guides.is_empty()
                || test
                    .compare(&on_tests, &accuracies(&all(&panel), &context.tests)?)
                    .killed(),
        ))
    };

    let mut targets = Vec::new();
    for OperatorPlan { programs, grid, .. } in &plan.operators {
        if grid.is_some() {
            let killed_from = mildest_killed(programs.len(), [true, false], |at, sure| {
                read(&programs[at], sure)
            })?;
            targets.extend(
                strongest_survivor(programs.len(), killed_from).map(|at| programs[at].clone()),
            );
            continue;
        }
        for program in programs {
            targets.extend((!read(program, true)?.is_killed()).then(|| program.clone()));
        }
    }
    Ok(targets)
}

/// Images that bring each target up to its share of `most`, counting the `kept` ones.
pub fn search(
    search: &Search,
    instances: &Instances,
    targets: &[Program],
    kept: &[Find],
    most: usize,
) -> Result<Vec<Find>> {
    search
        .observer
        .stage("Searching with retrainings", targets.len() as u64);
    if search.strategy == Strategy::Boundary {
        return near_the_boundary(search, most);
    }
    let each = most.div_ceil(targets.len().max(1)).min(IMAGES_PER_TARGET);
    let kept_for = |name: &str| {
        kept.iter()
            .filter(|find| find.origin.target.as_deref() == Some(name))
            .count()
    };
    let orders: Vec<Order> = targets
        .iter()
        .map(Program::id)
        .map(|name| Order {
            name,
            images: each.saturating_sub(kept_for(name)),
        })
        .collect();
    against_instances(search, &orders, |nth| instances.panel(&targets[nth]), kept)
}

/// Deals each placebo its guides, screens and judges from the spare healthy instances, and searches
/// against it if there is a `search`. Returns its judges and what was found.
pub fn attack_placebos(
    context: &Context,
    instances: &Instances,
    search: Option<&Search>,
    each: usize,
) -> Result<Vec<(Judges, Vec<Find>)>> {
    let (roles, settings) = (&instances.roles, context.settings);
    if roles.spare.is_empty() {
        return Ok(Vec::new());
    }
    context.clock.stage("Training", roles.spare.len() as u64);
    let mut pool = instances.graphs(&Program::Healthy, roles.spare.clone())?;
    context.clock.stage(
        "Searching against placebos",
        settings.placebo_count() as u64,
    );
    let mut placebos = Vec::new();
    for nth in 0..settings.placebo_count() {
        let name = format!("retrained placebo {nth}");
        pool.shuffle(&mut generator(settings.random_seed(), &name));
        let (judges, rest) = pool.split_at(roles.judges.len());
        let mut trained = rest.iter().flatten().cloned();
        let panel = Panel {
            guides: trained.by_ref().take(roles.guides.len()).collect(),
            screens: trained.take(roles.screens.len()).collect(),
        };
        let found = search.map(|search| {
            let search = Search {
                observer: &Muted(&context.clock),
                ..search.with_time_share(settings.placebo_count() - nth)
            };
            against_instances(
                &search,
                &[Order {
                    name: &name,
                    images: each,
                }],
                |_| Ok(panel.clone()),
                &[],
            )
        });
        placebos.push((
            Judges::new(judges.to_vec()),
            found.transpose()?.unwrap_or_default(),
        ));
        context.clock.advance(1);
    }
    Ok(placebos)
}
