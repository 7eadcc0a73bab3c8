//! Where the names of the classes and their order come from.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::file;
use super::matching::{ClassList, folded};
use crate::error::{Fallible, Problem, bail, some_of};
use crate::{ReadOptions, paths, text};

const REMEDY: &str = "list the class names in the model's order in a file and pass --classes FILE";

const IMAGENET_CLASSES: usize = 1000;

/// How to get a classes file, if the `name` is a WordNet id and the model is for ImageNet.
pub(crate) fn imagenet_remedy(name: &str, model_classes: Option<usize>) -> Option<String> {
    let digits = name.strip_prefix('n')?;
    let is_wordnet_id = digits.len() == 8 && digits.bytes().all(|byte| byte.is_ascii_digit());
    let start = match model_classes?.checked_sub(IMAGENET_CLASSES)? {
        0 => "",
        1 => "print('background'); ",
        _ => return None,
    };
    is_wordnet_id.then(|| {
        format!(
            "for an ImageNet model, pass --classes imagenet.txt, which this writes after `pip \
             install timm`:\n\
             python -c \"import timm; i = timm.data.ImageNetInfo(); {start}[print(n, \
             i.label_name_to_description(n)) for n in i.label_names()]\" > imagenet.txt"
        )
    })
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
        let remedy = names
            .first()
            .and_then(|name| imagenet_remedy(name, model_classes));
        let remedy = remedy.as_deref().unwrap_or(REMEDY);
        bail!(
            "the set names {} classes ({}) and the model has {count}. {cause} class would shift \
             the indices of those after it; {remedy}",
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

/// The outer error is about the bytes, and the inner one about what they say.
fn read_classes_file(path: &Path, options: &ReadOptions) -> Fallible<Fallible<Vec<String>>> {
    let blame = |problem: Problem| problem.context(format!("the classes file {}", path.display()));
    let text = text::read(path, options.encoding).map_err(blame)?;
    Ok(file::parse(&text, &paths::extension(path)).map_err(blame))
}

/// The classes as the user or else the model names them. Regression targets have none.
pub(crate) fn given_classes(options: &ReadOptions) -> Fallible<Option<ClassList>> {
    let names = &options.model_class_names;
    Ok(match &options.classes {
        _ if options.is_regression() => None,
        Some(path) => Some(ClassList::new(
            read_classes_file(path, options)??,
            paths::file_name(path),
        )),
        None if names.is_empty() => None,
        None => Some(ClassList::new(names.clone(), "the model's metadata".into())),
    })
}

/// The names in a set's own classes file, if it exists.
pub(crate) fn names_beside(
    path: &Path,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Fallible<Option<Vec<String>>> {
    if options.is_regression() || !path.is_file() {
        return Ok(None);
    }
    if options.names_classes() {
        // It is then needed only for labels that are indices, and may be anything else.
        return Ok(read_classes_file(path, options)?.ok());
    }
    notes.push(format!(
        "Class names and their order come from {}.",
        paths::file_name(path)
    ));
    read_classes_file(path, options)?.map(Some)
}
