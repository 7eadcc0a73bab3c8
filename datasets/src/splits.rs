//! Chooses among the splits of a set, whether they are rows, arrays, files or folders.

use std::collections::BTreeSet;

use crate::error::{Fallible, bail, some_of};
use crate::{Purpose, ReadOptions, text};

/// Names of columns that say which split a row is in, as [`text::key`] gives them.
const COLUMN_NAMES: &[&str] = &["split", "splits", "splitname", "datasplit", "partition"];
/// Columns with these names may hold anything, so they count only if they name a known split.
const VAGUE_COLUMN_NAMES: &[&str] = &[
    "usage", "set", "subset", "dataset", "datasets", "phase", "mode", "fold", "stage", "group",
    "type",
];
/// Columns of truth values, with the splits that false and true stand for.
const FLAG_COLUMNS: &[(&str, [&str; 2])] = &[
    ("isvalid", ["train", "valid"]),
    ("isval", ["train", "valid"]),
    ("istest", ["train", "test"]),
    ("istrain", ["test", "train"]),
    ("istraining", ["test", "train"]),
    ("istrainingimg", ["test", "train"]),
];

/// What a split is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Training,
    Validation,
    Test,
}

impl Role {
    /// Of a name that says nothing else, such as "val" or "PublicTest".
    pub fn named(name: &str) -> Option<Self> {
        match text::key(name).as_str() {
            "train" | "training" | "trainval" | "trainset" | "trainingset" => Some(Self::Training),
            "val" | "valid" | "validation" | "dev" | "eval" | "valset" => Some(Self::Validation),
            "test" | "testing" | "publictest" | "privatetest" | "holdout" | "testset" => {
                Some(Self::Test)
            }
            _ => None,
        }
    }

    /// Of a name that has such a word in it, such as "seg_test".
    pub fn mentioned_in(name: &str) -> Option<Self> {
        let mut words = name.split(|c: char| !c.is_alphabetic());
        Self::named(name).or_else(|| words.find_map(Self::named))
    }
}

/// What the user has asked for.
enum Wish<'a> {
    Split(&'a str),
    /// Every row, whatever its split.
    All,
    /// The split that suits the purpose.
    Suitable,
}

impl<'a> Wish<'a> {
    fn of(options: &'a ReadOptions) -> Self {
        match options.split.as_deref() {
            Some(name) if name.eq_ignore_ascii_case(ReadOptions::ALL_SPLITS) => Self::All,
            Some(name) => Self::Split(name),
            None if matches!(options.purpose, Purpose::Any | Purpose::Pool) => Self::All,
            None => Self::Suitable,
        }
    }
}

/// The name of the split that the user has asked for, if any.
pub(crate) fn asked_for(options: &ReadOptions) -> Option<&str> {
    match Wish::of(options) {
        Wish::Split(name) => Some(name),
        Wish::All | Wish::Suitable => None,
    }
}

/// The one of several splits, which cannot be read together, that is to be used.
pub(crate) fn choose<'a>(
    names: &[&'a str],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<&'a str> {
    let with_role = |role: Option<Role>| {
        let mut fitting = names.to_vec();
        fitting.retain(|name| role.is_some() && Role::mentioned_in(name) == role);
        fitting
    };
    let fitting = match Wish::of(options) {
        Wish::Split(wanted) => match text::find_key(names, &[text::key(wanted)]) {
            Some(at) => vec![names[at]],
            None => with_role(Role::named(wanted)),
        },
        Wish::All => Vec::new(),
        Wish::Suitable if options.purpose == Purpose::Training => with_role(Some(Role::Training)),
        Wish::Suitable => match with_role(Some(Role::Test)) {
            none if none.is_empty() => with_role(Some(Role::Validation)),
            tests => tests,
        },
    };
    let listed = some_of(names);
    let [chosen] = fitting[..] else {
        if options.purpose == Purpose::Training {
            bail!("it is unclear which of its splits ({listed}) is for training; give that alone");
        }
        if options.purpose == Purpose::Pool {
            bail!("it has the splits {listed}; give one of them alone as the pool");
        }
        bail!("it has the splits {listed}; name one of them with --split");
    };
    let other = match options.purpose {
        Purpose::Training => "",
        _ => "; --split names another",
    };
    notes.push(format!(
        "Of the splits {listed}, only {chosen:?} is used{other}."
    ));
    Ok(chosen)
}

/// A column that says which split each row is in.
pub(crate) struct SplitColumn {
    pub position: usize,
    /// For each row.
    splits: Vec<String>,
}

impl SplitColumn {
    /// Looks among the columns with these `names`, except those that are `taken`. `cells` gives all
    /// values of a column.
    pub fn find(
        names: &[&str],
        taken: &[usize],
        mut cells: impl FnMut(usize) -> Fallible<Vec<String>>,
    ) -> Fallible<Option<Self>> {
        for (position, name) in names.iter().enumerate() {
            let key = text::key(name);
            let flag = FLAG_COLUMNS.iter().find(|(known, _)| *known == key);
            let is_clear = COLUMN_NAMES.contains(&key.as_str()) || flag.is_some();
            if taken.contains(&position) || !(is_clear || VAGUE_COLUMN_NAMES.contains(&&*key)) {
                continue;
            }
            let mut splits = cells(position)?;
            if let Some((_, [if_false, if_true])) = flag {
                for cell in &mut splits {
                    *cell = match text::truth(cell) {
                        Some(true) => if_true.to_string(),
                        Some(false) => if_false.to_string(),
                        None => continue,
                    };
                }
            }
            if is_clear || splits.iter().any(|split| Role::named(split).is_some()) {
                return Ok(Some(Self { position, splits }));
            }
        }
        Ok(None)
    }

    /// For each row, whether it is to be used.
    pub fn used_rows(&self, options: &ReadOptions, notes: &mut Vec<String>) -> Fallible<Vec<bool>> {
        let mut seen = BTreeSet::new();
        let mut names = Vec::from_iter(self.splits.iter().map(String::as_str));
        names.retain(|name| !name.is_empty() && seen.insert(text::key(name)));
        let is_held_out = |name: &&str| Role::mentioned_in(name) > Some(Role::Training);
        let takes_all = match Wish::of(options) {
            Wish::Split(_) => false,
            Wish::All => true,
            Wish::Suitable if options.purpose == Purpose::Training => names.len() < 2,
            Wish::Suitable => names.len() < 2 || names.iter().all(is_held_out),
        };
        if takes_all {
            if names.len() > 1 {
                let listed = some_of(&names);
                notes.push(format!(
                    "All its splits are used: {listed}; --split names one."
                ));
            }
            return Ok(vec![true; self.splits.len()]);
        }
        let chosen = choose(&names, options, notes).map_err(|problem| match options.purpose {
            Purpose::Training => problem,
            _ => problem.with_message(format!("{problem}, or give --split all")),
        })?;
        let chosen = text::key(chosen);
        let is_chosen = self.splits.iter().map(|split| text::key(split) == chosen);
        Ok(is_chosen.collect())
    }
}

/// Drops the `items` of the rows that are not `used`.
pub(crate) fn keep_used<T>(items: &mut Vec<T>, used: &[bool]) {
    let mut used = used.iter();
    items.retain(|_| used.next() != Some(&false));
}
