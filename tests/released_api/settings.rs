//! What a job can be told.

use std::fmt::{Debug, Display};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Args, FromArgMatches, Parser, ValueEnum};
use mutaug::study::{Samples, Trials};
use mutaug::{
    Device, Extent, Families, Goal, KillTest, Layout, Profile, SeedSource, Settings, Shard,
    Strategy,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

#[test]
fn settings_keep_their_fields_and_traits() {
    implements!([Settings, Samples, Trials]:
        Clone + Debug + Default + PartialEq + Args + FromArgMatches);
    implements!([Settings]: Serialize + DeserializeOwned + JsonSchema);
    has_fields!(Settings {
        model: Option<PathBuf>,
        tests: Option<PathBuf>,
        out: Option<PathBuf>,
        labels: Option<PathBuf>,
        classes: Option<PathBuf>,
        output: Option<String>,
        tolerance: Option<f64>,
        skip_bad: bool,
        ignore_exif: bool,
        scale: Option<f64>,
        mean: Vec<f64>,
        std: Vec<f64>,
        bgr: bool,
        resize: Option<Extent>,
        crop: Option<Extent>,
        filter: Option<String>,
        layout: Option<Layout>,
        operators: Vec<String>,
        family: Option<Families>,
        draws: Option<usize>,
        subtle: bool,
        all_layers: bool,
        kscore2: Option<usize>,
        max_mutants: Option<usize>,
        placebos: Option<usize>,
        strategy: Option<Strategy>,
        profile: Option<Profile>,
        goal: Option<Goal>,
        margin: Option<f64>,
        max_new: Option<usize>,
        seeds: Option<SeedSource>,
        train: Option<PathBuf>,
        train_size: Option<usize>,
        recipe: Option<PathBuf>,
        instances: Option<usize>,
        kill_test: Option<KillTest>,
        cache: Option<PathBuf>,
        train_command: Option<String>,
        train_time_limit: Option<Duration>,
        mutants: Option<PathBuf>,
        healthy: Option<PathBuf>,
        device: Option<Device>,
        seed: Option<u32>,
        threads: Option<usize>,
        time_limit: Option<Duration>,
        min_score: Option<f64>,
        overwrite: bool,
    });
    has_fields!(Samples {
        sample_size: usize,
        repeats: usize,
    });
    has_fields!(Trials {
        strategies: Vec<Strategy>,
        search_times: Vec<Duration>,
        repeats: usize,
    });
}

#[test]
fn choices_keep_their_variants_and_defaults() {
    implements!([Device, Families, Goal, KillTest, Layout, Profile, SeedSource, Strategy]:
        Copy + Debug + Eq + Serialize + DeserializeOwned + JsonSchema + ValueEnum);
    has_variants!(Device: Auto, Cpu, Wgpu, Flex);
    has_variants!(Families: Post, Pre, Both);
    has_variants!(Goal: Mutants, Classes);
    has_variants!(KillTest: Welch, Glm, Wilcoxon);
    has_variants!(Layout: Nchw, Nhwc);
    has_variants!(Profile: Auto, Glyphs, Photos, MirroredPhotos, Appearance);
    has_variants!(SeedSource: Tests, Train);
    has_variants!(Strategy: Hybrid, Gradient, Random, Boundary, Metis);

    assert_eq!(Device::default(), Device::Auto);
    assert_eq!(Goal::default(), Goal::Mutants);
    assert_eq!(KillTest::default(), KillTest::Welch);
    assert_eq!(Profile::default(), Profile::Auto);
    assert_eq!(SeedSource::default(), SeedSource::Tests);
    assert_eq!(Strategy::default(), Strategy::Hybrid);
}

#[test]
fn sizes_and_shards_are_parsed() {
    implements!([Extent, Shard]: Copy + Debug + Eq + FromStr<Err = String>);
    implements!([Extent]: Display + Serialize + DeserializeOwned + JsonSchema);
    assert_eq!("224".parse(), Ok(Extent::Side(224)));
    assert_eq!("8x9".parse(), Ok(Extent::Exact([8, 9])));
    assert_eq!(Extent::Exact([8, 9]).to_string(), "8x9");
    assert!("2/8".parse::<Shard>().is_ok());
    assert!("9/8".parse::<Shard>().is_err());
}

#[test]
fn settings_can_be_part_of_another_programs_flags() {
    #[derive(Parser)]
    struct Program {
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        trials: Trials,
    }
    let line = "program --model m --tests t --out o --time-limit 90s --repeats 2";
    let program = Program::parse_from(line.split(' '));

    let mut expected = Settings::new("m", String::from("t"), PathBuf::from("o"));
    expected.time_limit = Some(Duration::from_secs(90));
    assert_eq!(program.settings, expected);
    assert_eq!(program.trials.repeats, 2);
}

#[test]
fn a_config_file_fills_in_what_the_settings_leave_open() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    std::fs::write(&path, "model = 'm.onnx'\nseed = 1\nmax-new = 5").unwrap();
    let mut own = Settings::default();
    own.seed = Some(2);

    let merged = own.or(&Settings::read(&path).unwrap()).unwrap();
    assert_eq!(merged.model, Some(folder.path().join("m.onnx")));
    assert_eq!(merged.seed, Some(2));
    assert_eq!(merged.max_new, Some(5));
}
