//! Held-out mutants must have no say in the search.

use mutaug_datasets::sample;

use super::*;
use crate::config::Options;
use crate::memo::Memo;
use crate::{Device, Settings, Silent};

#[test]
fn held_out_mutants_have_no_say_in_the_number_of_images_that_a_time_limit_allows() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("model.onnx");
    let tests = folder.path().join("tests.npz");
    std::fs::write(&model, sample::LENET5).unwrap();
    let digits = sample::mnist().subset(&Vec::from_iter(0..16));
    digits.save(&tests, None).unwrap();
    let mut settings = Settings::new(model, tests, "unused");
    settings.device = Some(Device::Cpu);
    settings.max_mutants = Some(40);
    let options = Options::resolve(&settings).unwrap();
    let context = options.open_context(&Silent).unwrap();
    let family_options = options.families().unwrap().post_training.unwrap();
    let mut family =
        PostTraining::score(&context, &family_options, None, &[], &Memo::default()).unwrap();
    family.seconds_per_pair = 1e-4;
    assert!(family.with_role(Role::HeldOut).count() > 0);

    let budget = affordable_images(&family, 60.0);
    assert!(affordable_images(&family, 30.0) < budget, "the limit binds");
    for verdict in [Verdict::Killed, Verdict::Survived, Verdict::Trivial] {
        for scored in &mut family.mutants {
            if scored.mutant.role == Role::HeldOut {
                scored.verdict = verdict;
            }
        }
        assert_eq!(affordable_images(&family, 60.0), budget);
    }
    family
        .mutants
        .retain(|scored| scored.mutant.role != Role::HeldOut);
    assert_eq!(affordable_images(&family, 60.0), budget);
}
