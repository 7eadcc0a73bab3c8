//! The commands that leave run folders as they are.

use std::path::Path;

use mutaug::{Observer, Report, Result, Settings, Validity};
use mutaug_datasets::system::terminal;
use serde_json::json;

use super::flags::Flags;
use super::outcome::{Outcome, Stop};

pub fn check(
    flags: &Flags,
    save_outputs: Option<&Path>,
    draw: Option<&Path>,
    observer: &dyn Observer,
) -> Result<Outcome> {
    flags.protect_config(save_outputs)?;
    // First, since the picture helps most when the check fails.
    if let Some(path) = draw {
        flags.protect_config(draw)?;
        mutaug::draw_answers(&flags.settings()?, path)?;
    }
    let check = mutaug::check(&flags.settings()?, save_outputs, observer)?;
    Ok(Outcome::new(&check, &check))
}

pub fn preview(flags: &Flags) -> Result<Outcome> {
    let mut settings = flags.settings()?;
    // A config file's `out` names the run folder.
    settings.out = Some(flags.out().unwrap_or(Path::new("preview.png")).into());
    flags.protect_config(settings.out.as_deref())?;
    let preview = mutaug::preview(&settings)?;
    Ok(Outcome::new(&preview, &preview))
}

pub fn export(
    run: &Path,
    to: &Path,
    mutant: Option<&str>,
    is_targeted: bool,
    observer: &dyn Observer,
) -> Result<Outcome> {
    let count = match is_targeted {
        true => mutaug::export_targeted(run, to, observer)?,
        false => mutaug::export(run, to, mutant, observer)?,
    };
    let folder = terminal::name(to.display());
    let text = format!("Wrote {count} mutant(s) to {folder}.");
    Ok(Outcome::new(text, json!({ "mutants": count })))
}

pub fn judge(run: &Path, flags: &Flags, observer: &dyn Observer) -> Result<Outcome> {
    let (images, settings) = flags.images_and_settings()?;
    let judgement = mutaug::judge(run, &images, &settings, observer)?;
    Ok(Outcome::new(&judgement, &judgement))
}

pub fn matrix(run: &Path, flags: &Flags, observer: &dyn Observer) -> Result<Outcome> {
    let mut settings = flags.settings()?;
    // A config file's `out` names the run folder.
    let out = settings
        .out
        .insert(flags.out().unwrap_or(Path::new("kills.npz")).into());
    flags.protect_config(Some(out))?;
    let file = terminal::name(out.display());
    let [mutants, images] = mutaug::kill_matrix(run, flags.images(), &settings, observer)?;
    let text = format!("Wrote the kills of {mutants} mutants by {images} images to {file}.");
    Ok(Outcome::new(
        text,
        json!({ "mutants": mutants, "images": images }),
    ))
}

pub fn validate(flags: &Flags, observer: &dyn Observer) -> Result<Outcome> {
    let (images, settings) = flags.images_and_settings()?;
    let rows = mutaug::validate(&settings, &images, observer)?;
    Ok(Outcome::new(validity_csv(&rows), &rows))
}

fn validity_csv(rows: &[Validity]) -> String {
    let mut csv = String::from(
        "index,in_distribution,label_plausible,distance,class_ratio,nearest,\
         brightness,contrast,range,roughness\n",
    );
    for (index, row) in rows.iter().enumerate() {
        let figures = row.figures;
        let class_ratio = figures.class_ratio.map(|ratio| ratio.to_string());
        csv += &format!(
            "{index},{},{},{},{},{},{},{},{},{}\n",
            row.in_distribution,
            row.label_plausible,
            figures.distance,
            class_ratio.unwrap_or_default(),
            figures.nearest,
            figures.brightness,
            figures.contrast,
            figures.range,
            figures.roughness
        );
    }
    csv
}

pub fn train(flags: &Flags, observer: &dyn Observer) -> Result<Outcome> {
    let settings = flags.settings()?;
    flags.protect_config(settings.out.as_deref())?;
    let trained = mutaug::train(&settings, observer)?;
    if trained.diverged {
        let text = "The training diverged, so no model was written. Try a lower learning rate.";
        let mut outcome = Outcome::new(text, &trained);
        outcome.stop = Some(Stop::Failed("diverged".into()));
        return Ok(outcome);
    }
    let mut text = String::from("Trained.");
    if let Some(accuracy) = trained.accuracy {
        let percent = 100.0 * accuracy;
        text += &format!(" The model is right on {percent:.2}% of the tests.");
    }
    Ok(Outcome::new(text, &trained))
}

pub fn completions(shell: clap_complete::Shell, mut program: clap::Command) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "mutaug", &mut script);
    let script = String::from_utf8_lossy(&script);
    Outcome::new(&script, &script)
}

pub fn report_schema() -> Outcome {
    schema_outcome(&schemars::schema_for!(Report))
}

pub fn config_schema() -> Outcome {
    let mut schema = schemars::schema_for!(Settings);
    // A config file may have this key, which is not a setting.
    if let Some(keys) = schema.get_mut("properties") {
        keys["format-version"] = json!({ "type": "integer" });
        // It may also give the bounds as a table.
        keys["bounds"]["type"] = json!(["array", "object"]);
    }
    schema_outcome(&schema)
}

fn schema_outcome(schema: &schemars::Schema) -> Outcome {
    Outcome::new(format!("{:#}", schema.as_value()), schema)
}

pub fn devices(threads: Option<usize>, observer: &dyn Observer) -> Result<Outcome> {
    let mut settings = mutaug::Settings::default();
    settings.threads = threads;
    let devices = mutaug::devices(&settings, observer)?;
    Ok(Outcome::new(&devices, &devices))
}
