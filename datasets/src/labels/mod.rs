//! From labels as a file spells them to the model's class indices.

mod names;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use names::names_beside;
use names::{ClassList, read_class_names, sorted_names};

use crate::error::{Fallible, Problem, bail, some_of};
use crate::{Label, ReadOptions, limits, text};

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
    /// How the file first spells each class.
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
    /// Says where a label stands in the file, such as "line 7".
    pub place: &'a dyn Fn(usize) -> String,
}

impl Context<'_> {
    /// The user's class names, or else the set's own. Regression targets have none.
    fn class_names(&self) -> Fallible<Option<Vec<String>>> {
        if self.options.regression {
            return Ok(None);
        }
        match &self.options.classes {
            Some(path) => read_class_names(path).map(Some),
            None => Ok(self.own_names.clone()),
        }
    }

    fn model_classes(&self) -> Option<usize> {
        // A model with one output tells two classes apart.
        self.options.model_classes.map(|count| count.max(2))
    }

    fn bad_label(&self, texts: &[&str], index: usize, cause: &str) -> Problem {
        let place = (self.place)(index);
        format!("{place}: the label {:?} {cause}", texts[index]).into()
    }
}

impl Labels {
    /// No labels, if the caller accepts that.
    pub fn absent(options: &ReadOptions, problem: impl Into<Problem>) -> Fallible<Self> {
        if options.labels_optional {
            Ok(Self::default())
        } else {
            Err(problem.into())
        }
    }

    pub fn from_values(values: Vec<Label>) -> Self {
        Self {
            values,
            ..Self::default()
        }
    }

    /// Reads labels that are stored as numbers. They are indices, unless the classes file lists the
    /// numbers themselves.
    pub fn from_numbers(
        numbers: &[f64],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let are_names = context.options.classes.is_some()
            && context
                .class_names()?
                .is_some_and(|names| all_numbers(&names));
        if !are_names {
            return Self::from_indices(numbers, context);
        }
        let texts: Vec<String> = numbers.iter().map(f64::to_string).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        Self::from_texts(&texts, &[], context, notes)
    }

    fn from_indices(numbers: &[f64], context: &Context) -> Fallible<Self> {
        let class_names = context.class_names()?.unwrap_or_default();
        let mut values = Vec::with_capacity(numbers.len());
        for (index, &number) in numbers.iter().enumerate() {
            match label_from_number(number, class_names.len(), context) {
                Ok(label) => values.push(label),
                Err(cause) => bail!("{}: the label {number} {cause}", (context.place)(index)),
            }
        }
        Ok(Self {
            values,
            class_names,
            ..Self::default()
        })
    }

    /// Reads labels that may be names or numbers. `unused` are classes without images, such as
    /// empty folders.
    pub fn from_texts(
        texts: &[&str],
        unused: &[&str],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let distinct: BTreeSet<&str> = texts.iter().chain(unused).copied().collect();
        let list = context.class_names()?.map(ClassList::new);
        let numbers: Option<Vec<f64>> = texts.iter().map(|text| text::number(text)).collect();
        check_texts(texts, numbers.is_some(), list.as_ref(), context)?;

        let mut labels = match (list, numbers) {
            (Some(list), numbers) => Self::from_listed(texts, numbers, &list, context)?,
            (None, Some(numbers)) => Self::from_indices(&numbers, context)?,
            (None, None) => Self::from_unlisted_names(texts, &distinct, context, notes)?,
        };
        labels.decimal_comma = distinct.iter().any(|text| text.contains(','));
        for (label, &text) in labels.values.iter().zip(texts) {
            if let Label::Class(class) = *label {
                labels
                    .spellings
                    .entry(class)
                    .or_insert_with(|| text.to_owned());
            }
        }
        Ok(labels)
    }

    /// Looks the labels up in a list of classes. `numbers` are their values, if all are numbers.
    fn from_listed(
        texts: &[&str],
        numbers: Option<Vec<f64>>,
        list: &ClassList,
        context: &Context,
    ) -> Fallible<Self> {
        let indices: Vec<f64> = texts
            .iter()
            .map_while(|text| list.position(text))
            .map(|class| class as f64)
            .collect();
        if indices.len() == texts.len() {
            return Ok(Self {
                by_name: true,
                class_names: list.names.clone(),
                ..Self::from_indices(&indices, context)?
            });
        }
        // Numbers beside a list of numbers are names too, and one of them is not listed.
        if let Some(numbers) = numbers
            && !all_numbers(&list.names)
        {
            return Self::from_indices(&numbers, context);
        }
        let first_unlisted = indices.len();
        let cause = format!(
            "is not among the named classes ({}); correct it or add it",
            some_of(&list.names)
        );
        Err(context.bad_label(texts, first_unlisted, &cause))
    }

    /// Numbers the classes in the sorted order of their names.
    fn from_unlisted_names(
        texts: &[&str],
        distinct: &BTreeSet<&str>,
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let first_word = texts
            .iter()
            .position(|text| !text::is_number(text))
            .unwrap_or_default();
        if context.options.regression {
            let cause = "is not a number, which regression (--tolerance) needs";
            return Err(context.bad_label(texts, first_word, cause));
        }
        let numeric = texts.iter().filter(|text| text::is_number(text)).count();
        if 2 * numeric >= texts.len() {
            let cause = "is not a number, unlike most others; correct it or, if these are all \
                         names, list them in the model's order in a file and pass --classes FILE";
            return Err(context.bad_label(texts, first_word, cause));
        }
        let names = sorted_names(distinct, context.model_classes(), notes)?;
        let values = texts
            .iter()
            .map(|text| Label::Class(names.partition_point(|name| name < text)))
            .collect();
        Ok(Self {
            values,
            class_names: names.into_iter().map(str::to_owned).collect(),
            by_name: true,
            ..Self::default()
        })
    }

    /// `label` as the number that the set's own files would hold.
    pub fn number(&self, label: Label) -> Fallible<f64> {
        if !self.by_name {
            return Ok(label.value());
        }
        match text::number(&self.spell(label)?) {
            Some(number) => Ok(number),
            None => bail!("class {label} has no number in this set"),
        }
    }

    /// `label` as the set's own files would spell it.
    pub fn spell(&self, label: Label) -> Fallible<String> {
        match label {
            Label::Target(target) if self.decimal_comma => Ok(target.to_string().replace('.', ",")),
            Label::Target(target) => Ok(target.to_string()),
            Label::Class(class) => self.spell_class(class),
        }
    }

    fn spell_class(&self, class: usize) -> Fallible<String> {
        if let Some(spelling) = self.spellings.get(&class) {
            return Ok(spelling.clone());
        }
        if !self.by_name {
            return Ok(class.to_string());
        }
        match self.class_names.get(class) {
            Some(name) => Ok(name.clone()),
            None => bail!("class {class} has no name"),
        }
    }
}

/// `named` is the number of class names. An error is worded to follow "the label 3".
fn label_from_number(number: f64, named: usize, context: &Context) -> Fallible<Label> {
    if !(number as f32).is_finite() {
        bail!("is not a finite number; correct it");
    }
    if context.options.regression {
        return Ok(Label::Target(number as f32));
    }
    if number.fract() != 0.0 {
        bail!("is not a class index; for regression, pass --tolerance");
    }
    if number < 0.0 {
        bail!("is negative, but classes count from 0; for regression, pass --tolerance");
    }
    if let Some(count) = context.model_classes()
        && number >= count as f64
    {
        bail!(
            "is out of range: the model has {count} classes, 0 to {}. If the labels count from 1, \
             renumber them, or list them in the model's order in a file and pass --classes FILE",
            count - 1
        );
    }
    if number >= limits::CLASSES as f64 {
        bail!("is over the limit of {} classes", limits::CLASSES);
    }
    if named > 0 && number >= named as f64 {
        bail!("is out of range: only {named} classes are named; add the others");
    }
    Ok(Label::Class(number as usize))
}

/// Refuses labels that are missing, that can be read in two ways, or that cannot be printed.
fn check_texts(
    texts: &[&str],
    are_numbers: bool,
    list: Option<&ClassList>,
    context: &Context,
) -> Fallible {
    if let Some(index) = texts.iter().position(|text| is_missing(text, list)) {
        let cause = "marks a missing value; fill it in or remove the row";
        return Err(context.bad_label(texts, index, cause));
    }
    if are_numbers && let Some(index) = doubtful_comma(texts) {
        let cause = "may have a decimal comma or a thousands one; write it with a point or neither";
        return Err(context.bad_label(texts, index, cause));
    }
    if let Some(index) = texts
        .iter()
        .position(|text| text.contains(char::is_control))
    {
        let cause = "has a line break or another control character in it; remove that";
        return Err(context.bad_label(texts, index, cause));
    }
    Ok(())
}

/// A word such as "null" marks a missing value unless it is listed as a class.
fn is_missing(text: &str, list: Option<&ClassList>) -> bool {
    MISSING.iter().any(|mark| mark.eq_ignore_ascii_case(text))
        && list.is_none_or(|list| list.position(text).is_none())
}

/// The first number whose comma may group thousands, unless the other numbers show that commas are
/// decimal.
fn doubtful_comma(texts: &[&str]) -> Option<usize> {
    let has_decimal_comma = texts
        .iter()
        .any(|text| text.contains(',') && !may_group_thousands(text));
    let has_decimal_point = texts.iter().any(|text| text.contains('.'));
    if has_decimal_comma && !has_decimal_point {
        return None;
    }
    texts.iter().position(|text| may_group_thousands(text))
}

fn may_group_thousands(number: &str) -> bool {
    let Some((before, after)) = number.trim_start_matches(['-', '+']).split_once(',') else {
        return false;
    };
    (1..=3).contains(&before.len()) && !before.starts_with('0') && after.len() == 3
}

fn all_numbers(names: &[String]) -> bool {
    names.iter().all(|name| text::is_number(name))
}
