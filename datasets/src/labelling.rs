//! Labels that a person has given to some images of a set, in a table of their own.

use std::collections::HashMap;
use std::path::Path;

use crate::error::{Fallible, InFile, Result, bail};
use crate::labels::{COLUMN_NAMES, Context, Labels};
use crate::table::Table;
use crate::{Label, LabelKind, ReadOptions, text};

/// Names of the column that names the images, as [`text::key`] gives them.
const IMAGE_COLUMNS: [&str; 7] = ["file", "filename", "path", "image", "name", "index", "row"];

/// A table with the columns `file` and `label`.
pub struct Labelling {
    /// For each of the names that it was read for.
    pub labels: Vec<Option<Label>>,
    /// What it calls the images that have none of those names.
    pub others: Vec<String>,
}

impl Labelling {
    /// Reads the labels of the images with these `names`. A file may go by the end of its path.
    pub fn read(path: &Path, names: &[String], options: &ReadOptions) -> Result<Self> {
        read(path, names, options).in_file(path)
    }
}

struct Line {
    number: usize,
    image: String,
    label: String,
}

fn read(path: &Path, names: &[String], options: &ReadOptions) -> Fallible<Labelling> {
    let lines = lines(
        &Table::of_text(text::read(path, options.encoding)?)?,
        options,
    )?;
    let context = Context {
        options,
        own_names: None,
        place: &|at| format!("line {}", lines[at].number),
    };
    let cells = Vec::from_iter(lines.iter().map(|line| line.label.as_str()));
    let given = Labels::from_cells(&cells, &[], &context, &mut Vec::new())?.values;

    let mut by_file: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, name) in names.iter().enumerate() {
        by_file.entry(file_of(name)).or_default().push(at);
    }
    let (mut labels, mut others) = (vec![None; names.len()], Vec::new());
    for (Line { number, image, .. }, label) in lines.iter().zip(given) {
        let mut meant = by_file.get(file_of(image)).cloned().unwrap_or_default();
        let (own, given) = (|at: usize| Path::new(&names[at]), Path::new(image));
        meant.retain(|&at| given.ends_with(own(at)) || own(at).ends_with(given));
        if let Some(&same) = meant.iter().find(|&&at| own(at) == given) {
            meant = vec![same];
        }
        match meant[..] {
            [] => others.push(image.clone()),
            [at] if labels[at].as_ref().is_none_or(|own| *own == label) => labels[at] = Some(label),
            [_] => bail!("line {number}: {image:?} has another label above; keep one of them"),
            _ => bail!("line {number}: several images are called {image:?}; give its folder too"),
        }
    }
    Ok(Labelling { labels, others })
}

/// Those that give a label. An empty cell is one only where an image may show no class.
fn lines(table: &Table, options: &ReadOptions) -> Fallible<Vec<Line>> {
    let mut rows = table.rows().collect::<Fallible<Vec<_>>>()?;
    let header = Vec::from_iter(rows.iter().take(1).flat_map(|row| row.cells()));
    let columns =
        text::find_key(&header, &IMAGE_COLUMNS).zip(text::find_key(&header, COLUMN_NAMES));
    let (image, label) = columns.unwrap_or((0, 1));
    rows.drain(..usize::from(columns.is_some()));
    rows.retain(|row| !row.cell(label).is_empty() || options.kind == Some(LabelKind::Tags));
    if rows.is_empty() {
        bail!("it gives no label; write an image and its label on each line, under `file,label`");
    }
    let lines = rows.iter().map(|row| Line {
        number: row.line,
        image: unescaped(row.cell(image)).replace('\\', "/"),
        label: unescaped(row.cell(label)).into(),
    });
    Ok(lines.collect())
}

/// An apostrophe keeps a spreadsheet from running text as a formula.
fn unescaped(cell: &str) -> &str {
    let text = cell.strip_prefix('\'');
    text.filter(|text| text.starts_with(['=', '+', '-', '@']))
        .unwrap_or(cell)
}

fn file_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Result<(Vec<Option<usize>>, Vec<String>), String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let names = ["a/1.jpg", "b/1.jpg", "b/2.jpg", "=3.jpg"].map(String::from);
        let options = ReadOptions {
            model_class_names: vec!["dog".into(), "cat".into()],
            ..ReadOptions::default()
        };
        let read = Labelling::read(file.path(), &names, &options).map_err(|e| e.to_string())?;
        let classes = read.labels.iter().map(|label| label.as_ref()?.class());
        Ok((classes.collect(), read.others))
    }

    #[test]
    fn a_table_reads_alike_however_it_was_saved() {
        for text in [
            "file,label\na/1.jpg,cat\nb/2.jpg,dog\n'=3.jpg,cat\nx.jpg,dog\n",
            "\u{feff}Label;File\r\ncat;pool\\a\\1.jpg\r\n;b/1.jpg\r\ndog;2.jpg\r\ncat;=3.jpg\r\ndog;x.jpg",
            "a/1.jpg\t1\n2.jpg\t0\n2.jpg\t0\n=3.jpg\t1\nx.jpg\t0",
        ] {
            let expected = (vec![Some(1), None, Some(0), Some(1)], vec!["x.jpg".into()]);
            assert_eq!(labels(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_is_refused() {
        for (text, words) in [
            ("1.jpg,cat", "give its folder too"),
            (
                "2.jpg,cat\n2.jpg,dog",
                "line 2: \"2.jpg\" has another label",
            ),
            ("2.jpg,cow", "not among the named classes"),
            ("file,label\n2.jpg,", "gives no label"),
        ] {
            let message = labels(text).unwrap_err();
            assert!(message.contains(words), "{message}");
        }
    }
}
