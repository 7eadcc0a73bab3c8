//! Runs that a program makes with parts from outside, and what the commands then make of them.

use std::error::Error as _;

use mutaug::extend::{
    Attempt, Candidate, Draw, Fault, Misfit, MutationOperator, NewImage, Scope, SearchStrategy,
    ValidityCheck,
};
use mutaug::report::ExtensionKind;
use mutaug::{Device, Error, Job, Settings, Silent};

use crate::support::{TestDir, post_training};

/// Triples the output of a neuron.
struct Amplify;

impl MutationOperator for Amplify {
    fn id(&self) -> &str {
        "AMP_3"
    }

    fn summary(&self) -> &str {
        "Amplify a <b>neuron</b>"
    }

    fn scope(&self) -> Scope {
        Scope::Neurons
    }

    fn draw(&self, draw: &mut Draw) -> Result<Fault, Misfit> {
        draw.scale_outputs(3.0)
    }
}

/// Takes steps of one size against the gradient, and returns every candidate on the way.
struct FixedSteps;

impl SearchStrategy for FixedSteps {
    fn name(&self) -> &str {
        "fixed-steps"
    }

    fn search<'a>(&self, attempt: &mut Attempt<'a>) -> mutaug::Result<Vec<Candidate<'a>>> {
        let mut current = attempt.starting_points()?;
        let mut visited = Vec::new();
        for _ in 0..20 {
            let gradients = attempt.gradients(&current)?;
            for (candidate, gradient) in current.iter_mut().zip(gradients) {
                for (parameter, slope) in candidate.parameters_mut().zip(gradient) {
                    *parameter -= 0.05 * slope.signum();
                }
            }
            visited.extend(current.iter().cloned());
        }
        Ok(visited)
    }
}

struct OnlyEvenDigits;

impl ValidityCheck for OnlyEvenDigits {
    fn name(&self) -> &str {
        "<even>"
    }

    fn accepts(&self, image: &NewImage) -> bool {
        image.class().is_some_and(|digit| digit % 2 == 0)
    }
}

fn settings(dir: &TestDir) -> Settings {
    let model = dir.path("lenet5.onnx");
    let mut settings = Settings::new(model, dir.path("weak.npz"), dir.path("run"));
    settings.device = Some(Device::Cpu);
    settings.operators = vec!["AMP_3".into()];
    settings.placebos = Some(1);
    settings.max_new = Some(6);
    settings
}

fn job_with_all_three(dir: &TestDir) -> Job {
    Job::new(settings(dir))
        .operator(Amplify)
        .strategy(FixedSteps)
        .check(OnlyEvenDigits)
}

#[test]
fn a_run_records_its_extensions_and_obeys_them() {
    let dir = TestDir::new();
    let report = job_with_all_three(&dir).augment(&Silent).unwrap();

    let stored = dir.stored_report("run").extensions;
    let recorded = Vec::from_iter(stored.iter().map(|used| (used.kind, used.name.as_str())));
    let expected = [
        (ExtensionKind::Operator, "AMP_3"),
        (ExtensionKind::Strategy, "fixed-steps"),
        (ExtensionKind::Check, "<even>"),
    ];
    assert_eq!(recorded, expected);
    assert!(report.to_string().contains("the strategy `fixed-steps`"));
    let page = dir.text("run/report.html");
    assert!(page.contains("the operator `AMP_3`"));
    assert!(!page.contains("<even>"));
    assert!(!page.contains("<b>neuron"));

    let scores = post_training(&report);
    assert!(scores.after > scores.before);
    let enlarged = dir.set("run/tests.npz");
    for label in &enlarged.labels()[report.tests.original..] {
        assert_eq!(label.class().unwrap() % 2, 0);
    }
}

#[test]
fn the_commands_work_on_such_a_run_without_its_program() {
    let dir = TestDir::new();
    let report = job_with_all_three(&dir).augment(&Silent).unwrap();

    dir.ok("verify run --model lenet5.onnx --device cpu");
    let killed = &report.mutants[report.images[0].kills[0]].id;
    dir.ok(&format!("export run --to mutants --mutant {killed}"));
    let exported = format!("verify run --model mutants/{killed}/0.onnx --device cpu");
    assert_eq!(dir.run(&exported).code, Some(1));

    dir.write("rejected.txt", &report.images[0].file);
    let reviewed = dir.report("review run --reject rejected.txt");
    assert_eq!(reviewed.images.len(), report.images.len() - 1);
    assert_eq!(reviewed.extensions, report.extensions);

    // Only a new search needs the program.
    dir.refuses_untouched("augment --config run/config.toml", &["AMP_3"]);
    let refilled = job_with_all_three(&dir).augment(&Silent).unwrap();
    assert_eq!(refilled.search.unwrap().rejected, 1);
}

#[test]
fn a_run_with_other_extensions_does_not_replace_it() {
    let dir = TestDir::new();
    job_with_all_three(&dir).augment(&Silent).unwrap();
    let before = dir.results("run");

    let without_the_check = Job::new(settings(&dir))
        .operator(Amplify)
        .strategy(FixedSteps);
    let error = without_the_check.augment(&Silent).unwrap_err();
    assert!(error.to_string().contains("other extensions"), "{error}");
    assert_eq!(dir.results("run"), before);
}

#[test]
fn an_error_keeps_its_source() {
    let dir = TestDir::new();
    dir.remove("lenet5.onnx");
    let mut settings = settings(&dir);
    settings.operators.clear();

    let error = mutaug::score(&settings, &Silent).unwrap_err();
    assert!(
        matches!(error, Error::File { .. }) && error.source().is_some(),
        "{error:?}"
    );
}
