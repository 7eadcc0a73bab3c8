//! The names of the classes, and their order.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::error::{Fallible, bail, some_of};
use crate::{ReadOptions, limits, paths, text};

const REMEDY: &str = "list the class names in the model's order in a file and pass --classes FILE";

/// Class names in the order of the model's outputs.
pub(super) struct ClassList {
    pub names: Vec<String>,
    /// The class of each accepted spelling. A spelling that two classes share identifies neither.
    positions: HashMap<String, Option<usize>>,
}

impl ClassList {
    /// A class can be found by its whole name, else without case, else by its identifier.
    pub fn new(names: Vec<String>) -> Self {
        let ways_to_spell: [fn(&str) -> Option<String>; 3] = [
            |name| Some(name.to_owned()),
            |name| Some(folded(name)),
            identifier,
        ];
        let mut positions = HashMap::new();
        for spell in ways_to_spell {
            let mut found = HashMap::new();
            for (class, name) in names.iter().enumerate() {
                if let Some(spelling) = spell(name) {
                    found
                        .entry(spelling)
                        .and_modify(|shared| *shared = None)
                        .or_insert(Some(class));
                }
            }
            for (spelling, class) in found {
                positions.entry(spelling).or_insert(class);
            }
        }
        Self { names, positions }
    }

    pub fn position(&self, label: &str) -> Option<usize> {
        self.look_up(label).or_else(|| self.look_up(&folded(label)))
    }

    fn look_up(&self, spelling: &str) -> Option<usize> {
        *self.positions.get(spelling)?
    }
}

/// `name` in lower case, with single spaces between its words.
fn folded(name: &str) -> String {
    name.to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// A first word with a digit in it, such as `n01440764` in ImageNet's list.
fn identifier(name: &str) -> Option<String> {
    let (word, _) = name.split_once(char::is_whitespace)?;
    word.contains(|c: char| c.is_ascii_digit())
        .then(|| word.to_owned())
}

/// The names in sorted order. That is the model's order only if every class is there and all
/// libraries sort them alike.
pub(super) fn sorted_names<'a>(
    distinct: &BTreeSet<&'a str>,
    model_classes: Option<usize>,
    notes: &mut Vec<String>,
) -> Fallible<Vec<&'a str>> {
    let names: Vec<&str> = distinct.iter().copied().collect();
    let mut seen = HashMap::new();
    for name in &names {
        if let Some(earlier) = seen.insert(folded(name), name) {
            bail!(
                "the classes {earlier:?} and {name:?} differ only in case or spaces; spell them \
                 alike, or {REMEDY}"
            );
        }
    }
    if let Some(count) = model_classes
        && count != names.len()
    {
        let cause = if count > names.len() {
            "A missing"
        } else {
            "An extra"
        };
        bail!(
            "the set names {} classes ({}) and the model has {count}. {cause} class would shift \
             the indices of those after it; {REMEDY}",
            names.len(),
            some_of(&names)
        );
    }
    let ambiguous = names
        .windows(2)
        .find(|pair| natural_key(pair[0]) > natural_key(pair[1]));
    match ambiguous {
        Some([first, second]) if model_classes.is_some() => bail!(
            "the order of the classes is ambiguous: torchvision and Keras sort {first:?} before \
             {second:?}, and timm after it; {REMEDY}"
        ),
        Some([first, second]) => notes.push(format!(
            "Classes are numbered as torchvision sorts them, {first:?} before {second:?}, but \
             timm sorts them otherwise; --classes FILE sets the order."
        )),
        _ => notes.push(
            "Classes are numbered in the sorted order of their names; --classes FILE sets another."
                .into(),
        ),
    }
    Ok(names)
}

/// A part of a name. Numbers sort by value, and before other text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    /// Without leading zeros, so that the longer number is the larger.
    Number {
        length: usize,
        digits: Vec<u8>,
    },
    Text(Vec<u8>),
}

/// Orders names as timm does: without case, and with runs of digits by their value.
fn natural_key(name: &str) -> Vec<Part> {
    let lower = name.to_lowercase();
    let mut parts = Vec::new();
    for run in lower
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        if run[0].is_ascii_digit() {
            let zeros = run.iter().take_while(|&&digit| digit == b'0').count();
            parts.push(Part::Number {
                length: run.len() - zeros,
                digits: run[zeros..].to_vec(),
            });
        } else {
            parts.push(Part::Text(run.to_vec()));
        }
    }
    parts
}

/// Reads a file with one class name a line.
pub(super) fn read_class_names(path: &Path) -> Fallible<Vec<String>> {
    text::read(path)
        .and_then(|text| parse_class_names(&text))
        .map_err(|problem| problem.context(format!("the classes file {}", path.display())))
}

fn parse_class_names(text: &str) -> Fallible<Vec<String>> {
    let names: Vec<&str> = text
        .trim()
        .lines()
        .take(limits::CLASSES + 1)
        .map(str::trim)
        .collect();
    if let Some(index) = names.iter().position(|name| name.is_empty()) {
        bail!(
            "name {} is blank, which would shift later classes; remove it",
            index + 1
        );
    }
    if names.is_empty() {
        bail!("it is empty; write one class name a line");
    }
    if names.len() > limits::CLASSES {
        bail!("over the limit of {} classes", limits::CLASSES);
    }
    Ok(names.into_iter().map(str::to_owned).collect())
}

/// The names in a set's own classes file, if it exists and the user has not named the classes.
pub(crate) fn names_beside(
    path: &Path,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<Option<Vec<String>>> {
    if options.classes.is_some() || options.regression || !path.is_file() {
        return Ok(None);
    }
    notes.push(format!(
        "Class names and their order come from {}.",
        paths::file_name(path)
    ));
    read_class_names(path).map(Some)
}
