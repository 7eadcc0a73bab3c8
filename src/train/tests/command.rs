//! Training by a user's command.

use std::time::Duration;

use super::fixtures::{accuracy, colours, python, recipe};
use crate::train::{Job, Setting, TrainCommand, Trainer};

const AMPLE_TIME: Duration = Duration::from_secs(600);

#[test]
#[ignore = "needs Python with PyTorch"]
fn the_pytorch_example_trains_an_instance_that_is_cached() {
    let folder = tempfile::tempdir().unwrap();
    let line = shlex::try_join([&python(), "examples/train_command/train_pytorch.py"]).unwrap();
    let command = TrainCommand::new(&line, AMPLE_TIME, 1).unwrap();
    let trainer = Trainer::command(command, folder.path()).unwrap();
    assert!(trainer.honours().contains(&Setting::Epochs));
    assert!(!trainer.honours().contains(&Setting::Patience));

    let recipe = recipe(&["epochs = 20", "learning_rate = 0.02"]);
    let jobs = [Job::new(recipe, &colours([20; 3]), u64::MAX)];
    let outcomes = trainer.run(&jobs, &|_| true).unwrap();
    assert!(accuracy(&outcomes[0].model().unwrap().graph, &jobs[0].data) > 0.95);
    assert_eq!(trainer.run(&jobs, &|_| false).unwrap(), outcomes);
}

#[cfg(unix)]
const ANSWER_TO_DESCRIBE: &str = r#"
if [ "$1" = --describe ]; then
    echo hello
    echo '{"format_version": 1, "honours": ["data"]}'
    exit
fi
"#;

/// The error of a job whose script, kept in `folder`, describes itself and then does `body`.
#[cfg(unix)]
fn failure_of_script(
    folder: &tempfile::TempDir,
    body: &str,
    time_limit: Duration,
    progress: &(dyn Fn(usize) -> bool + Sync),
) -> crate::Error {
    // A shell would split this name and expand a part of it.
    let script = folder.path().join("my script; $HOME.sh");
    std::fs::write(&script, format!("{ANSWER_TO_DESCRIBE}{body}\n")).unwrap();
    let line = shlex::try_join(["sh", script.to_str().unwrap()]).unwrap();
    let command = TrainCommand::new(&line, time_limit, 1).unwrap();
    let trainer = Trainer::command(command, folder.path()).unwrap();
    let jobs = [Job::new(
        recipe(&["learning_rate = 0.1"]),
        &colours([2; 3]),
        7,
    )];
    let error = trainer.run(&jobs, progress).unwrap_err();
    assert!(!trainer.is_cached(&jobs[0]));
    error
}

#[test]
#[cfg(unix)]
fn a_failing_command_is_reported_with_its_log() {
    let assert_reported = |script: &str, time_limit, in_message: &str, in_log: &str| {
        let folder = tempfile::tempdir().unwrap();
        let message = failure_of_script(&folder, script, time_limit, &|_| true).to_string();
        assert!(message.contains(in_message), "{message}");
        let (_, rest) = message.split_once("its log is ").unwrap();
        let log = std::fs::read_to_string(rest.lines().next().unwrap()).unwrap();
        assert!(log.contains(in_log), "{log}");
    };

    let fails = "echo out of memory >&2; exit 3";
    assert_reported(fails, AMPLE_TIME, "exit status: 3", "out of memory");
    let prints_job = r#"cat "$1""#;
    let in_job = r#""learning_rate": 0.1,"#;
    assert_reported(prints_job, AMPLE_TIME, "wrote no model", in_job);
    let writes_text = r#"echo done | tee "$(dirname "$1")/model.onnx""#;
    assert_reported(writes_text, AMPLE_TIME, "its model is unusable", "done");
    let hangs = "echo started; exec sleep 600";
    assert_reported(hangs, Duration::from_secs(2), "time limit of 2s", "started");
}

#[test]
#[cfg(unix)]
fn an_interruption_ends_a_running_command() {
    use std::sync::atomic::{AtomicUsize, Ordering};

    let folder = tempfile::tempdir().unwrap();
    let calls = AtomicUsize::new(0);
    let error = failure_of_script(&folder, "exec sleep 600", AMPLE_TIME, &|_| {
        calls.fetch_add(1, Ordering::Relaxed) < 2
    });
    assert!(matches!(error, crate::Error::Interrupted));
}

#[cfg(unix)]
fn command_that_prints(answer: &str) -> String {
    shlex::try_join(["sh", "-c", &format!("echo '{answer}'")]).unwrap()
}

#[test]
#[cfg(unix)]
fn a_command_that_cannot_describe_itself_is_refused() {
    let cases = [
        (String::new(), "it is empty"),
        ("python 'train.py".into(), "a quote is not closed"),
        (
            "./no-such-trainer".into(),
            "cannot start `./no-such-trainer`",
        ),
        (command_that_prints("hello"), "it must print a line like"),
        (
            command_that_prints(r#"{"format_version": 2, "honours": []}"#),
            "asks for format 2",
        ),
        (
            command_that_prints(r#"{"format_version": 1, "honours": ["epoch"]}"#),
            "did you mean `epochs`?",
        ),
    ];
    for (line, expected) in cases {
        let message = TrainCommand::new(&line, AMPLE_TIME, 1)
            .err()
            .unwrap()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}
