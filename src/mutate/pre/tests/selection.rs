use super::{configurations, data, ids, rich};
use crate::mutate::pre::{Configurations, Selection};
use crate::train::tests::recipe;
use crate::train::{Recipe, Setting};

/// The ids of the preset's pinned mutants, which follow its bisected ones.
fn pinned_by_deepmetis(recipe: &Recipe) -> String {
    let ids = ids("deepmetis", recipe);
    let (_, pinned) = ids.split_once("HNE-1 ").unwrap();
    pinned.to_owned()
}

fn refusal(item: &str) -> String {
    Selection::parse(&[item])
        .and_then(|selection| selection.configurations(&rich(), &data(), &Setting::ALL))
        .unwrap_err()
        .to_string()
}

#[test]
fn presets_suit_any_recipe() {
    assert_eq!(
        pinned_by_deepmetis(&recipe(&[])),
        "ACH-dense1-sigmoid ARM-dense1 RAW-conv1-l1_l2 WCI-conv1-ones OCH-rmsprop"
    );
    let layers = "layers = [
        { kind = 'dense', units = 4, activation = 'sigmoid' },
        { kind = 'dense', units = 3 },
    ]";
    let awkward = recipe(&[layers, "optimiser = 'rmsprop'"]);
    assert_eq!(
        pinned_by_deepmetis(&awkward),
        "ACH-dense1-elu ARM-dense1 RAW-dense1-l1_l2 WCI-dense1-ones OCH-sgd"
    );
    assert_eq!(ids("quick", &rich()), "TCL-40 TRD-80 HLR-90 ARM-dense1");
    for (preset, operators) in [("deepmutation", 8), ("deepcrime", 24), ("deepmetis", 12)] {
        assert_eq!(configurations(preset, &rich(), &data()).len(), operators);
    }
}

#[test]
fn pins_merge_and_mistakes_get_a_suggestion() {
    assert_eq!(
        ids("ach:sigmoid,TRD:40,ACH:conv1:elu", &rich()),
        "ACH-conv1-elu ACH-conv1-sigmoid ACH-dense1-sigmoid TRD-40"
    );
    assert!(Selection::claims("ACH:dense1"));
    assert!(Selection::claims("quick"));
    assert!(!Selection::claims("GF"));
    assert!(refusal("ACH:dense1:sigmod").contains("did you mean `ACH:dense1:sigmoid`?"));
    assert!(refusal("deepcrim").contains("did you mean `deepcrime`?"));
}

#[test]
fn operators_that_cannot_apply_say_why() {
    let selection = Selection::parse(&["RCD", "HLR", "TRD"]).unwrap();
    let found = selection
        .configurations(&recipe(&[]), &data(), &[Setting::Data, Setting::Dropout])
        .unwrap();
    assert_eq!(
        found[0].1,
        Configurations::NotApplicable("there is no dropout layer".into())
    );
    assert_eq!(
        found[1].1,
        Configurations::NotApplicable(
            "the training command does not honour \"learning_rate\"".into()
        )
    );
    assert_eq!(found[2].1.all().len(), 20);
}
