//! A verdict as plain text and as Markdown.

use std::fmt::{self, Display, Formatter};

use mutaug_datasets::system::terminal;

use super::Verification;
use crate::report::markup::Markdown;

/// More names would push the verdict off the screen.
const MAX_NAMED_IN_TEXT: usize = 8;
/// A comment on a pull request has a limited length.
const MAX_NAMED_IN_MARKDOWN: usize = 50;
/// The widths of a table's columns. A column after these holds words.
const NAME_WIDTH: usize = 24;
const NUMBER_WIDTHS: [usize; 4] = [8, 8, 9, 9];

impl Display for Verification {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let model = terminal::name(&self.model);
        writeln!(f, "{} {model}.", self.headline())?;
        for finding in self.findings() {
            writeln!(f, "{finding}")?;
        }
        for table in self.tables() {
            writeln!(f)?;
            write_text_row(f, table.header, table.header)?;
            for row in &table.rows {
                write_text_row(f, row, table.header)?;
            }
        }
        if !self.failures.is_empty() {
            writeln!(f, "\nBroken:")?;
        }
        for line in self.failure_lines(MAX_NAMED_IN_TEXT) {
            writeln!(f, "  {line}")?;
        }
        writeln!(f)?;
        for remark in self.remarks() {
            writeln!(f, "{remark}")?;
        }
        let steps = self.steps_to_decide();
        if !steps.is_empty() {
            writeln!(f, "To decide:")?;
        }
        steps.iter().try_for_each(|step| writeln!(f, "  {step}"))
    }
}

impl Verification {
    /// A summary for a pull request or a CI job's page.
    pub fn to_markdown(&self) -> String {
        let mut text = format!("## {} {}\n\n", self.headline(), Markdown(&self.model));
        for finding in self.findings() {
            text += &format!("{}\n\n", Markdown(&finding));
        }
        for table in self.tables() {
            text += &markdown_row(table.header);
            for column in 0..table.header.len() {
                let is_number = (1..=NUMBER_WIDTHS.len()).contains(&column);
                text += if is_number { "|--:" } else { "|---" };
            }
            text += "|\n";
            for row in &table.rows {
                text += &markdown_row(row);
            }
            text += "\n";
        }
        text += &markdown_list(self.remarks());
        let steps = self.steps_to_decide();
        if !steps.is_empty() {
            text += "\n### To decide\n\n";
            text += &markdown_list(steps);
        }
        if !self.failures.is_empty() {
            text += "\n### Broken tests\n\n";
            text += &markdown_list(self.failure_lines(MAX_NAMED_IN_MARKDOWN));
        }
        text
    }
}

fn write_text_row(f: &mut Formatter, cells: &[impl AsRef<str>], header: &[&str]) -> fmt::Result {
    for (column, cell) in cells.iter().map(AsRef::as_ref).enumerate() {
        match column
            .checked_sub(1)
            .map(|number| NUMBER_WIDTHS.get(number))
        {
            None => write!(f, "{cell:<NAME_WIDTH$}")?,
            Some(Some(&width)) => write!(f, "{cell:>0$}", width.max(header[column].len() + 2))?,
            Some(None) => write!(f, "  {cell}")?,
        }
    }
    writeln!(f)
}

fn markdown_row(cells: &[impl AsRef<str>]) -> String {
    let escaped = cells.iter().map(|cell| Markdown(cell.as_ref()).to_string());
    format!("| {} |\n", escaped.collect::<Vec<_>>().join(" | "))
}

fn markdown_list(items: Vec<String>) -> String {
    let lines = items.iter().map(|item| format!("- {}\n", Markdown(item)));
    lines.collect()
}
