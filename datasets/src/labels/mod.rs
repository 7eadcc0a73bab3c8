//! From labels as a file spells them to the model's class indices.

mod checks;
mod file;
mod matching;
mod names;
mod tags;

use std::collections::{BTreeMap, BTreeSet};

use checks::check_texts;
pub use file::{parse_class_names, read_class_names};
use matching::ClassList;
pub(crate) use matching::without_identifier;
use names::sorted_names;
pub(crate) use names::{given_classes, imagenet_remedy, names_beside};
use tags::TagStyle;
pub(crate) use tags::{JOINER, are_tags};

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
    /// The number that stands for the first class, if the file holds numbers.
    first_number: f64,
    decimal_comma: bool,
    tag_style: Option<TagStyle>,
    /// Present if the file's indices count through names that are in another order than the
    /// model's.
    pub own_order: Option<OwnOrder>,
}

#[derive(Debug)]
pub(crate) struct OwnOrder {
    pub names: Vec<String>,
    /// The model's class for each name, if it has one.
    classes: Vec<Option<usize>>,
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
    /// The classes as the user or the model names them, or else as the set does.
    fn class_list(&self) -> Fallible<Option<ClassList>> {
        let own = self
            .own_names
            .clone()
            .filter(|_| !self.options.is_regression());
        let own = own.map(|names| ClassList::new(names, "the set's class names".into()));
        Ok(given_classes(self.options)?.or(own))
    }

    /// The same without the model's own names, if the user lets those go unmatched.
    fn without_model_names(&self) -> Option<ReadOptions> {
        let options = self.options;
        let has_fallback = options.allow_unmatched_names && !options.model_class_names.is_empty();
        has_fallback.then(|| ReadOptions {
            model_class_names: Vec::new(),
            ..options.clone()
        })
    }

    fn unmatched(&self, label: &str, list: &ClassList) -> String {
        let remedy =
            match self.options.classes.is_some() || self.options.model_class_names.is_empty() {
                true => "correct it or add it",
                false => {
                    "correct or remove it, or list the classes in the model's order in a file and \
                      pass --classes FILE"
                }
            };
        let remedy = imagenet_remedy(label, self.model_classes()).unwrap_or(remedy.into());
        format!(
            "is not among the named classes ({}) of {}; {remedy}",
            some_of(&list.names),
            list.source
        )
    }

    fn counts_from_one(&self, list: &ClassList) -> bool {
        list.counts_from_one() && !self.options.labels_from_zero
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

    /// Reads labels that are stored as numbers. They are indices, unless the given classes are the
    /// numbers themselves or count from 1.
    pub fn from_numbers(
        numbers: &[f64],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let names_numbers = |list: ClassList| {
            list.are_numbers() || (context.counts_from_one(&list) && context.own_names.is_none())
        };
        if !given_classes(context.options)?.is_some_and(names_numbers) {
            return Self::from_own_indices(numbers, context, notes);
        }
        let texts: Vec<String> = numbers.iter().map(f64::to_string).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        Self::from_texts(&texts, &[], context, notes)
    }

    /// Indices count through the set's own names, if it has any. Those are matched with the given
    /// ones.
    pub fn from_own_indices(
        numbers: &[f64],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let (Some(names), Some(list)) = (&context.own_names, given_classes(context.options)?)
        else {
            return Self::from_indices(numbers, context);
        };
        // Names that only repeat the indices say nothing about words.
        if !list.are_numbers()
            && (0..)
                .zip(names)
                .all(|(at, name)| name.parse() == Ok::<usize, _>(at))
        {
            return Self::from_indices(numbers, context);
        }
        let listed = names.iter().enumerate();
        let classes = Vec::from_iter(listed.map(|(at, name)| list.position_of_listed(at, name)));
        let mut indices = Vec::new();
        for (row, &number) in numbers.iter().enumerate() {
            let place = (context.place)(row);
            let own = (number >= 0.0 && number.fract() == 0.0).then_some(number as usize);
            match own.and_then(|own| names.get(own).zip(classes.get(own))) {
                Some((_, &Some(class))) => indices.push(class as f64),
                _ if context.options.allow_unmatched_names => {
                    notes.push(format!(
                        "The set's class names are not all in {}, so its indices are used as \
                         they are.",
                        list.source
                    ));
                    return Self::from_indices(numbers, context);
                }
                Some((name, None)) => bail!(
                    "{place}: unless the set's indices are the model's (--allow-unmatched-names), \
                     its classes go by name, and {name:?} {}",
                    context.unmatched(name, &list)
                ),
                None => bail!(
                    "{place}: the label {number} is out of range: the set names {} classes; \
                     correct it",
                    names.len()
                ),
            }
        }
        let is_reordered = (0..).zip(&classes).any(|(own, &class)| class != Some(own));
        if indices != numbers {
            notes.push(format!(
                "The set's classes were matched by name with {}.",
                list.source
            ));
        }
        Ok(Self {
            own_order: is_reordered.then(|| OwnOrder {
                names: names.clone(),
                classes,
            }),
            ..Self::from_indices(&indices, context)?
        })
    }

    fn from_indices(numbers: &[f64], context: &Context) -> Fallible<Self> {
        let class_names = context
            .class_list()?
            .map(|list| list.names)
            .unwrap_or_default();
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
        let list = context.class_list()?;
        let numbers: Option<Vec<f64>> = texts.iter().map(|text| text::number(text)).collect();
        check_texts(texts, numbers.is_some(), list.as_ref(), context)?;

        let mut labels = match (list, numbers) {
            (Some(list), numbers) => {
                let listed = Self::from_listed(texts, numbers, &list, context, notes);
                if let (Err(_), Some(options)) = (&listed, &context.without_model_names()) {
                    let own_names = context.own_names.clone();
                    let context = Context {
                        options,
                        own_names,
                        ..*context
                    };
                    return Self::from_texts(texts, unused, &context, notes);
                }
                listed?
            }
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
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let is_from_one = |number: &f64| number.fract() == 0.0 && *number >= 1.0;
        if let Some(numbers) = &numbers
            && context.counts_from_one(list)
            && numbers.iter().all(is_from_one)
        {
            return Self::from_one(numbers, list, context, notes);
        }
        let indices: Vec<f64> = texts
            .iter()
            .map_while(|text| list.position(text))
            .map(|class| class as f64)
            .collect();
        if indices.len() == texts.len() {
            return Ok(Self {
                by_name: true,
                ..Self::from_indices(&indices, context)?
            });
        }
        // Numbers beside a list of numbers are names too, and one of them is not listed.
        if let Some(numbers) = numbers
            && !list.are_numbers()
        {
            return Self::from_own_indices(&numbers, context, notes);
        }
        let first_unlisted = indices.len();
        let cause = context.unmatched(texts[first_unlisted], list);
        Err(context.bad_label(texts, first_unlisted, &cause))
    }

    /// Reads `numbers` that count from 1, as the `list` does.
    fn from_one(
        numbers: &[f64],
        list: &ClassList,
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        if let Some(row) = numbers
            .iter()
            .position(|&number| number > list.names.len() as f64)
        {
            let (place, label) = ((context.place)(row), numbers[row].to_string());
            bail!(
                "{place}: the label {label} {}",
                context.unmatched(&label, list)
            );
        }
        notes.push(format!("Labels count from 1, as {} does.", list.source));
        let indices = Vec::from_iter(numbers.iter().map(|number| number - 1.0));
        Ok(Self {
            first_number: 1.0,
            ..Self::from_indices(&indices, context)?
        })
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
        if context.options.is_regression() {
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
    pub fn number(&self, label: &Label) -> Fallible<f64> {
        if let Some(own) = &self.own_order {
            return match own.classes.iter().position(|&class| class == label.class()) {
                Some(index) => Ok(index as f64),
                None => bail!("the set has no name for class {label}"),
            };
        }
        if !self.by_name {
            return Ok(label.value() + self.first_number);
        }
        match text::number(&self.spell(label)?) {
            Some(number) => Ok(number),
            None => bail!("class {label} has no number in this set"),
        }
    }

    /// `label` as the set's own files would spell it.
    pub fn spell(&self, label: &Label) -> Fallible<String> {
        match label {
            Label::Target(target) if self.decimal_comma => Ok(target.to_string().replace('.', ",")),
            Label::Target(_) | Label::Boxes(_) | Label::Mask(_) => Ok(label.to_string()),
            Label::Class(class) => self.spell_class(*class),
            Label::Tags(tags) => {
                let names = tags.iter().map(|&class| self.spell_class(class));
                let joined = TagStyle::JOINED;
                let style = self.tag_style.as_ref().unwrap_or(&joined);
                Ok(style.join(&names.collect::<Fallible<Vec<_>>>()?))
            }
        }
    }

    fn spell_class(&self, class: usize) -> Fallible<String> {
        if let Some(spelling) = self.spellings.get(&class) {
            return Ok(spelling.clone());
        }
        if !self.by_name {
            return Ok(self.number(&Label::Class(class))?.to_string());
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
    if context.options.is_regression() {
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
