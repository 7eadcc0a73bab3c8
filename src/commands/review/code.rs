//! The marks of a review as one word, which the report's page puts into its command. That command
//! needs no file, so it works in any folder.
//!
//! The word is `mCHECK.FIRST.LETTERS`. Each letter has the marks of three images in base 3, going by
//! their numbers from `FIRST` on. The check covers the names and the marks. marks.js writes it.

use std::path::Path;

use super::list::Mark;
use crate::store::StoredImages;
use crate::{Error, Result};

const LETTERS: &str = "0abcdefghijklmnopqrstuvwxyz";
const MARKS: [Option<Mark>; 3] = [None, Some(Mark::Accept), Some(Mark::Reject)];
/// Those of the hash FNV-1a.
const OFFSET_BASIS: u32 = 0x811c_9dc5;
const PRIME: u32 = 0x0100_0193;

pub struct Code {
    check: u32,
    marks: Vec<(usize, Mark)>,
}

impl Code {
    /// There is none if the `word` has another form.
    pub fn parse(word: &str) -> Option<Self> {
        let [check, first, letters] = Vec::from_iter(word.strip_prefix('m')?.split('.'))
            .try_into()
            .ok()?;
        let mut numbers = first.parse::<u32>().ok()? as usize..;
        let mut marks = Vec::new();
        for letter in letters.chars() {
            let value = LETTERS.find(letter)?;
            for digit in [value / 9, value / 3 % 3, value % 3] {
                marks.extend(numbers.next().zip(MARKS[digit]));
            }
        }
        let check = u32::from_str_radix(check, 16).ok()?;
        Some(Self { check, marks })
    }

    /// The names of the marked images of the `run`.
    pub fn marks(&self, stored: &StoredImages, run: &Path) -> Result<Vec<(String, Mark)>> {
        let named = self.marks.iter().filter_map(|&(number, mark)| {
            let mut all = stored.accepted.iter().chain(stored.rejected_images());
            Some((
                all.find(|image| image.number == Some(number))?.file.clone(),
                mark,
            ))
        });
        let marks = Vec::from_iter(named);
        let lines = marks
            .iter()
            .map(|(file, mark)| format!("{} {file}\n", mark.word()));
        let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(PRIME);
        if String::from_iter(lines).bytes().fold(OFFSET_BASIS, step) != self.check {
            let cause = "these marks are cut short, or are for other images; reload its report.html, and copy the command again";
            return Err(Error::file(run, cause));
        }
        Ok(marks)
    }
}
