//! The settings that each command takes as flags. A config file may hold any, so that one serves
//! all commands.

use mutaug::keys::{
    FITTING, HARM, INSTANCES, Keys, MACHINE, MUTANTS, POOL, READING, RUN, SEARCH, TRANSFORMS,
};

/// For the commands that stop on a doubtful set-up.
const CONFIRMING: Keys = &["confirm-setup"];
/// What it takes to run a model on a set.
const MODEL: &[Keys] = &[READING, FITTING, MACHINE];
const CHECKED_MODEL: &[Keys] = &[READING, FITTING, MACHINE, CONFIRMING];

const OUT_IS_A_RUN: (&str, &str) = ("out", "The run folder to write");
const OUT_IS_A_STUDY: (&str, &str) = ("out", "The folder for the tables and plots");
const OUT_IS_REPLACED: (&str, &str) = ("overwrite", "Replace the file at --out");
const HEALTHY_IS_FIXED: (&str, &str) = (
    "healthy",
    "Instances of the fixed program: a folder of ONNX files",
);

/// The flags of one command, besides those of its own type.
pub struct Page {
    /// The words after `mutaug`.
    pub command: &'static str,
    /// These come first in its help, in this order.
    pub common: &'static str,
    /// These keep their own headings.
    pub others: [&'static [Keys]; 2],
    /// What a flag means to this command, where its usual description would mislead.
    pub rewordings: &'static [(&'static str, &'static str)],
}

pub const PAGES: &[Page] = &[
    Page {
        command: "demo",
        common: "out max-new time-limit",
        others: [&[MACHINE], &[MUTANTS, TRANSFORMS, HARM, RUN, &["strategy"]]],
        rewordings: &[("out", "The run folder to write (default: mutaug-demo)")],
    },
    Page {
        command: "check",
        common: "model tests save-outputs draw",
        others: [MODEL, &[]],
        rewordings: &[],
    },
    Page {
        command: "score",
        common: "model tests out time-limit min-score",
        // The transformations probe a mutant for equivalence.
        others: [CHECKED_MODEL, &[MUTANTS, INSTANCES, TRANSFORMS, HARM, RUN]],
        rewordings: &[OUT_IS_A_RUN],
    },
    Page {
        command: "augment",
        common: "model tests out pool from accuracy max-new time-limit",
        others: [
            CHECKED_MODEL,
            &[MUTANTS, INSTANCES, TRANSFORMS, SEARCH, POOL, HARM, RUN],
        ],
        rewordings: &[OUT_IS_A_RUN],
    },
    Page {
        command: "preview",
        common: "model tests out transforms strength bounds",
        others: [MODEL, &[TRANSFORMS, &["seed", "overwrite"]]],
        rewordings: &[
            ("out", "The PNG file to write (default: preview.png)"),
            OUT_IS_REPLACED,
        ],
    },
    Page {
        command: "verify",
        common: "model baseline tests pool pool-labels label-page predictions predict-command allowed-drop accuracy strict \
                 tested-classes-only retrained healthy html junit markdown",
        others: [CHECKED_MODEL, &[POOL, &["seed", "sizing", "time-limit"]]],
        rewordings: &[
            ("model", "The new model, as ONNX"),
            (
                "allowed-drop",
                "The accuracy that it may lose, like 0.005 or 0.5% (default: the run's)",
            ),
            (
                "accuracy",
                "The old model's accuracy on real data, like 0.95 or 95% (default: the run's)",
            ),
            (
                "tests",
                "The test set for --baseline, or the run's if it has been moved",
            ),
            (
                "time-limit",
                "For --predict-command, like 90s or 2h (default: 30m)",
            ),
        ],
    },
    Page {
        command: "judge",
        common: "images",
        others: [&[MACHINE], &[]],
        rewordings: &[(
            "images",
            "The images to judge. A column or array `seed` names their seeds",
        )],
    },
    Page {
        command: "matrix",
        common: "out images",
        others: [&[MACHINE], &[&["overwrite"]]],
        rewordings: &[
            ("out", "The .npz file to write (default: kills.npz)"),
            ("images", "Other images, in the place of the run's new ones"),
            OUT_IS_REPLACED,
        ],
    },
    Page {
        command: "validate",
        common: "model tests images",
        others: [MODEL, &[]],
        rewordings: &[("images", "The images to check")],
    },
    Page {
        command: "train",
        common: "recipe retrain train out model tests train-size cache",
        others: [MODEL, &[&["train-from-start", "seed", "overwrite"]]],
        rewordings: &[
            ("out", "The ONNX file to write"),
            (
                "model",
                "A model whose architecture is to be trained, as ONNX",
            ),
            ("tests", "A test set on which to measure the trained model"),
            (
                "cache",
                "Where trained instances are kept (default: nowhere)",
            ),
            OUT_IS_REPLACED,
        ],
    },
    Page {
        command: "dataset info",
        common: "labels classes",
        others: [&[READING], &[]],
        rewordings: &[],
    },
    Page {
        command: "dataset convert",
        common: "format labels classes",
        others: [&[READING], &[]],
        rewordings: &[],
    },
    Page {
        command: "dataset weaken",
        common: "model tests keep out",
        others: [CHECKED_MODEL, &[]],
        rewordings: &[("out", "Where to write the smaller set")],
    },
    Page {
        command: "dataset sample-inputs",
        common: "",
        others: [&[READING, FITTING], &[]],
        rewordings: &[],
    },
    Page {
        command: "study realism",
        common: "tests healthy faults mutants out",
        others: [CHECKED_MODEL, &[MUTANTS, &["model"]]],
        rewordings: &[OUT_IS_A_STUDY, HEALTHY_IS_FIXED],
    },
    Page {
        command: "study leave-one-out",
        common: "config model tests out",
        others: [CHECKED_MODEL, &[MUTANTS, INSTANCES, TRANSFORMS, SEARCH]],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        command: "study placebos",
        common: "config model tests placebos out",
        others: [CHECKED_MODEL, &[MUTANTS, INSTANCES, TRANSFORMS, SEARCH]],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        command: "study strategies",
        common: "config model tests out strategies search-times repeats max-new seeds second-opinion second-opinion-config",
        others: [CHECKED_MODEL, &[MUTANTS, INSTANCES, TRANSFORMS]],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        command: "study balance",
        common: "model tests out sample-size repeats",
        others: [
            CHECKED_MODEL,
            &[MUTANTS, INSTANCES, &["profile", "time-limit"]],
        ],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        // Everything else comes from the run.
        command: "study detection",
        common: "healthy faults out reference kill-test",
        others: [&[&["device", "threads"]], &[]],
        rewordings: &[OUT_IS_A_STUDY, HEALTHY_IS_FIXED],
    },
];
