//! What the formats of boxes share: placing each box in its photo, and refusing what does not fit.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::classes::OwnClasses;
use crate::error::{Fallible, bail, counted, some_of};
use crate::job::Job;
use crate::labels::Labels;
use crate::source::Source;
use crate::store::{Encoded, Place, Store};
use crate::system::terminal;
use crate::{Boxes, Corners, Format, Label, Object, ReadOptions, Standing};

/// Labelling tools let a box stick out of its photo by a little: this many pixels, and this share.
const SPARE_PIXELS: f64 = 2.0;
const SPARE_SHARE: f64 = 0.02;

/// What a box's four numbers mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    Corners,
    CornerAndSize,
    CentreAndSize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Convention {
    pub numbers: Numbers,
    /// Of the photo's width and height. Otherwise they are pixels.
    pub in_fractions: bool,
}

/// A photo as its set lists it.
pub(super) struct Photo {
    pub name: String,
    pub path: PathBuf,
    /// The height and width that the set gives it, if any.
    pub declared: Option<[usize; 2]>,
    pub boxes: Vec<ListedBox>,
}

pub(super) struct ListedBox {
    /// A position among the set's own classes.
    pub class: usize,
    pub numbers: [f64; 4],
    pub standing: Standing,
}

pub(super) struct BoxedSet<'a> {
    pub path: &'a Path,
    pub format: Format,
    pub convention: Convention,
    pub classes: OwnClasses,
    pub photos: Vec<Photo>,
    pub companions: Vec<PathBuf>,
    pub notes: Vec<String>,
}

/// The frame in which a photo's boxes are given.
#[derive(Clone, Copy)]
struct Frame {
    size: [usize; 2],
    /// The clockwise quarter turns from there to the upright photo.
    turns: u8,
}

impl BoxedSet<'_> {
    /// With the model's class for each of the set's own.
    pub fn open(mut self, options: &ReadOptions) -> Fallible<(Source, Vec<Option<usize>>)> {
        let mut is_used = vec![false; self.classes.names.len()];
        for listed in self.photos.iter().flat_map(|photo| &photo.boxes) {
            is_used[listed.class] = true;
        }
        if !is_used.contains(&true) {
            bail!("none of its photos has a box; give a set with labelled objects");
        }
        let matched = self.classes.matched(&is_used, options)?;
        let files = self.photos.iter().map(|photo| Encoded {
            origin: photo.name.clone(),
            place: Place::File(photo.path.clone()),
        });
        let store = Store::from_files(files.collect(), options, &mut self.notes)?;
        let frames =
            (self.photos.iter().enumerate()).map(|(row, photo)| frame_of(photo, &store, row));
        let frames = frames.collect::<Fallible<Vec<_>>>()?;
        self.check_boxes(&frames, options)?;
        let turned = frames
            .iter()
            .flatten()
            .filter(|frame| frame.turns > 0)
            .count();
        if turned > 0 {
            self.notes.push(format!(
                "The boxes of {} are given for the pixels as stored, and were turned with them.",
                counted(turned, "photo")
            ));
        }

        let label = |(photo, frame): (&Photo, &Option<Frame>)| {
            let frame = frame.unwrap_or(Frame::of([1, 1]));
            let objects = photo.boxes.iter().map(|listed| {
                let corners = frame.upright(self.convention.corners(listed.numbers, frame.size));
                let object = Object::new(matched.classes[listed.class].unwrap_or(0), corners);
                // Nothing can match a box without area.
                let standing = if object.area() > 0.0 {
                    listed.standing
                } else {
                    Standing::Ignored
                };
                Object { standing, ..object }
            });
            Label::Boxes(Arc::new(Boxes::new(
                frame.upright_size(),
                objects.collect(),
            )))
        };
        let mut labels = Labels::from_values(self.photos.iter().zip(&frames).map(label).collect());
        labels.class_names = matched.names;
        let source = Source {
            path: self.path.into(),
            format: self.format,
            store,
            labels,
            notes: self.notes,
            companions: self.companions,
            is_split: false,
            encoding: options.encoding,
        };
        Ok((source, matched.classes))
    }

    fn check_boxes(&mut self, frames: &[Option<Frame>], options: &ReadOptions) -> Fallible {
        let all = || {
            let framed = self.photos.iter().zip(frames);
            let framed = framed.filter_map(|(photo, frame)| Some((photo, (*frame)?.size)));
            framed.flat_map(|(photo, size)| {
                photo
                    .boxes
                    .iter()
                    .map(move |own| (photo, own.numbers, size))
            })
        };
        let are_small = all().all(|(_, numbers, _)| numbers.iter().all(|&number| number <= 1.0));
        // Fractions that are read as pixels would fit into any photo.
        let fits = |how: Convention, numbers, size| {
            (how.in_fractions || !are_small) && is_inside(how.corners(numbers, size), size)
        };
        let own = self.convention;
        let mut strays =
            Vec::from_iter(all().filter(|&(_, numbers, size)| !fits(own, numbers, size)));
        let Some(&(photo, numbers, [height, width])) = strays.first() else {
            return Ok(());
        };
        let finding = format!(
            "{}: the box {numbers:?} does not lie in its photo, which is {width} wide and {height} \
             high. {} takes {}",
            terminal::name(&photo.name),
            self.format,
            own.in_words()
        );
        let fitting =
            Convention::all().filter(|&how| all().all(|(_, own, size)| fits(how, own, size)));
        if let Some(other) = fitting.min_by_key(|how| how.in_fractions != own.in_fractions) {
            bail!(
                "{finding}, and all the boxes fit as {}; convert them",
                other.in_words()
            );
        }
        let count = strays.len();
        strays.dedup_by_key(|(photo, ..)| &photo.name);
        let photos = some_of(strays.iter().map(|(photo, ..)| &photo.name));
        if !options.skip_bad {
            bail!(
                "{finding}. Correct the {count} such boxes in {photos}, or add --skip-bad to cut \
                 them at the edge"
            );
        }
        let note = format!("{count} boxes reach out of their photo, and were cut: {photos}.");
        self.notes.push(note);
        Ok(())
    }
}

/// `None` for a photo that is skipped.
fn frame_of(photo: &Photo, store: &Store, row: usize) -> Fallible<Option<Frame>> {
    let Some([height, width, _]) = store.size(row) else {
        return Ok(None);
    };
    let turns = store.quarter_turns(row);
    match photo.declared {
        None => Ok(Some(Frame::of([height, width]))),
        Some(size) if size == [height, width] => Ok(Some(Frame::of(size))),
        Some(size) if size == [width, height] && turns % 2 == 1 => Ok(Some(Frame { size, turns })),
        Some([own_height, own_width]) => bail!(
            "{}: it is {width} wide and {height} high, and its boxes are for {own_width} by \
             {own_height}; {}",
            terminal::name(&photo.name),
            match [own_width, own_height] == [height, width] {
                true => "if it has an EXIF tag, leave out --ignore-exif, and else turn it",
                false => "give the photo that was labelled, or scale its boxes and its size",
            }
        ),
    }
}

impl Frame {
    fn of(size: [usize; 2]) -> Self {
        Self { size, turns: 0 }
    }

    fn upright_size(self) -> [usize; 2] {
        let [height, width] = self.size;
        if self.turns == 0 {
            self.size
        } else {
            [width, height]
        }
    }

    /// Cut at the photo's edges.
    fn upright(self, corners: [f64; 4]) -> Corners {
        let [height, width] = self.size.map(|side| side as f64);
        let [left, right] = [corners[0], corners[2]].map(|x| x.clamp(0.0, width));
        let [top, bottom] = [corners[1], corners[3]].map(|y| y.clamp(0.0, height));
        let turned = match self.turns {
            0 => [left, top, right, bottom],
            1 => [height - bottom, left, height - top, right],
            _ => [top, width - right, bottom, width - left],
        };
        turned.map(|edge| edge as f32)
    }
}

fn is_inside([left, top, right, bottom]: [f64; 4], [height, width]: [usize; 2]) -> bool {
    let spans = |start: f64, end: f64, side: usize| {
        let spare = SPARE_PIXELS + SPARE_SHARE * side as f64;
        -spare <= start && start <= end && end <= side as f64 + spare
    };
    spans(left, right, width) && spans(top, bottom, height)
}

impl Convention {
    fn all() -> impl Iterator<Item = Self> {
        let all = [
            Numbers::Corners,
            Numbers::CornerAndSize,
            Numbers::CentreAndSize,
        ];
        all.into_iter().flat_map(|numbers| {
            [false, true].map(|in_fractions| Self {
                numbers,
                in_fractions,
            })
        })
    }

    fn units(self, [height, width]: [usize; 2]) -> [f64; 4] {
        let sides = [width, height, width, height];
        sides.map(|side| if self.in_fractions { side as f64 } else { 1.0 })
    }

    fn corners(self, numbers: [f64; 4], size: [usize; 2]) -> [f64; 4] {
        let [x, y, a, b] = std::array::from_fn(|at| numbers[at] * self.units(size)[at]);
        match self.numbers {
            Numbers::Corners => [x, y, a, b],
            Numbers::CornerAndSize => [x, y, x + a, y + b],
            Numbers::CentreAndSize => [x - a / 2.0, y - b / 2.0, x + a / 2.0, y + b / 2.0],
        }
    }

    /// With the digits that a thousandth of a pixel needs.
    pub fn numbers_of(self, corners: Corners, size: [usize; 2]) -> [f64; 4] {
        let [left, top, right, bottom] = corners.map(f64::from);
        let [width, height] = [right - left, bottom - top];
        let numbers = match self.numbers {
            Numbers::Corners => [left, top, right, bottom],
            Numbers::CornerAndSize => [left, top, width, height],
            Numbers::CentreAndSize => [left + width / 2.0, top + height / 2.0, width, height],
        };
        let steps = if self.in_fractions { 1e7 } else { 1e3 };
        std::array::from_fn(|at| (numbers[at] / self.units(size)[at] * steps).round() / steps)
    }

    fn in_words(self) -> String {
        let numbers = match self.numbers {
            Numbers::Corners => "left, top, right and bottom",
            Numbers::CornerAndSize => "left, top, width and height",
            Numbers::CentreAndSize => "the centre's x and y, width and height",
        };
        let unit = if self.in_fractions {
            "as shares of the photo"
        } else {
            "in pixels"
        };
        format!("{numbers} {unit}")
    }
}

/// The label at `index` of a job on a set of boxes.
pub(super) fn boxes_of<'a>(job: &Job<'a>, index: usize) -> &'a Boxes {
    job.label(index).boxes().expect("a job checks its labels")
}
