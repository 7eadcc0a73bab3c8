//! The types that jobs return.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use mutaug::report::{
    ClassReport, Comparison, DeviceReport, FailedTest, Family, FamilyScores, Figures, ImageReport,
    LayerReport, ModelReport, MutantReport, NotApplicable, OperatorReport, Report, Resemblance,
    Role, Scores, SearchReport, TestGroup, TestsReport, Timing, Verdict, Verification,
};
use mutaug::study::Findings;
use mutaug::{Check, Filled, Forecast, KillTest, Layout, Profile, Strategy, Trained, Validity};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

#[test]
fn results_keep_their_traits() {
    implements!([
        Report, DeviceReport, ModelReport, TestsReport, Scores, FamilyScores, SearchReport,
        MutantReport, ImageReport, ClassReport, LayerReport, OperatorReport, NotApplicable, Timing,
        Figures, Comparison, Family, Role, Verdict,
    ]: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema);
    implements!([Verification, TestGroup, FailedTest, Resemblance, Filled, Forecast, Findings]:
        Clone + Debug + PartialEq + Serialize);
    implements!([Check, Trained, Validity]: Clone + Debug + Serialize);
    implements!([mutaug::Report, Verification, Check, Forecast, Findings]: Display);
    implements!([Scores, FamilyScores, Forecast]: Default);
    implements!([Family, Role, Verdict, Filled]: Copy + Eq);
    implements!([Figures, Comparison]: Copy);
}

#[test]
fn the_report_keeps_its_fields() {
    has_fields!(Report {
        format_version: u32,
        identity: String,
        device: DeviceReport,
        model: ModelReport,
        tests: TestsReport,
        scores: Scores,
        search: Option<SearchReport>,
        mutants: Vec<MutantReport>,
        images: Vec<ImageReport>,
        classes: Vec<ClassReport>,
        layers: Vec<LayerReport>,
        operators: Vec<OperatorReport>,
        not_applicable: Vec<NotApplicable>,
        notes: Vec<String>,
        timings: Vec<Timing>,
        trained: usize,
    });
    has_fields!(DeviceReport {
        backend: String,
        name: String,
    });
    has_fields!(ModelReport {
        path: String,
        digest: String,
        accuracy: f64,
        tolerance: Option<f64>,
    });
    has_fields!(TestsReport {
        original: usize,
        generated: usize,
        path: String,
        sufficient: Option<usize>,
    });
    has_fields!(Scores {
        post_training: Option<FamilyScores>,
        pre_training: Option<FamilyScores>,
    });
    has_fields!(FamilyScores {
        before: Option<f64>,
        after: Option<f64>,
        held_out_before: Option<f64>,
        held_out_after: Option<f64>,
        random_after: Option<f64>,
        boundary_after: Option<f64>,
        healthy_pass_rate: Option<f64>,
        placebos: usize,
        placebos_killed: usize,
        placebos_killed_before: usize,
        class_wise_before: Option<f64>,
        class_wise_after: Option<f64>,
        error_rate: Option<f64>,
        trainings: Option<usize>,
    });
    has_fields!(SearchReport {
        strategy: Strategy,
        profile: Profile,
        least_margin: f32,
        seeds: usize,
        real_pass_rate: f64,
        distance_limit: f32,
        class_ratio_limit: f32,
        cut_short: bool,
        curve: Vec<f64>,
        pre_training_curve: Vec<f64>,
        rejected: usize,
    });
    has_fields!(MutantReport {
        id: String,
        family: Family,
        operator: String,
        role: Role,
        before: Verdict,
        after: Verdict,
        layer: Option<String>,
        strength: String,
        error_rate: Option<f64>,
        first_killer: Option<usize>,
        classes_before: Vec<usize>,
        classes_after: Vec<usize>,
        evidence_before: Option<Comparison>,
        evidence_after: Option<Comparison>,
    });
    has_fields!(ImageReport {
        file: String,
        label: f64,
        seed: usize,
        target: Option<String>,
        recipe: String,
        margin: f32,
        figures: Figures,
        healthy_pass_rate: Option<f64>,
        kills: Vec<usize>,
    });
    has_fields!(ClassReport {
        index: usize,
        name: String,
        tests: usize,
        generated: usize,
        accuracy: f64,
        nearest: usize,
        before: Option<f64>,
        after: Option<f64>,
    });
    has_fields!(LayerReport {
        id: String,
        name: String,
        units: usize,
    });
    has_fields!(OperatorReport {
        operator: String,
        before: Option<f64>,
        after: Option<f64>,
        mildest_by_training: Option<String>,
        mildest_before: Option<String>,
        mildest_after: Option<String>,
    });
    has_fields!(NotApplicable {
        operator: String,
        reason: String,
    });
    has_fields!(Timing {
        stage: String,
        seconds: f64,
    });
    has_fields!(Figures {
        distance: f32,
        class_ratio: Option<f32>,
        nearest: f32,
        brightness: f32,
        contrast: f32,
        range: f32,
        roughness: f32,
    });
    has_fields!(Comparison {
        p_value: f64,
        effect_size: f64,
        power: f64,
    });
    has_variants!(Family: PostTraining, PreTraining);
    has_variants!(Role: Targeted, HeldOut, Placebo);
    has_variants!(Verdict: Killed, Survived, Trivial, Equivalent);
}

#[test]
fn other_results_keep_their_fields() {
    has_fields!(Verification {
        passed: bool,
        model: String,
        healthy_models: usize,
        groups: Vec<TestGroup>,
        failures: Vec<FailedTest>,
        resembles: Vec<Resemblance>,
    });
    has_fields!(TestGroup {
        name: String,
        tests: usize,
        failed: usize,
        allowed: usize,
        healthy_mean: Option<f64>,
    });
    has_fields!(FailedTest {
        test: usize,
        label: f64,
        file: Option<String>,
    });
    has_fields!(Resemblance {
        operator: String,
        fault: String,
        mutant: String,
        overlap: f64,
    });
    has_fields!(Check {
        device: DeviceReport,
        model: ModelReport,
        tests: usize,
        format: String,
        input_size: [usize; 3],
        layout: Layout,
        preprocessing: String,
        output_kind: String,
        outputs: usize,
        class_names: Vec<String>,
        layers: Vec<LayerReport>,
    });
    has_fields!(Filled {
        instances: usize,
        trained: usize,
    });
    has_fields!(Forecast {
        trainings: usize,
        most_trainings: usize,
        seconds: Option<f64>,
    });
    has_fields!(Trained {
        diverged: bool,
        accuracy: Option<f64>,
    });
    has_fields!(Validity {
        in_distribution: bool,
        label_plausible: bool,
        figures: Figures,
    });
    has_fields!(Findings {
        format_version: u32,
        study: String,
        tables: BTreeMap<String, Vec<Map<String, Value>>>,
    });
}

#[test]
fn the_judged_score_is_the_held_out_one_if_there_is_one() {
    let mut scores = FamilyScores::default();
    scores.before = Some(0.1);
    scores.after = Some(0.9);
    assert_eq!(scores.judged(), [Some(0.1), Some(0.9)]);
    scores.held_out_before = Some(0.2);
    scores.held_out_after = Some(0.8);
    assert_eq!(scores.judged(), [Some(0.2), Some(0.8)]);
}

#[test]
fn only_killed_and_surviving_mutants_count() {
    assert!(Verdict::Killed.counts() && Verdict::Survived.counts());
    assert!(!Verdict::Trivial.counts() && !Verdict::Equivalent.counts());
}

#[test]
fn a_clearly_worse_mutant_is_killed() {
    let healthy = [0.97, 0.98, 0.99, 0.975, 0.985, 0.98];
    let worse = healthy.map(|accuracy| accuracy - 0.2);
    for test in [KillTest::Welch, KillTest::Glm, KillTest::Wilcoxon] {
        let comparison: Comparison = test.compare(&healthy, &worse);
        assert!(comparison.killed() && comparison.is_stable(), "{test:?}");
        assert!(!test.compare(&healthy, &healthy).killed(), "{test:?}");
    }
}
