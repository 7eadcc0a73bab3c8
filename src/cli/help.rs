//! Which flags each command's `--help` shows.
//!
//! Most commands accept every field of [`mutaug::Settings`], so that one config file or one list
//! of flags serves them all. A command shows only those that affect it.

use clap::{Arg, ArgAction, Command};

const COMMON_HEADING: &str = "Common flags";
const GENERAL_HEADING: &str = "General";

/// Flags by their long names.
type Names = &'static [&'static str];

/// How any set is read. A float array may have been normalised, which reading undoes.
const READING: Names = &[
    "labels",
    "images",
    "split",
    "classes",
    "encoding",
    "allow-unmatched-names",
    "tolerance",
    "skip-bad",
    "ignore-exif",
    "scale",
    "mean",
    "std",
];
/// How images are fitted to the model.
const FITTING: Names = &[
    "output",
    "output-kind",
    "threshold",
    "model-config",
    "resize",
    "crop",
    "crop-rounding",
    "filter",
    "layout",
];
/// What it takes to run the model on them.
const INFERENCE: Names = &["bgr", "device", "gpu", "gpu-memory", "threads"];
/// For the commands that stop on a doubtful set-up.
const CONFIRMING: Names = &["confirm-setup"];
/// Which mutants there are.
const MUTANTS: Names = &[
    "operators",
    "family",
    "draws",
    "subtle",
    "all-layers",
    "max-mutants",
    "margin",
    "seed",
];
/// Where retrained models come from.
const INSTANCES: Names = &[
    "train",
    "train-size",
    "recipe",
    "retrain",
    "instances",
    "cache",
    "train-command",
    "train-time-limit",
    "mutants",
    "healthy",
];
/// What a search may do, whatever its strategy.
const SEARCH: Names = &[
    "goal",
    "max-new",
    "seeds",
    "second-opinion",
    "second-opinion-config",
];
/// How images may be changed.
const TRANSFORMS: Names = &["profile", "transforms", "strength", "bounds", "changes"];
/// What `score` and `augment` have, and studies do not.
const RUN: Names = &[
    "no-release",
    "scoring",
    "sizing",
    "accuracy",
    "allowed-drop",
    "kscore2",
    "placebos",
    "time-limit",
    "min-score",
    "overwrite",
];

const OUT_IS_A_RUN: Rewording = Rewording::new("out", "The run folder to write");
const OUT_IS_A_STUDY: Rewording = Rewording::new("out", "The folder for the tables and plots");
const HEALTHY_IS_FIXED: Rewording = Rewording::new(
    "healthy",
    "Instances of the fixed program: a folder of ONNX files",
);

/// The help of one command. Flags that the command declares itself are always shown.
struct Page {
    /// The words after `mutaug`.
    command: Names,
    /// These come first, in this order.
    common: Names,
    /// These keep their own headings.
    others: &'static [Names],
    rewordings: &'static [Rewording],
}

/// What a flag means to one command, where its usual description would mislead.
struct Rewording {
    flag: &'static str,
    help: &'static str,
}

impl Rewording {
    const fn new(flag: &'static str, help: &'static str) -> Self {
        Self { flag, help }
    }
}

const PAGES: &[Page] = &[
    Page {
        command: &["demo"],
        common: &["out", "max-new", "time-limit"],
        others: &[
            &["operators", "draws", "subtle", "all-layers", "max-mutants"],
            &["placebos", "strategy", "goal", "margin"],
            TRANSFORMS,
            &["no-release", "accuracy", "allowed-drop", "graded"],
            &["scoring", "device", "gpu", "gpu-memory"],
            &["seed", "threads", "min-score", "overwrite"],
        ],
        rewordings: &[Rewording::new(
            "out",
            "The run folder to write (default: mutaug-demo)",
        )],
    },
    Page {
        command: &["check"],
        common: &["model", "tests", "save-outputs"],
        others: &[READING, FITTING, INFERENCE],
        rewordings: &[],
    },
    Page {
        command: &["score"],
        common: &["model", "tests", "out", "time-limit", "min-score"],
        others: &[
            READING,
            FITTING,
            INFERENCE,
            CONFIRMING,
            MUTANTS,
            INSTANCES,
            RUN,
            // They set the changes with which a mutant is probed for equivalence.
            TRANSFORMS,
            &["kill-test"],
        ],
        rewordings: &[OUT_IS_A_RUN],
    },
    Page {
        command: &["augment"],
        common: &["model", "tests", "out", "accuracy", "max-new", "time-limit"],
        others: &[
            READING,
            FITTING,
            INFERENCE,
            CONFIRMING,
            MUTANTS,
            INSTANCES,
            SEARCH,
            TRANSFORMS,
            RUN,
            &["kill-test", "strategy", "graded", "photo-scale"],
        ],
        rewordings: &[OUT_IS_A_RUN],
    },
    Page {
        command: &["preview"],
        common: &["model", "tests", "out", "transforms", "strength", "bounds"],
        others: &[
            READING,
            FITTING,
            TRANSFORMS,
            &["photo-scale", "seed", "overwrite"],
        ],
        rewordings: &[
            Rewording::new("out", "The PNG file to write (default: preview.png)"),
            Rewording::new("overwrite", "Replace the file at --out"),
        ],
    },
    Page {
        command: &["verify"],
        common: &[
            "model",
            "baseline",
            "tests",
            "predictions",
            "predict-command",
            "allowed-drop",
            "accuracy",
            "strict",
            "tested-classes-only",
            "retrained",
            "healthy",
            "html",
            "junit",
            "markdown",
        ],
        others: &[READING, FITTING, INFERENCE, CONFIRMING, &["time-limit"]],
        rewordings: &[
            Rewording::new("model", "The new model, as ONNX"),
            Rewording::new(
                "allowed-drop",
                "The accuracy that it may lose, like 0.005 or 0.5% (default: the run's, 0.5%)",
            ),
            Rewording::new(
                "accuracy",
                "The old model's accuracy on real data, like 0.95 or 95% (default: the run's)",
            ),
            Rewording::new(
                "tests",
                "The test set for --baseline, or the run's if it has been moved",
            ),
            Rewording::new(
                "time-limit",
                "For --predict-command, like 90s or 2h (default: 30m)",
            ),
        ],
    },
    Page {
        command: &["validate"],
        common: &["model", "tests", "images"],
        others: &[READING, FITTING, &["threads"]],
        rewordings: &[Rewording::new("images", "The images to check")],
    },
    Page {
        command: &["train"],
        common: &[
            "recipe",
            "retrain",
            "train",
            "out",
            "model",
            "tests",
            "train-size",
            "cache",
        ],
        others: &[READING, FITTING, INFERENCE, &["seed", "overwrite"]],
        rewordings: &[
            Rewording::new("out", "The ONNX file to write"),
            Rewording::new(
                "model",
                "A model whose architecture is to be trained, as ONNX",
            ),
            Rewording::new("tests", "A test set on which to measure the trained model"),
            Rewording::new(
                "cache",
                "Where trained instances are kept (default: nowhere)",
            ),
            Rewording::new("overwrite", "Replace the file at --out"),
        ],
    },
    Page {
        command: &["dataset", "info"],
        common: &["labels", "classes"],
        others: &[READING],
        rewordings: &[],
    },
    Page {
        command: &["dataset", "convert"],
        common: &["format", "labels", "classes"],
        others: &[READING],
        rewordings: &[],
    },
    Page {
        command: &["dataset", "weaken"],
        common: &["model", "tests", "keep", "out"],
        others: &[READING, FITTING, INFERENCE, CONFIRMING],
        rewordings: &[Rewording::new("out", "Where to write the smaller set")],
    },
    Page {
        command: &["study", "realism"],
        common: &["tests", "healthy", "faults", "mutants", "out"],
        others: &[READING, FITTING, INFERENCE, CONFIRMING, MUTANTS, &["model"]],
        rewordings: &[OUT_IS_A_STUDY, HEALTHY_IS_FIXED],
    },
    Page {
        command: &["study", "leave-one-out"],
        common: &["config", "model", "tests", "out"],
        others: &[
            READING,
            FITTING,
            INFERENCE,
            CONFIRMING,
            MUTANTS,
            INSTANCES,
            SEARCH,
            TRANSFORMS,
            &["kill-test", "strategy"],
        ],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        command: &["study", "placebos"],
        common: &["config", "model", "tests", "placebos", "out"],
        others: &[
            READING,
            FITTING,
            INFERENCE,
            CONFIRMING,
            INSTANCES,
            TRANSFORMS,
            &["family", "margin", "seed", "seeds", "kill-test", "strategy"],
        ],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        command: &["study", "strategies"],
        common: &[
            "config",
            "model",
            "tests",
            "out",
            "strategies",
            "search-times",
            "repeats",
        ],
        others: &[
            READING,
            FITTING,
            INFERENCE,
            CONFIRMING,
            MUTANTS,
            INSTANCES,
            SEARCH,
            TRANSFORMS,
            &["kill-test"],
        ],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        command: &["study", "balance"],
        common: &["model", "tests", "out", "sample-size", "repeats"],
        others: &[
            READING,
            FITTING,
            INFERENCE,
            CONFIRMING,
            MUTANTS,
            INSTANCES,
            &["profile", "time-limit"],
        ],
        rewordings: &[OUT_IS_A_STUDY],
    },
    Page {
        // Everything else comes from the run.
        command: &["study", "detection"],
        common: &["healthy", "faults", "out", "reference", "kill-test"],
        others: &[&["device", "threads"]],
        rewordings: &[OUT_IS_A_STUDY, HEALTHY_IS_FIXED],
    },
];

/// The same `program`, with each command's help cut down and put in order.
pub fn tailor(mut program: Command) -> Command {
    let global_flags: Vec<Arg> = program.get_arguments().cloned().collect();
    for page in PAGES {
        let mut command = &mut program;
        for name in page.command {
            command = command
                .find_subcommand_mut(name)
                .expect("every page is of a command");
        }
        *command = page.apply(std::mem::take(command), &global_flags);
    }
    program
}

impl Page {
    fn apply(&self, command: Command, global_flags: &[Arg]) -> Command {
        // clap lists flags without a heading before all others. So the flags that it would add
        // later are added now, when they can still be given one.
        let help_flag = Arg::new("help")
            .short('h')
            .long("help")
            .action(ArgAction::Help)
            .help("Print help (-h is shorter)");
        let mut command = command
            .disable_help_flag(true)
            .args(global_flags)
            .arg(help_flag);

        // Headings appear in the order of their first flags, and `mut_arg` moves a flag to the end.
        let mut flags: Vec<Arg> = command.get_arguments().cloned().collect();
        flags.retain(|flag| !flag.is_positional());
        flags.sort_by_key(|flag| self.place_of(flag));
        for (position, flag) in flags.iter().enumerate() {
            command = command.mut_arg(flag.get_id(), |flag| {
                self.present(flag).display_order(position)
            });
        }
        command
    }

    fn place_of(&self, flag: &Arg) -> Place {
        let name = flag.get_long().unwrap_or_default();
        if let Some(position) = self.common.iter().position(|&common| common == name) {
            Place::Common { position }
        } else if flag.get_help_heading().is_none() {
            // Every flag of `Settings` has a heading, so this one is the command's own.
            Place::General
        } else if self.others.iter().any(|names| names.contains(&name)) {
            Place::OwnHeading
        } else {
            Place::Hidden
        }
    }

    fn present(&self, mut flag: Arg) -> Arg {
        for rewording in self.rewordings {
            if flag.get_long() == Some(rewording.flag) {
                flag = flag.help(rewording.help);
            }
        }
        match self.place_of(&flag) {
            Place::Common { .. } => flag.help_heading(COMMON_HEADING),
            Place::OwnHeading => flag,
            Place::General => flag.help_heading(GENERAL_HEADING),
            Place::Hidden => flag.hide(true),
        }
    }
}

/// Where a flag stands in the help, from top to bottom.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Common { position: usize },
    OwnHeading,
    General,
    Hidden,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    fn find<'a>(program: &'a Command, words: &[&str]) -> &'a Command {
        words.iter().fold(program, |command, word| {
            command.find_subcommand(word).unwrap()
        })
    }

    fn has_flag(command: &Command, name: &str) -> bool {
        let mut flags = command.get_arguments();
        flags.any(|flag| flag.get_long() == Some(name))
    }

    #[test]
    fn pages_name_only_flags_that_exist() {
        let program = tailor(Cli::command());
        for page in PAGES {
            let command = find(&program, page.command);
            let mut names = [page.common, &page.others.concat()].concat();
            names.extend(page.rewordings.iter().map(|rewording| rewording.flag));
            for name in names {
                assert!(has_flag(command, name), "{:?} --{name}", page.command);
            }
        }
        program.debug_assert();
    }

    #[test]
    fn every_command_that_takes_settings_has_a_page() {
        let program = Cli::command();
        let mut commands = Vec::new();
        for outer in program.get_subcommands() {
            commands.push(vec![outer.get_name()]);
            for inner in outer.get_subcommands() {
                commands.push(vec![outer.get_name(), inner.get_name()]);
            }
        }
        for words in commands {
            let takes_settings = has_flag(find(&program, &words), "model");
            let has_page = PAGES.iter().any(|page| page.command == words);
            assert_eq!(has_page, takes_settings, "{words:?}");
        }
    }

    /// This makes whoever adds a setting decide which commands show it.
    #[test]
    fn augment_shows_every_setting() {
        let program = tailor(Cli::command());
        for flag in find(&program, &["augment"]).get_arguments() {
            assert!(!flag.is_hide_set(), "{}", flag.get_id());
        }
    }
}
