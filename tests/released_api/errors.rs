//! Programs match on the kind of an error, so each mistake keeps its kind.

use std::fmt::Debug;

use mutaug::study::{self, Samples, Trials};
use mutaug::{Error, Observer, Report, Settings, Silent};
use mutaug_datasets::{Dataset, ReadOptions};

use super::support::Folder;

/// `name` is the file that the message must name.
#[track_caller]
fn assert_is_input<T: Debug>(result: mutaug::Result<T>, name: &str) {
    match result {
        Err(Error::Input(message)) => assert!(message.contains(name), "{message}"),
        other => panic!("{name} gave {other:?}"),
    }
}

#[test]
fn errors_can_be_made_and_converted() {
    implements!([Error, mutaug_datasets::Error]: std::error::Error);
    for make in [Error::Input, Error::NearChance, Error::Internal] {
        assert_eq!(make("text".into()).to_string(), "text");
    }
    let _: mutaug::Result<(), String> = Err("the error type is only a default".into());

    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing.npz");
    let error = Dataset::open(&missing, &ReadOptions::default()).unwrap_err();
    assert_is_input::<()>(Err(Error::from(error)), "missing.npz");
}

#[test]
fn a_missing_or_damaged_model_or_set_is_bad_input() {
    let folder = Folder::new();
    folder.write("damaged.onnx", "not a model");
    folder.write("damaged.npz", "PK\x03\x04 cut short");
    for name in ["missing.onnx", "damaged.onnx"] {
        let mut settings = folder.settings("run");
        settings.model = Some(folder.path(name));
        assert_every_job_refuses(&folder, &settings, name);
    }
    for name in ["missing.npz", "damaged.npz"] {
        let mut settings = folder.settings("run");
        let path = folder.path(name);
        assert_is_input(settings.open_set(&path), name);
        assert_is_input(mutaug::validate(&settings, &path, &Silent), name);
        settings.tests = Some(path);
        assert_every_job_refuses(&folder, &settings, name);
    }
}

fn assert_every_job_refuses(folder: &Folder, settings: &Settings, name: &str) {
    assert_is_input(mutaug::augment(settings, &Silent), name);
    assert_is_input(mutaug::score(settings, &Silent), name);
    assert_is_input(mutaug::check(settings, None, &Silent), name);
    assert_is_input(mutaug::weaken(settings, 1, &Silent), name);
    assert_is_input(mutaug::seconds_for("inference", 1, settings), name);
    let images = folder.path("digits.npz");
    assert_is_input(mutaug::validate(settings, &images, &Silent), name);
    assert_is_input(study::balance(settings, &Samples::default(), &Silent), name);
    assert_is_input(study::leave_one_out(settings, &Silent), name);
    assert_is_input(
        study::strategies(settings, &Trials::default(), &Silent),
        name,
    );

    let mut settings = settings.or(&folder.training("unused")).unwrap();
    settings.cache = Some(folder.path("cache"));
    assert_is_input(mutaug::train(&settings, &Silent), name);
    assert_is_input(mutaug::forecast(&settings, true, &Silent), name);
    let shard = "1/2".parse().unwrap();
    assert_is_input(mutaug::fill_cache(&settings, true, shard, &Silent), name);
}

#[test]
fn a_missing_or_damaged_config_or_recipe_is_bad_input() {
    let folder = Folder::new();
    folder.write("damaged.toml", "seed = = 1");
    folder.write("mistyped.toml", "seed = 'one'");
    for name in ["missing.toml", "damaged.toml", "mistyped.toml"] {
        assert_is_input(Settings::read(&folder.path(name)), name);
        let mut training = folder.training("new.onnx");
        training.recipe = Some(folder.path(name));
        assert_is_input(mutaug::train(&training, &Silent), name);
    }
}

#[test]
fn a_missing_or_damaged_run_is_bad_input() {
    let folder = Folder::new();
    mutaug::score(&folder.settings("damaged"), &Silent).unwrap();
    for file in ["report.json", "config.toml", "mutants.json"] {
        folder.write(&format!("damaged/{file}"), "{ cut short");
    }
    let list = folder.write("rejected.txt", "image.png");
    let mut settings = folder.settings("out");
    settings.healthy = Some(folder.path("healthy"));
    let faults = folder.path("faults");
    for name in ["missing", "damaged"] {
        let run = folder.path(name);
        assert_is_input(Report::read(&run), name);
        assert_is_input(Settings::of_run(&run), name);
        assert_is_input(mutaug::review(&run, &list, &Silent), name);
        assert_is_input(mutaug::undo_review(&run, &Silent), name);
        assert_is_input(mutaug::verify(&run, &settings, &Silent), name);
        assert_is_input(
            mutaug::export(&run, &folder.path("to"), None, &Silent),
            name,
        );
        assert_is_input(
            study::detection(&run, &settings, &faults, None, &Silent),
            name,
        );
    }
    assert_is_input(study::realism(&settings, &faults, &Silent), "healthy");
}

#[test]
fn an_output_that_cannot_be_written_is_bad_input() {
    let folder = Folder::new();
    folder.write("in-the-way", "a file, not a folder");
    let settings = folder.settings("in-the-way/run");
    assert_is_input(mutaug::score(&settings, &Silent), "in-the-way");
    assert_is_input(mutaug::demo(&settings, &Silent), "in-the-way");

    mutaug::score(&folder.settings("run"), &Silent).unwrap();
    let verification = mutaug::verify(&folder.path("run"), &settings, &Silent).unwrap();
    let junit = folder.path("in-the-way/junit.xml");
    assert_is_input(verification.write(Some(&junit), None), "in-the-way");
}

#[test]
fn wrong_preprocessing_and_a_request_to_stop_have_their_own_kinds() {
    struct Impatient;
    impl Observer for Impatient {
        fn should_stop(&self) -> bool {
            true
        }
    }
    let folder = Folder::new();
    let mut settings = folder.settings("run");
    let stopped = mutaug::augment(&settings, &Impatient);
    assert!(matches!(stopped, Err(Error::Interrupted)), "{stopped:?}");

    settings.tests = Some(folder.path("digits.npz"));
    settings.mean = vec![1000.0];
    let confused = mutaug::check(&settings, None, &Silent);
    assert!(
        matches!(confused, Err(Error::NearChance(_))),
        "{confused:?}"
    );
}
