//! The choice of a task whose answers have places in the photo, which the model's outputs decide.

use std::sync::Arc;

use super::Task;
use super::detection::{Detection, Detector, Layout};
use super::parts::ByParts;
use super::segmentation::Segmentation;
use crate::model::{Framing, Head, Model};

/// What is known of a detector. None of it is missing once the model has been looked at.
#[derive(Clone, Copy, Debug, Default)]
pub struct DetectorOptions {
    pub detector: Option<Detector>,
    pub confidence: Option<f64>,
    pub nms_iou: Option<f64>,
}

impl DetectorOptions {
    /// The layout that is named, or else the one that the `model` plainly has.
    pub fn detector_of(&self, model: &Model, input: [usize; 2]) -> Result<Detector, String> {
        let outputs = model.output_shapes();
        let detector = self
            .detector
            .or_else(|| Detector::recognise(&outputs, input));
        detector.ok_or_else(|| {
            format!(
                "its outputs {outputs:?} are in no layout that is known by its shape; name it with \
                 --detector, or export the boxes and scores before any selection"
            )
        })
    }

    pub fn task(
        &self,
        model: &Model,
        framing: Framing,
        input: [usize; 2],
    ) -> Result<Arc<dyn Task>, String> {
        let detector = self.detector_of(model, input)?;
        let shapes = Vec::from_iter(model.output_shapes().into_iter().map(|(_, shape)| shape));
        let layout = Layout::new(detector, &shapes, input).filter(|_| model.head == Head::Logits);
        let misfit = || {
            format!(
                "its outputs {shapes:?} are not those of --detector {}; name another",
                detector.name()
            )
        };
        Ok(Arc::new(ByParts(Arc::new(Detection {
            layout: layout.ok_or_else(misfit)?,
            framing,
            confidence: self.confidence.unwrap_or(detector.usual_confidence()) as f32,
            nms_iou: self.nms_iou.unwrap_or(detector.usual_nms_iou()) as f32,
        }))))
    }
}

/// It has yet to be [fitted](Segmentation::fitted).
pub fn segmentation(
    model: &Model,
    framing: Framing,
    input: [usize; 2],
) -> Result<Segmentation, String> {
    let shape = &model.graph.nodes[model.graph.output].shape;
    Segmentation::new(shape, model.head, framing, input).ok_or_else(|| {
        format!("its output {shape:?} has no score for each pixel of up to 254 classes; choose one that has with --output")
    })
}
