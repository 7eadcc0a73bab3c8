//! Labels as a column for each class, which is 1 where the image shows that class.

use crate::error::{Fallible, bail};
use crate::labels::{JOINER, are_tags};
use crate::table::Row;
use crate::{ReadOptions, text};

/// Roboflow adds this column for images without a class.
const UNLABELLED: &str = "unlabeled";
/// What pandas puts before each class, if the column had one of these names.
const PREFIXES: [&str; 4] = ["label_", "class_", "target_", "category_"];

pub(super) struct OneHot {
    columns: Vec<usize>,
    /// The class of each column.
    pub classes: Vec<String>,
    /// How the table writes false and true.
    spellings: [String; 2],
    /// Whether a row may mark any number of classes.
    pub has_tags: bool,
}

impl OneHot {
    /// Those of the `candidates` that hold only truth values, if they are tags or most `rows` have one
    /// that is true.
    pub fn find(
        names: &[&str],
        candidates: &[usize],
        rows: &[&Row],
        options: &ReadOptions,
    ) -> Option<Self> {
        let truths = |column: usize| rows.iter().map(move |row| text::truth(row.cell(column)));
        let mut columns = candidates.to_vec();
        columns.retain(|&column| {
            let is_used = truths(column).any(|truth| truth == Some(true));
            truths(column).all(|truth| truth.is_some())
                && names
                    .get(column)
                    .is_some_and(|name| is_used || text::key(name) != UNLABELLED)
        });
        let prefix = PREFIXES.into_iter().find(|prefix| {
            let mut names = columns.iter().map(|&column| names[column]);
            names.all(|name| name.starts_with(prefix))
        });
        let class_of = |&column: &usize| names[column][prefix.map_or(0, str::len)..].to_owned();
        let spelling = |truth: bool| {
            let mut cells = columns.iter().map(|&column| rows[0].cell(column));
            let found = cells.find(|cell| text::truth(cell) == Some(truth));
            found.map_or(u8::from(truth).to_string(), str::to_owned)
        };
        let marks = |row: &&Row| {
            let truths = columns.iter().map(|&column| text::truth(row.cell(column)));
            truths.filter(|&truth| truth == Some(true)).count()
        };
        let one_hot = Self {
            has_tags: are_tags(options, rows.iter().map(marks)),
            classes: columns.iter().map(class_of).collect(),
            spellings: [false, true].map(spelling),
            columns,
        };
        let labels = Vec::from_iter(rows.iter().filter_map(|row| one_hot.label(row).ok()));
        // With one class alone, they could be any columns that happen to hold 1 and 0.
        let has_classes = labels.iter().any(|label| *label != labels[0]);
        (has_classes && 2 * labels.len() > rows.len()).then_some(one_hot)
    }

    pub fn label(&self, row: &Row) -> Fallible<String> {
        let pairs = self.columns.iter().zip(&self.classes);
        let marked = pairs.filter(|&(&column, _)| text::truth(row.cell(column)) == Some(true));
        match Vec::from_iter(marked)[..] {
            [(_, class)] => Ok(class.clone()),
            ref marked if self.has_tags => {
                let classes = marked.iter().map(|(_, class)| class.as_str());
                Ok(Vec::from_iter(classes).join(JOINER))
            }
            ref marked => bail!(
                "line {}: it marks {} classes, and a test needs exactly one; mend or remove it, \
                 or give --task multilabel",
                row.line,
                marked.len()
            ),
        }
    }

    pub fn fill(&self, cells: &mut [String], label: &str) -> Fallible {
        let marked = Vec::from_iter(label.split(JOINER).filter(|class| !class.is_empty()));
        if let Some(class) = marked
            .iter()
            .find(|&class| !self.classes.iter().any(|own| own == class))
        {
            bail!("the list has no column for the class {class:?}");
        }
        for (&column, class) in self.columns.iter().zip(&self.classes) {
            cells[column] = self.spellings[usize::from(marked.contains(&class.as_str()))].clone();
        }
        Ok(())
    }
}
