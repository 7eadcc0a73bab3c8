//! Several labels for one image, written in one cell.

use std::collections::BTreeSet;

use super::matching::ClassList;
use super::{Context, Labels};
use crate::error::{Fallible, bail};
use crate::{Label, LabelKind, ReadOptions};

/// Stands between the classes where the format itself has told them apart.
pub(crate) const JOINER: &str = "\u{1f}";
/// The first that a list uses is its own, since names may hold the later ones.
const SEPARATORS: [&str; 7] = [JOINER, "; ", ";", "|", ", ", ",", " "];
/// With fewer rows that have several labels, those are more likely slips.
const MIN_SHARE_WITH_SEVERAL: f64 = 0.05;

/// Whether a set whose rows have these `counts` of labels is to be read as tags.
pub(crate) fn are_tags(
    options: &ReadOptions,
    counts: impl ExactSizeIterator<Item = usize>,
) -> bool {
    let rows = counts.len();
    let several = counts.filter(|&count| count > 1).count();
    match options.kind {
        Some(kind) => kind == LabelKind::Tags,
        None => several > 1 && several as f64 >= MIN_SHARE_WITH_SEVERAL * rows as f64,
    }
}

/// How a cell holds its classes.
#[derive(Debug)]
pub(super) struct TagStyle {
    separator: &'static str,
    /// As pandas writes a list, like `['cat', 'dog']`.
    has_brackets: bool,
    quote: String,
}

impl TagStyle {
    pub const JOINED: Self = Self {
        separator: JOINER,
        has_brackets: false,
        quote: String::new(),
    };

    fn of(cells: &[&str]) -> Self {
        let is_used = |separator: &&str| cells.iter().any(|cell| cell.contains(separator));
        let is_list = |cell: &&str| cell.starts_with('[') && cell.ends_with(']');
        let has_brackets = cells.iter().all(is_list);
        let starts = cells.iter().filter_map(|cell| cell.get(1..2));
        let mut quotes = starts.filter(|start| has_brackets && ["'", "\""].contains(start));
        Self {
            separator: SEPARATORS.into_iter().find(is_used).unwrap_or(";"),
            has_brackets,
            quote: quotes.next().unwrap_or_default().into(),
        }
    }

    fn split<'a>(&self, cell: &'a str) -> Vec<&'a str> {
        let padding = |c: char| c.is_whitespace() || (self.has_brackets && "[]'\"".contains(c));
        let parts = cell.split(|c| self.separator.starts_with(c));
        let names = parts.map(|part| part.trim_matches(padding));
        names.filter(|name| !name.is_empty()).collect()
    }

    pub fn join(&self, names: &[String]) -> String {
        let quoted = names.iter().map(|name| format!("{0}{name}{0}", self.quote));
        let cell = Vec::from_iter(quoted).join(self.separator);
        match self.has_brackets {
            true => format!("[{cell}]"),
            false => cell,
        }
    }
}

impl Labels {
    /// Reads the cells of a list, which may hold one label each or several.
    pub fn from_cells(
        cells: &[&str],
        unused: &[&str],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let as_tags = |notes: &mut Vec<String>| {
            Self::from_styled(cells, unused, TagStyle::of(cells), context, notes)
        };
        if context.options.kind == Some(LabelKind::Tags) {
            return as_tags(notes);
        }
        let single = Self::from_texts(cells, unused, context, notes);
        // A class is also known by what stands before a comma, so `cat, dog` would pass for a cat.
        let has_commas = cells.iter().any(|cell| cell.contains(','));
        if single.is_ok() && !(has_commas && context.class_list()?.is_some()) {
            return single;
        }
        let mut own_notes = Vec::new();
        match as_tags(&mut own_notes) {
            Ok(tags)
                if are_tags(
                    context.options,
                    tags.values.iter().map(|own| own.classes().len()),
                ) =>
            {
                notes.extend(own_notes);
                Ok(tags)
            }
            _ => single,
        }
    }

    /// Reads cells whose classes have the [`JOINER`] between them.
    pub fn from_joined(
        cells: &[&str],
        unused: &[&str],
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        Self::from_styled(cells, unused, TagStyle::JOINED, context, notes)
    }

    fn from_styled<'a>(
        cells: &[&'a str],
        unused: &[&'a str],
        style: TagStyle,
        context: &Context,
        notes: &mut Vec<String>,
    ) -> Fallible<Self> {
        let list = context.class_list()?;
        let is_class = |list: &ClassList, cell: &str| match cell.contains(',') {
            true => list.names.iter().any(|name| name == cell),
            false => list.position(cell).is_some(),
        };
        let split = |&cell: &&'a str| match &list {
            Some(list) if is_class(list, cell) => vec![cell],
            _ => style.split(cell),
        };
        let (mut rows, mut names) = (Vec::new(), Vec::new());
        for (row, own) in cells.iter().map(split).enumerate() {
            if BTreeSet::from_iter(&own).len() < own.len() {
                bail!(
                    "{}: it names a class twice; name each once, or give each class a column of \
                     0 and 1",
                    (context.place)(row)
                );
            }
            rows.extend(own.iter().map(|_| row));
            names.extend(own);
        }
        let of_names = Context {
            own_names: context.own_names.clone(),
            place: &|name| (context.place)(rows[name]),
            ..*context
        };
        let unused = Vec::from_iter(unused.iter().flat_map(split));
        let mut labels = Self::from_texts(&names, &unused, &of_names, notes)?;
        labels.gather(&rows, cells.len());
        labels.tag_style = Some(style);
        Ok(labels)
    }

    /// Turns single classes into the tags of `count` images. `rows` has the image of each.
    pub fn gather(&mut self, rows: &[usize], count: usize) {
        let mut classes = vec![Vec::new(); count];
        for (&row, label) in rows.iter().zip(&self.values) {
            classes[row].extend(label.class());
        }
        self.values = classes.into_iter().map(Label::tags).collect();
    }
}
