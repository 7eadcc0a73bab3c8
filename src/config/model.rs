//! How images reach the model, and how its outputs are read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mutaug_datasets::{Dataset, Filter, Normalisation};

use super::defaults;
use super::settings::Settings;
use crate::model::{CropRounding, Fit, Framing, Layout, Model, Preprocessing, View};
use crate::task::OutputKind;
use crate::{Error, Result};

/// What the model and its own files have said.
#[derive(Default)]
pub struct Setup {
    /// The names in the model's metadata.
    pub class_names: Vec<String>,
    /// The lowest and the highest value, if the model's input holds integers.
    pub integer_input: Option<[f32; 2]>,
    /// For each flag about preprocessing or classes that has a value, where that comes from.
    pub sources: BTreeMap<String, String>,
    /// A remark for the user, if the model has files that could set it up.
    pub suggestion: Option<String>,
}

impl Setup {
    /// Fails if the model takes integers, and `preprocessing` gives it anything else.
    fn check_input(&self, preprocessing: &Preprocessing) -> Result<(), String> {
        let Some([lowest, highest]) = self.integer_input else {
            return Ok(());
        };
        let [_, _, channels] = preprocessing.size;
        let one_pixel = Preprocessing {
            size: [1, 1, channels],
            ..preprocessing.clone()
        };
        let mut input = vec![0.0; channels];
        let fits = (0..=u8::MAX).all(|level| {
            one_pixel.encode(&vec![level; channels], &mut input);
            let is_held = |value: &f32| {
                (value - value.round()).abs() < 1e-3 && (lowest..=highest).contains(&value.round())
            };
            input.iter().all(is_held)
        });
        if fits {
            return Ok(());
        }
        Err(format!(
            "it takes whole numbers from {lowest} to {highest}, which this preprocessing does not \
             give; use --scale 1 --mean {} --std 1",
            0.0 - lowest
        ))
    }
}

pub struct ModelOptions {
    pub path: Option<PathBuf>,
    /// The output to judge, if the user has named one.
    pub output: Option<String>,
    pub output_kind: Option<OutputKind>,
    pub layout: Option<Layout>,
    pub setup: Setup,
    /// Whether to go on although the set-up looks doubtful.
    pub is_confirmed: bool,
    pub framing: Framing,
    normalisation: Normalisation,
    bgr: bool,
    ignore_exif: bool,
}

impl ModelOptions {
    pub(super) fn new(settings: &Settings, setup: Setup) -> Result<Self> {
        Ok(Self {
            path: settings.model.clone(),
            output: settings.output.clone(),
            output_kind: settings.output_kind,
            layout: settings.layout,
            setup,
            is_confirmed: settings.confirm_setup,
            framing: framing(settings)?,
            normalisation: settings.normalisation(),
            bgr: settings.bgr,
            ignore_exif: settings.ignore_exif,
        })
    }

    /// Whether the normalisation is one for colour images.
    pub fn is_per_channel(&self) -> bool {
        self.normalisation.mean.len() > 1 || self.normalisation.std.len() > 1
    }

    /// The steps from an image to the model's input.
    pub fn preprocessing_in_words(&self) -> String {
        let mut steps = Vec::new();
        if self.ignore_exif {
            steps.push("ignore EXIF tags".into());
        }
        match (self.framing.resize, self.framing.filter) {
            (Some(size), Filter::Bilinear) => steps.push(format!("resize to {size}")),
            (Some(size), filter) => {
                steps.push(format!("resize to {size} with the {filter} filter"))
            }
            (None, _) => {}
        }
        match (self.framing.fit, self.framing.pad) {
            (Fit::Stretch, _) => {}
            (Fit::Letterbox, pad) => steps.push(format!(
                "keeping its shape and padded with {pad} on both sides"
            )),
            (Fit::Corner, pad) => steps.push(format!(
                "keeping its shape and padded with {pad} at the end"
            )),
        }
        match (self.framing.crop, self.framing.crop_rounding) {
            (Some(size), CropRounding::Even) => steps.push(format!("crop to {size}")),
            (Some(size), CropRounding::Down) => steps.push(format!("crop to {size} rounding down")),
            (None, _) => {}
        }
        let Normalisation { scale, mean, std } = &self.normalisation;
        steps.push(format!("(pixel / {scale} - {mean:?}) / {std:?}"));
        if self.bgr {
            steps.push("as BGR".into());
        }
        steps.join(", ")
    }

    /// The height and width of the set's first image once it is resized and cropped, and the most
    /// channels that any has.
    pub fn framed_size(&self, set: &Dataset) -> Result<[usize; 3]> {
        let [height, width, _] = set.image_size(0);
        let channels = (0..set.len())
            .map(|index| set.image_size(index)[2])
            .max()
            .unwrap_or(1);
        let [height, width] = self
            .framing
            .size([height, width])
            .map_err(|cause| Error::Input(format!("{}: {cause}", set.origin(0))))?;
        Ok([height, width, channels])
    }

    /// How the images of `set` become an input of this `size` and `layout`.
    pub fn view(&self, size: [usize; 3], layout: Layout, set: &Dataset) -> View {
        let Normalisation { scale, mean, std } = self.normalisation.clone();
        // The user's scale is for the stored values, which may have more bits than a pixel.
        let scale = scale / (set.white() / f32::from(u8::MAX));
        View {
            framing: self.framing,
            preprocessing: Preprocessing {
                size,
                layout,
                scale,
                mean,
                std,
                bgr: self.bgr,
            },
        }
    }

    /// How the images of `set` become the input of `model`, which was read from `path`.
    pub fn view_for(&self, model: &Model, set: &Dataset, path: &Path) -> Result<View> {
        let refuse = |cause| Error::file(path, cause);
        let (size, layout) =
            input_image(model, self.framed_size(set)?, self.layout).map_err(refuse)?;
        let [_, _, channels] = size;
        if channels == 1 && self.is_per_channel() {
            return Err(refuse(
                "it takes grey images, so --mean and --std take one value each".into(),
            ));
        }
        let view = self.view(size, layout, set);
        self.setup
            .check_input(&view.preprocessing)
            .map_err(refuse)?;
        Ok(view)
    }
}

/// The height and width that a `model` takes, if its input is not flat.
pub fn input_size_of(model: &Model, layout: Option<Layout>) -> Result<[usize; 2], String> {
    let ([height, width, _], _) = input_image(model, [0; 3], layout)?;
    Ok([height, width])
}

/// The height, width and channels of the image that `model` takes, and the order of its axes. A
/// flat input does not tell, so there the size of the images does.
fn input_image(
    model: &Model,
    [height, width, channels]: [usize; 3],
    asked_for: Option<Layout>,
) -> Result<([usize; 3], Layout), String> {
    let graph = &model.graph;
    let shape: &[usize] = match graph.inputs().next() {
        Some(input) => &graph.nodes[input].shape,
        None => &[],
    };
    let pixels = height * width;
    match (shape, asked_for) {
        (&[1, c @ (1 | 3), h, w] | &[c @ 3, h, w], None | Some(Layout::Nchw)) => {
            Ok(([h, w, c], Layout::Nchw))
        }
        (&[1, h, w, c @ (1 | 3)] | &[h @ (2..), w, c @ (1 | 3)], None | Some(Layout::Nhwc)) => {
            Ok(([h, w, c], Layout::Nhwc))
        }
        (&[1, h @ (2..), w], _) => Ok(([h, w, 1], Layout::Nchw)),
        (&[.., length], _) if length != graph.input_size() => Err(format!(
            "its input {shape:?} is no grey or colour image in that layout"
        )),
        (&[.., length], _) if length == pixels => Ok(([height, width, 1], Layout::Nchw)),
        (&[.., length], Some(layout)) if length == 3 * pixels => Ok(([height, width, 3], layout)),
        (&[.., length], None) if length == 3 * pixels => {
            Err("its input is flat, so give the order of its channels with --layout".into())
        }
        _ => Err(format!(
            "its input {shape:?} does not fit images of {height}x{width} with {channels} \
             channel(s); --resize may help"
        )),
    }
}

fn framing(settings: &Settings) -> Result<Framing> {
    let filter = match &settings.filter {
        Some(name) => name
            .parse()
            .map_err(|cause| Error::Input(format!("--filter: {cause}")))?,
        None => Filter::Bilinear,
    };
    Ok(Framing {
        resize: settings.resize,
        crop: settings.crop,
        crop_rounding: settings.crop_rounding.unwrap_or_default(),
        filter,
        fit: settings.fit.unwrap_or_default(),
        pad: settings.pad.unwrap_or(0),
        photo_scale: settings.photo_scale.unwrap_or(defaults::PHOTO_SCALE),
    })
}
