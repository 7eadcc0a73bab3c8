//! From labels as a file spells them to the model's class indices.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::Path;

use crate::error::{Parsed, some_of};
use crate::{ReadOptions, limits, text};

/// The right answer for an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    /// The index of the model's output that should be highest.
    Class(usize),
    /// The value that a regression model should give.
    Target(f32),
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(class) => class.fmt(out),
            Self::Target(target) => target.fmt(out),
        }
    }
}

impl Label {
    /// The class, unless this is a regression target.
    pub fn class(self) -> Option<usize> {
        if let Self::Class(class) = self {
            Some(class)
        } else {
            None
        }
    }

    /// The class's index, or the target.
    pub fn number(self) -> f32 {
        self.value() as f32
    }

    pub(crate) fn value(self) -> f64 {
        match self {
            Self::Class(class) => class as f64,
            Self::Target(target) => target.into(),
        }
    }
}

/// Names of columns that hold labels, best first, as [`text::key`] gives them.
pub(crate) const COLUMN_NAMES: &[&str] = &[
    "label",
    "labels",
    "finelabel",
    "labelid",
    "classid",
    "classidx",
    "classindex",
    "target",
    "targets",
    "class",
    "y",
    "category",
    "categoryid",
    "classname",
    "labelname",
    "groundtruth",
    "digit",
];

/// How tables say that a value is missing.
const MISSING: &[&str] = &["", "na", "n/a", "#n/a", "nan", "null", "-", "?", "\\n"];

/// The labels of a set, and what it takes to write more of them in the same way.
#[derive(Debug, Default)]
pub(crate) struct Labels {
    /// Empty for a set without labels.
    pub values: Vec<Label>,
    pub class_names: Vec<String>,
    spellings: BTreeMap<usize, String>,
    /// The file holds names, not indices.
    pub by_name: bool,
    decimal_comma: bool,
}

/// What is known about the labels besides their values.
pub(crate) struct Context<'a> {
    pub options: &'a ReadOptions,
    /// Class names that came with the set.
    pub own_names: Option<Vec<String>>,
    /// Says where label `i` stands.
    pub place: &'a dyn Fn(usize) -> String,
}

impl Context<'_> {
    fn names(&self) -> Parsed<Option<Vec<String>>> {
        match &self.options.classes {
            Some(path) => read_class_names(path).map(Some),
            None => Ok(self.own_names.clone()),
        }
    }

    fn model_classes(&self) -> Option<usize> {
        // One output is a yes or a no.
        self.options.model_classes.map(|count| count.max(2))
    }
}

impl Labels {
    /// No labels, if the caller accepts that.
    pub fn absent(options: &ReadOptions, problem: String) -> Parsed<Self> {
        if options.labels_optional {
            Ok(Self::default())
        } else {
            Err(problem)
        }
    }

    pub fn from_values(values: Vec<Label>) -> Self {
        Self {
            values,
            ..Self::default()
        }
    }

    /// Reads labels that are stored as numbers: indices, unless the classes file lists the numbers themselves.
    pub fn from_numbers(
        numbers: &[f64],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Parsed<Self> {
        let names = if context.options.regression || context.options.classes.is_none() {
            None
        } else {
            context.names()?
        };
        if names.is_none_or(|names| !all_numbers(&names)) {
            return Self::from_indices(numbers, context);
        }
        let texts: Vec<String> = numbers.iter().map(f64::to_string).collect();
        Self::from_texts(
            &texts.iter().map(String::as_str).collect::<Vec<_>>(),
            &[],
            context,
            notes,
        )
    }

    fn from_indices(numbers: &[f64], context: &Context) -> Parsed<Self> {
        let regression = context.options.regression;
        let class_names = if regression {
            Vec::new()
        } else {
            context.names()?.unwrap_or_default()
        };
        let label = |number: f64| match context.model_classes() {
            _ if !(number as f32).is_finite() => {
                Err("is not a finite number; correct it".to_owned())
            }
            _ if regression => Ok(Label::Target(number as f32)),
            _ if number.fract() != 0.0 => {
                Err("is not a class index; for regression, pass --tolerance".into())
            }
            _ if number < 0.0 => Err(
                "is negative, but classes count from 0; for regression, pass --tolerance".into(),
            ),
            Some(count) if number >= count as f64 => Err(format!(
                "is out of range: the model has {count} classes, 0 to {}. If the labels count from 1, renumber them, \
                 or list them in the model's order in a file and pass --classes FILE",
                count - 1
            )),
            _ if number >= limits::CLASSES as f64 => {
                Err(format!("is over the limit of {} classes", limits::CLASSES))
            }
            _ if !class_names.is_empty() && number >= class_names.len() as f64 => Err(format!(
                "is out of range: only {} classes are named; add the others",
                class_names.len()
            )),
            _ => Ok(Label::Class(number as usize)),
        };
        let values = numbers.iter().enumerate().map(|(index, &number)| {
            label(number)
                .map_err(|cause| format!("{}: the label {number} {cause}", (context.place)(index)))
        });
        Ok(Self {
            values: values.collect::<Parsed<_>>()?,
            class_names,
            ..Self::default()
        })
    }

    /// Reads labels that may be names or numbers. `unused` are classes without images, such as empty folders.
    pub fn from_texts(
        texts: &[&str],
        unused: &[&str],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Parsed<Self> {
        let distinct: BTreeSet<&str> = texts.iter().chain(unused).copied().collect();
        let names = if context.options.regression {
            None
        } else {
            context.names()?
        };
        let positions = names.as_deref().map(positions_by_name).unwrap_or_default();
        let position = |text: &str| {
            positions
                .get(text)
                .or_else(|| positions.get(&folded(text)))
                .copied()
        };
        let refuse = |index: usize, cause: &str| {
            format!(
                "{}: the label {:?} {cause}",
                (context.place)(index),
                texts[index]
            )
        };
        let is_missing = |text: &&str| {
            position(text).is_none() && MISSING.iter().any(|m| m.eq_ignore_ascii_case(text))
        };
        if let Some(index) = texts.iter().position(is_missing) {
            return Err(refuse(
                index,
                "marks a missing value; fill it in or remove the row",
            ));
        }

        let numbers: Option<Vec<f64>> = texts.iter().map(|text| text::number(text)).collect();
        if let Some(index) = numbers.as_ref().and_then(|_| doubtful_comma(texts)) {
            return Err(refuse(
                index,
                "may have a decimal comma or a thousands one; write it with a point or neither",
            ));
        }
        if let Some(index) = texts
            .iter()
            .position(|text| text.contains(char::is_control))
        {
            return Err(refuse(
                index,
                "has a line break or another control character in it; remove that",
            ));
        }
        let listed = texts.iter().all(|text| position(text).is_some());
        let first_word = || {
            texts
                .iter()
                .position(|text| text::number(text).is_none())
                .unwrap_or_default()
        };
        let mut labels = match (&names, numbers) {
            (Some(names), _) if listed => {
                let indices: Vec<f64> = texts
                    .iter()
                    .filter_map(|text| position(text))
                    .map(|at| at as f64)
                    .collect();
                Self {
                    by_name: true,
                    class_names: names.clone(),
                    ..Self::from_indices(&indices, context)?
                }
            }
            // Numbers beside a list of numbers are names too, and one of them is not listed.
            (_, Some(numbers)) if !names.as_deref().is_some_and(all_numbers) => {
                Self::from_indices(&numbers, context)?
            }
            (Some(names), _) => {
                let index = texts
                    .iter()
                    .position(|text| position(text).is_none())
                    .unwrap_or_default();
                let cause = format!(
                    "is not among the named classes ({}); correct it or add it",
                    some_of(names)
                );
                return Err(refuse(index, &cause));
            }
            (None, _) if context.options.regression => {
                return Err(refuse(
                    first_word(),
                    "is not a number, which regression (--tolerance) needs",
                ));
            }
            (None, _) => {
                let numeric = texts
                    .iter()
                    .filter(|text| text::number(text).is_some())
                    .count();
                if 2 * numeric >= texts.len() {
                    let cause = "is not a number, unlike most others; correct it or, if these are all names, list \
                                 them in the model's order in a file and pass --classes FILE";
                    return Err(refuse(first_word(), cause));
                }
                Self::from_sorted_names(texts, &distinct, context, notes)?
            }
        };
        labels.decimal_comma = distinct.iter().any(|text| text.contains(','));
        for (label, text) in labels.values.iter().zip(texts) {
            if let Label::Class(class) = *label {
                labels
                    .spellings
                    .entry(class)
                    .or_insert_with(|| (*text).to_owned());
            }
        }
        Ok(labels)
    }

    /// Numbers the classes in sorted order, which is right only if every class is there and sorts one way.
    fn from_sorted_names(
        texts: &[&str],
        sorted: &BTreeSet<&str>,
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Parsed<Self> {
        const REMEDY: &str =
            "list the class names in the model's order in a file and pass --classes FILE";
        let mut seen = HashMap::new();
        if let Some((a, b)) = sorted
            .iter()
            .find_map(|name| Some((seen.insert(folded(name), name)?, name)))
        {
            return Err(format!(
                "the classes {a:?} and {b:?} differ only in case or spaces; spell them alike, or {REMEDY}"
            ));
        }
        if let Some(count) = context
            .model_classes()
            .filter(|&count| count != sorted.len())
        {
            let cause = if count > sorted.len() {
                "A missing"
            } else {
                "An extra"
            };
            return Err(format!(
                "the set names {} classes ({}) and the model has {count}. {cause} class would shift the indices of \
                 those after it; {REMEDY}",
                sorted.len(),
                some_of(sorted)
            ));
        }
        let names: Vec<&str> = sorted.iter().copied().collect();
        notes.push(match names.windows(2).find(|pair| natural_key(pair[0]) > natural_key(pair[1])) {
            None => "Classes are numbered in the sorted order of their names; --classes FILE sets another.".into(),
            Some(pair) if context.options.model_classes.is_some() => {
                return Err(format!(
                    "the order of the classes is ambiguous: torchvision and Keras sort {:?} before {:?}, and timm \
                     after it; {REMEDY}",
                    pair[0], pair[1]
                ));
            }
            Some(pair) => format!(
                "Classes are numbered as torchvision sorts them, {:?} before {:?}, but timm sorts them otherwise; \
                 --classes FILE sets the order.",
                pair[0], pair[1]
            ),
        });
        let values = texts
            .iter()
            .map(|text| Label::Class(names.partition_point(|name| name < text)))
            .collect();
        let class_names = names.into_iter().map(str::to_owned).collect();
        Ok(Self {
            values,
            class_names,
            by_name: true,
            ..Self::default()
        })
    }

    /// `label` as the number that the set's own files would hold.
    pub fn number(&self, label: Label) -> Parsed<f64> {
        if !self.by_name {
            return Ok(label.value());
        }
        text::number(&self.spell(label)?)
            .ok_or_else(|| format!("class {label} has no number in this set"))
    }

    /// `label` as the set's own files would spell it.
    pub fn spell(&self, label: Label) -> Parsed<String> {
        match label {
            Label::Target(target) if self.decimal_comma => Ok(target.to_string().replace('.', ",")),
            Label::Target(target) => Ok(target.to_string()),
            Label::Class(class) => match self.spellings.get(&class) {
                Some(spelling) => Ok(spelling.clone()),
                None if !self.by_name => Ok(class.to_string()),
                None => self
                    .class_names
                    .get(class)
                    .cloned()
                    .ok_or_else(|| format!("class {class} has no name")),
            },
        }
    }
}

fn folded(name: &str) -> String {
    name.to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// A number whose comma may group thousands, unless the other numbers show that commas are decimal.
fn doubtful_comma(texts: &[&str]) -> Option<usize> {
    let could_group = |text: &str| {
        let (whole, rest) = text.trim_start_matches(['-', '+']).split_once(',')?;
        Some((1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3)
    };
    let decimal = texts.iter().any(|text| could_group(text) == Some(false))
        && !texts.iter().any(|text| text.contains('.'));
    texts
        .iter()
        .position(|text| !decimal && could_group(text) == Some(true))
}

fn all_numbers(names: &[String]) -> bool {
    names.iter().all(|name| text::number(name).is_some())
}

/// Finds a class by its whole name, else without case, else by a first word such as `n01440764` in ImageNet's list.
fn positions_by_name(names: &[String]) -> HashMap<String, usize> {
    let identifier = |name: &str| {
        let (word, _) = name.split_once(char::is_whitespace)?;
        word.contains(|c: char| c.is_ascii_digit())
            .then(|| word.to_owned())
    };
    let spellings: [fn(&str) -> Option<String>; 3] = [
        |name| Some(name.to_owned()),
        |name| Some(folded(name)),
        identifier,
    ];
    let mut positions: HashMap<String, Option<usize>> = HashMap::new();
    for spell in spellings {
        let mut round = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            // A spelling that two classes share identifies neither.
            if let Some(spelling) = spell(name) {
                round
                    .entry(spelling)
                    .and_modify(|found| *found = None)
                    .or_insert(Some(index));
            }
        }
        for (spelling, index) in round {
            positions.entry(spelling).or_insert(index);
        }
    }
    positions
        .into_iter()
        .filter_map(|(spelling, index)| Some((spelling, index?)))
        .collect()
}

/// Orders names without case and with runs of digits by value, as timm does.
fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let lower = name.to_lowercase();
    let runs = lower
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| match run[0].is_ascii_digit() {
        true => {
            let digits: Vec<u8> = run
                .iter()
                .copied()
                .skip_while(|&digit| digit == b'0')
                .collect();
            (digits.len(), digits)
        }
        false => (usize::MAX, run.to_vec()),
    })
    .collect()
}

pub(crate) fn read_class_names(path: &Path) -> Parsed<Vec<String>> {
    let refuse = |cause: &str| format!("the classes file {}: {cause}", path.display());
    let text = text::read(path).map_err(|cause| refuse(&cause))?;
    let names: Vec<&str> = text
        .trim()
        .lines()
        .take(limits::CLASSES + 1)
        .map(str::trim)
        .collect();
    match names.iter().position(|name| name.is_empty()) {
        Some(index) => Err(refuse(&format!(
            "name {} is blank, which would shift later classes; remove it",
            index + 1
        ))),
        None if names.is_empty() => Err(refuse("it is empty; write one class name a line")),
        None if names.len() > limits::CLASSES => Err(refuse(&format!(
            "over the limit of {} classes",
            limits::CLASSES
        ))),
        None => Ok(names.into_iter().map(str::to_owned).collect()),
    }
}

/// The names in the first of `candidates` that exists, unless the user has named the classes.
pub(crate) fn names_beside(
    candidates: &[std::path::PathBuf],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Parsed<Option<Vec<String>>> {
    let wanted = options.classes.is_none() && !options.regression;
    let Some(path) = candidates.iter().find(|path| wanted && path.is_file()) else {
        return Ok(None);
    };
    notes.push(format!(
        "Class names and their order come from {}.",
        text::file_name(path)
    ));
    read_class_names(path).map(Some)
}
