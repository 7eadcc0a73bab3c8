//! Training by a user's command.

use std::time::Duration;

use super::{accuracy, colours, python, recipe};
use crate::train::{Job, Setting, TrainCommand, Trainer};
use crate::{Error, Result};

const AMPLE: Duration = Duration::from_secs(600);

#[test]
#[ignore = "needs Python with PyTorch"]
fn the_pytorch_example_trains_an_instance_that_is_cached() {
    let folder = tempfile::tempdir().unwrap();
    let line = shlex::try_join([&python(), "examples/train_command/train_pytorch.py"]).unwrap();
    let trainer =
        Trainer::command(TrainCommand::new(&line, AMPLE, 1).unwrap(), folder.path()).unwrap();
    assert!(
        trainer.honours().contains(&Setting::Epochs)
            && !trainer.honours().contains(&Setting::Patience)
    );
    let jobs = [Job::new(
        recipe(&["epochs = 20", "learning_rate = 0.02"]),
        &colours([20; 3]),
        u64::MAX,
    )];
    let outcomes = trainer.run(&jobs, &|_| true).unwrap();
    assert!(accuracy(&outcomes[0].model().unwrap().graph, &jobs[0].data) > 0.95);
    assert_eq!(trainer.run(&jobs, &|_| false).unwrap(), outcomes);
}

/// Runs a job through a script that declares itself properly and then does `body`.
#[cfg(unix)]
fn run_script(
    body: &str,
    time_limit: Duration,
    progress: &(dyn Fn(usize) -> bool + Sync),
) -> (Result<()>, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("my script; $HOME.sh");
    let declare = r#"[ "$1" = --describe ] && echo hello && echo '{"format_version": 1, "honours": ["data"]}' && exit"#;
    std::fs::write(&script, format!("{declare}\n{body}\n")).unwrap();
    let line = shlex::try_join(["sh", script.to_str().unwrap()]).unwrap();
    let trainer = Trainer::command(
        TrainCommand::new(&line, time_limit, 1).unwrap(),
        folder.path(),
    )
    .unwrap();
    let job = Job::new(recipe(&["learning_rate = 0.1"]), &colours([2; 3]), 7);
    let result = trainer.run(std::slice::from_ref(&job), progress).map(drop);
    assert!(!trainer.is_cached(&job));
    (result, folder)
}

#[test]
#[cfg(unix)]
fn a_failing_command_is_reported_with_its_log() {
    let cases = [
        (
            "echo out of memory >&2; exit 3",
            "exit status: 3",
            "out of memory",
        ),
        ("cat \"$1\"", "wrote no model", "\"learning_rate\": 0.1,"),
        (
            "echo done | tee \"$(dirname \"$1\")/model.onnx\"",
            "its model is unusable",
            "done",
        ),
        (
            "echo started; exec sleep 600",
            "time limit of 2s",
            "started",
        ),
    ];
    for (body, expected, logged) in cases {
        let (result, _folder) = run_script(
            body,
            if body.contains("sleep") {
                Duration::from_secs(2)
            } else {
                AMPLE
            },
            &|_| true,
        );
        let message = result.unwrap_err().to_string();
        let log = message
            .split("its log is ")
            .nth(1)
            .and_then(|rest| rest.lines().next())
            .unwrap();
        assert!(
            message.contains(expected) && std::fs::read_to_string(log).unwrap().contains(logged),
            "{message}"
        );
    }
}

#[test]
#[cfg(unix)]
fn an_interruption_ends_a_running_command() {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let (result, _) = run_script("exec sleep 600", AMPLE, &|_| {
        calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2
    });
    assert!(matches!(result, Err(Error::Interrupted)));
}

#[test]
#[cfg(unix)]
fn a_command_that_cannot_describe_itself_is_refused() {
    let saying = |answer: &str| shlex::try_join(["sh", "-c", &format!("echo '{answer}'")]).unwrap();
    let cases = [
        (String::new(), "it is empty"),
        ("python 'train.py".into(), "a quote is not closed"),
        (
            "./no-such-trainer".into(),
            "cannot start `./no-such-trainer`",
        ),
        (saying("hello"), "it must print a line like"),
        (
            saying(r#"{"format_version": 2, "honours": []}"#),
            "asks for format 2",
        ),
        (
            saying(r#"{"format_version": 1, "honours": ["epoch"]}"#),
            "did you mean `epochs`?",
        ),
    ];
    for (line, expected) in cases {
        let message = TrainCommand::new(&line, AMPLE, 1)
            .err()
            .unwrap()
            .to_string();
        assert!(message.contains(expected), "{message}");
    }
}
