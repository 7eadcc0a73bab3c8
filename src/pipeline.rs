//! A run from start to end: score the tests, generate images, evaluate them, write the results.

mod aim;
mod carried;
mod evaluate;
mod generate;
mod generated;
mod harm;
mod judge;
mod pilot;
mod plan;
mod pool;
mod preflight;
mod prepare;
mod write;

pub use judge::FrozenRun;
pub use plan::{Planned, Purpose};
pub use prepare::{PreparedRun, memo_for, open_instances, plan_for};

use self::preflight::Preflight;
use self::write::ReportBuilder;
use crate::Result;
use crate::config::Options;
use crate::observer::{Observer, keep_going};
use crate::open;
use crate::report::Report;
use crate::store::{
    Author, FileList, InputPaths, RunFolder, StoredImages, Update, carry, config_of, read_mutants,
    read_report,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Stops after the first step, and reports what the tests miss.
    Score,
    Augment,
}

/// Takes the folder `--out`, unless it would lie inside an input.
pub fn claim_folder(options: &Options) -> Result<RunFolder> {
    let out = options.out_path()?;
    InputPaths::folders_in(&options.settings).check_output_folder(out)?;
    RunFolder::claim(out)
}

pub fn run(
    folder: &RunFolder,
    options: &Options,
    task: Task,
    observer: &dyn Observer,
) -> Result<Report> {
    // Open the inputs, and refuse now whatever would be refused after the work.
    let families = open::families(options, &[])?;
    if options.running.min_score == Some(0.0) {
        observer.note("No score is below --min-score 0, so that check cannot fail.");
    }
    let mut context = open::context_unchecked(options, open::Load::Run, observer)?;
    if task == Task::Augment {
        open::add_pool(options, &mut context)?;
    }
    if context.pool.is_some()
        && !options.running.overwrite
        && let Ok(stored) = StoredImages::read(folder.root())
    {
        // Reviews may have labelled them.
        let earlier = stored.load_pool(&context.inputs, folder.root());
        context.inputs.pool_images.extend(earlier);
    }
    let config = config_of(
        &options.settings,
        context.subject().task.kind(),
        folder.root(),
    )?;
    let preflight = Preflight::new(options, &families, &context, folder, task)?;
    let receipt = preflight.receipt(&config);
    if folder.unconfirmed(&receipt.command).is_some() {
        // The same command finished, but was killed before it could say so.
        let report = read_report(folder.root())?;
        folder.record_origin()?;
        folder.confirm()?;
        return Ok(report);
    }
    let earlier = preflight.check_folder()?;
    // A reviewed run can be refilled only as it was set up.
    if earlier.reviewed.is_none() {
        open::require_sound_setup(options, &context)?;
    }

    let Preflight {
        identity,
        extensions,
        ..
    } = preflight;
    let from = options.new_images.from.as_deref();
    let from = from.filter(|_| task == Task::Augment && earlier.reviewed.is_none());
    let mut carried = from.map(|from| carry(from, &mut context)).transpose()?;

    // 1. Score: draw the mutants, and find those that the original tests miss.
    let memo = prepare::memo_for(options, &context, folder, &identity);
    let purpose = match (&earlier.reviewed, &carried, task) {
        (Some(images), ..) => Purpose::Refill {
            images,
            mutants: read_mutants(folder.root())?,
        },
        (_, Some(images), _) => Purpose::Carry(images),
        (.., Task::Augment) => Purpose::Search,
        (.., Task::Score) => Purpose::Score,
    };
    let run = PreparedRun::new(options, families, &context, purpose, memo)?;
    let mut results = ReportBuilder::new(&run, identity, extensions, folder.stage()?)?;

    // 2. Generate: search for images that kill the survivors, and save them. No judge takes part.
    if let Some((images, from)) = carried.as_mut().zip(from) {
        carried::choose(&run, images, from)?;
    }
    let kept = earlier.reviewed.or(carried);
    let generated = generate::generate(&run, kept, from.unwrap_or(folder.root()), &mut results)?;

    // 3. Evaluate: the judges score the saved images, the baselines and the placebos.
    let outcomes = evaluate::evaluate(&run, &generated, &mut results)?;

    // 4. Write: assemble the files, and put them in the place of the earlier ones in one step.
    let report = results.finish(&run, &generated, &outcomes, &config, folder)?;
    keep_going(observer)?;
    folder.publish(Update {
        author: Author::Run,
        earlier: earlier.files,
        kept: FileList::default(),
        receipt: Some(receipt),
    })?;
    folder.record_origin()?;
    folder.confirm()?;
    Ok(report)
}
