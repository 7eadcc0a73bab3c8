//! The settings in groups, by their names as flags. A command takes the groups that affect it.

/// The names of settings.
pub type Keys = &'static [&'static str];

/// How any set is read. A float array may have been normalised, which reading undoes.
pub const READING: Keys = &[
    "labels",
    "images",
    "masks",
    "ignore-index",
    "split",
    "classes",
    "encoding",
    "labels-from-zero",
    "allow-unmatched-names",
    "task",
    "tolerance",
    "skip-bad",
    "ignore-exif",
    "scale",
    "mean",
    "std",
    "bgr",
];
/// How images are fitted to the model, and how its outputs are read.
pub const FITTING: Keys = &[
    "output",
    "output-kind",
    "threshold",
    "thresholds",
    "detector",
    "confidence",
    "nms-iou",
    "fit",
    "pad",
    "model-config",
    "resize",
    "crop",
    "crop-rounding",
    "filter",
    "layout",
];
/// Where the model runs.
pub const MACHINE: Keys = &["device", "gpu", "gpu-memory", "threads"];
/// Which mutants there are.
pub const MUTANTS: Keys = &[
    "operators",
    "family",
    "draws",
    "subtle",
    "all-layers",
    "max-mutants",
    "sizing",
    "goal",
    "margin",
    "seed",
];
/// Where retrained models come from, and how they are judged.
pub const INSTANCES: Keys = &[
    "train",
    "train-size",
    "train-from-start",
    "recipe",
    "retrain",
    "instances",
    "kill-test",
    "cache",
    "train-command",
    "train-time-limit",
    "mutants",
    "healthy",
];
/// How images may be changed.
pub const TRANSFORMS: Keys = &[
    "profile",
    "transforms",
    "strength",
    "bounds",
    "changes",
    "photo-scale",
];
/// What concerns only the search for new images.
pub const SEARCH: Keys = &[
    "strategy",
    "max-new",
    "seeds",
    "second-opinion",
    "second-opinion-config",
];
/// Real images besides the tests.
pub const POOL: Keys = &["pool", "pool-labels", "pool-is-training"];
/// How the accuracy that a fault costs is judged.
pub const HARM: Keys = &["accuracy", "allowed-drop"];
/// What `score` and `augment` have, and studies do not.
pub const RUN: Keys = &[
    "no-release",
    "scoring",
    "graded",
    "kscore2",
    "placebos",
    "time-limit",
    "min-score",
    "overwrite",
];

/// They decide no result, or only through the contents of the inputs.
pub(super) const INCIDENTAL: Keys = &[
    "encoding",
    "labels-from-zero",
    "train-from-start",
    "confirm-setup",
    "device",
    "gpu",
    "gpu-memory",
    "threads",
    "time-limit",
    "train-time-limit",
    "min-score",
    "overwrite",
];
