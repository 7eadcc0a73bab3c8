//! The objects in a photo, as people have labelled them or as a detector has found them.

use std::collections::BTreeSet;

/// The left, top, right and bottom edge, in pixels from the photo's top left corner.
pub type Corners = [f32; 4];

/// How an object counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It is to be found.
    Counted,
    /// Finding it or not makes no difference, as for VOC's `difficult`.
    Ignored,
    /// The box holds many objects, and whatever is found inside makes no difference.
    Crowd,
}

/// One box.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Object {
    /// The index of the model's class.
    pub class: usize,
    /// Where it is.
    pub corners: Corners,
    /// How it counts.
    pub standing: Standing,
    /// A detector's confidence. It is 1 in a label.
    pub score: f32,
}

/// The objects of one photo.
#[derive(Clone, Debug, PartialEq)]
pub struct Boxes {
    size: [usize; 2],
    objects: Vec<Object>,
    classes: Vec<usize>,
}

impl Boxes {
    /// In a photo of this height and width.
    pub fn new(size: [usize; 2], objects: Vec<Object>) -> Self {
        let counted = objects.iter().filter(|object| object.is_counted());
        let classes = BTreeSet::from_iter(counted.map(|object| object.class));
        Self {
            size,
            objects,
            classes: classes.into_iter().collect(),
        }
    }

    /// The photo's height and width.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// In the order of their file.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// Those of the objects that count, in rising order.
    pub fn classes(&self) -> &[usize] {
        &self.classes
    }
}

impl Object {
    /// A labelled object that counts.
    pub fn new(class: usize, corners: Corners) -> Self {
        Self {
            class,
            corners,
            standing: Standing::Counted,
            score: 1.0,
        }
    }

    /// Whether it is to be found.
    pub fn is_counted(&self) -> bool {
        self.standing == Standing::Counted
    }

    /// In pixels.
    pub fn area(&self) -> f32 {
        area(self.corners)
    }

    /// How well a `found` box matches it, as in COCO's evaluation: the intersection over the union,
    /// or for a crowd over the found box.
    pub fn overlap(&self, found: Corners) -> f32 {
        let own = self.corners;
        let [left, top] = [0, 1].map(|edge| own[edge].max(found[edge]));
        let [right, bottom] = [2, 3].map(|edge| own[edge].min(found[edge]));
        let shared = area([left, top, right, bottom]);
        match self.standing {
            _ if shared == 0.0 => 0.0,
            Standing::Crowd => shared / area(found),
            _ => shared / (area(own) + area(found) - shared),
        }
    }
}

fn area([left, top, right, bottom]: Corners) -> f32 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}
