//! The labelled images that a model is run on.

use std::collections::BTreeSet;

use mutaug_datasets::{Dataset, Image, Label};

use crate::Result;

/// Labelled images to run.
#[derive(Clone, Copy)]
pub enum Tests<'a> {
    Set(&'a Dataset),
    Framed(&'a [FramedTest<'a>]),
    /// Those at some positions.
    Chosen(&'a Tests<'a>, &'a [usize]),
}

/// An image that is already resized and cropped for the model.
#[derive(Clone, Copy)]
pub struct FramedTest<'a> {
    /// As it was before that.
    pub image: &'a Image,
    pub framed: &'a [u8],
    pub label: &'a Label,
}

impl<'a> Tests<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Set(set) => set.len(),
            Self::Framed(images) => images.len(),
            Self::Chosen(_, positions) => positions.len(),
        }
    }

    pub fn label(self, test: usize) -> &'a Label {
        match self {
            Self::Set(set) => &set.labels()[test],
            Self::Framed(images) => images[test].label,
            Self::Chosen(all, positions) => all.label(positions[test]),
        }
    }

    /// The height and width of the image before it is resized and cropped.
    pub fn size(self, test: usize) -> [usize; 2] {
        let [height, width, _] = match self {
            Self::Set(set) => set.image_size(test),
            Self::Framed(images) => images[test].image.size(),
            Self::Chosen(all, positions) => return all.size(positions[test]),
        };
        [height, width]
    }

    /// Whether it is an image of a set that mutaug has generated.
    pub fn is_generated(self, test: usize) -> bool {
        match self {
            Self::Set(set) => set.is_generated(test),
            Self::Framed(_) => false,
            Self::Chosen(all, positions) => all.is_generated(positions[test]),
        }
    }

    /// Those that its EXIF tag has given it.
    pub fn quarter_turns(self, test: usize) -> u8 {
        match self {
            Self::Set(set) => set.quarter_turns(test),
            Self::Framed(_) => 0,
            Self::Chosen(all, positions) => all.quarter_turns(positions[test]),
        }
    }

    /// The image before it is resized and cropped.
    pub fn image(self, test: usize) -> Result<Image> {
        match self {
            Self::Set(set) => Ok(set.image(test)?),
            Self::Framed(images) => Ok(images[test].image.clone()),
            Self::Chosen(all, positions) => all.image(positions[test]),
        }
    }
}

/// At most `max_len` images of `set`, at even distances.
pub fn even_sample(set: &Dataset, max_len: usize) -> Dataset {
    set.subset(&even_positions(set.len(), max_len))
}

/// At most `max_len` images of `set`, in its order: one of each class, and the rest in proportion.
pub fn sample_of_every_class(set: &Dataset, max_len: usize) -> Dataset {
    let class_of = |index: &usize| set.labels()[*index].class();
    let mut seen = BTreeSet::new();
    let (mut chosen, mut rest): (Vec<usize>, Vec<usize>) =
        (0..set.len()).partition(|index| seen.insert(class_of(index)));
    chosen.truncate(max_len);
    rest.sort_by_key(class_of);
    let positions = even_positions(rest.len(), max_len - chosen.len());
    chosen.extend(positions.into_iter().map(|position| rest[position]));
    chosen.sort_unstable();
    set.subset(&chosen)
}

/// At most `max_len` of the positions below `len`, at even distances.
pub fn even_positions(len: usize, max_len: usize) -> Vec<usize> {
    let count = len.min(max_len);
    (0..count).map(|nth| nth * len / count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_has_a_rare_class_and_keeps_the_shares_of_the_others() {
        let labels = [vec![0; 600], vec![1; 1], vec![2; 300]].concat();
        let image = mutaug_datasets::sample::mnist().image(0).unwrap();
        let images = vec![image; labels.len()];
        let set = Dataset::from_images(images, labels.into_iter().map(Label::Class).collect());
        let sample = sample_of_every_class(&set.unwrap(), 33);
        let count = |class| {
            let labels = sample.labels().iter();
            labels.filter(|label| label.class() == Some(class)).count()
        };
        assert_eq!([0, 1, 2].map(count), [22, 1, 10]);
    }
}
