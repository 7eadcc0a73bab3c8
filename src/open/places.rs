//! Completes the settings for a detector or segmenter, and makes its task.

use std::path::Path;
use std::sync::Arc;

use mutaug_datasets::{Dataset, Filter, LabelKind, Purpose};

use crate::config::{Options, Reading, Settings, input_size_of};
use crate::model::{Extent, Fit, Model, USUAL_PAD, onnx};
use crate::subject::Subject;
use crate::task::{Detector, Task, TaskKind, answers_of, segmentation};
use crate::{Error, Result};

/// Fills in what the tests and the model say, if they are a detector's or a segmenter's.
pub fn complete(
    settings: &mut Settings,
    declarations: &onnx::Declarations,
    path: &Path,
) -> Result<()> {
    settings.task = settings.task.or_else(|| implied_task(settings));
    let Some(kind) = settings.task.filter(|kind| kind.has_parts()) else {
        return Ok(());
    };
    let metadata = &declarations.metadata;
    let is_ultralytics = metadata.contains_key("imgsz") && metadata.contains_key("stride");
    if let Some(task) = metadata
        .get("task")
        .filter(|task| is_ultralytics && *task != "detect")
    {
        let cause = format!(
            "it is an Ultralytics model for the task {task:?}, whose outputs are not read; give one for \"detect\""
        );
        return Err(Error::file(path, cause));
    }
    let declared = metadata
        .get("imgsz")
        .and_then(|size| serde_json::from_str(size).ok());
    let size = settings.resize.map(Extent::sides).or(declared);
    if size.is_none() && declarations.has_open_size {
        return Err(Error::file(
            path,
            "its input has no fixed size; give one with --resize",
        ));
    }
    let reading = onnx::ReadOptions {
        output: settings.output.clone(),
        image: size.map(|[height, width]| [height, width, 3]),
        answers: answers_of(Some(kind.labels())),
    };
    let model = onnx::read(path, &reading)?;
    let input = input_size_of(&model, settings.layout).map_err(|cause| Error::file(path, cause))?;
    if size.is_some_and(|size| settings.resize.is_some() && size != input) {
        let [height, width] = input;
        return Err(Error::file(
            path,
            format!("it takes {height}x{width}; leave out --resize"),
        ));
    }
    settings.resize = Some(Extent::Exact(input));
    if kind == TaskKind::Detect {
        // An export without NMS gives corners, and a cut one may have turned its axes.
        let is_end_to_end = metadata.get("end2end").is_some_and(|own| own == "True");
        let by_metadata = if is_end_to_end {
            Detector::BoxesScores
        } else {
            Detector::Yolov8
        };
        let is_single = model.joined.is_empty();
        settings.detector = settings
            .detector
            .or((is_ultralytics && is_single).then_some(by_metadata));
        let options = settings.task_options().detector;
        let detector = options
            .detector_of(&model, input)
            .map_err(|cause| Error::file(path, cause))?;
        let usual_fit = if is_ultralytics {
            Fit::Letterbox
        } else {
            detector.usual_fit()
        };
        settings.detector = Some(detector);
        settings.fit.get_or_insert(usual_fit);
        settings
            .confidence
            .get_or_insert(detector.usual_confidence());
        settings.nms_iou.get_or_insert(detector.usual_nms_iou());
        if detector != Detector::Detr {
            settings.filter.get_or_insert(Filter::Linear.to_string());
        }
    }
    if *settings.fit.get_or_insert(Fit::Stretch) != Fit::Stretch {
        settings.pad.get_or_insert(USUAL_PAD);
    }
    Ok(())
}

fn implied_task(settings: &Settings) -> Option<TaskKind> {
    let reading = Reading::new(settings).of_main_set(Purpose::Tests, None);
    let of_tests = || Dataset::kind_of_places(settings.tests.as_ref()?, &reading);
    match reading
        .kind
        .filter(|kind| kind.has_places())
        .or_else(of_tests)?
    {
        LabelKind::Boxes => Some(TaskKind::Detect),
        _ => Some(TaskKind::Segment),
    }
}

/// The task of a detector or segmenter, as far as it is known without running the `model`.
pub fn task_of(options: &Options, model: &Model) -> Result<Option<Arc<dyn Task>>> {
    let (Some(kind), Some(Extent::Exact(input))) =
        (options.task.kind, options.model.framing.resize)
    else {
        return Ok(None);
    };
    let framing = options.model.framing;
    let task = match kind {
        TaskKind::Detect => options.task.detector.task(model, framing, input),
        TaskKind::Segment => segmentation(model, framing, input).map(|own| own.fitted(false, None)),
        _ => return Ok(None),
    };
    let path = options.model_path()?;
    task.map(Some).map_err(|cause| Error::file(path, cause))
}

/// Makes the task again for the `subject`'s own framing, and for what its outputs on the `tests` are.
pub fn fit_task(options: &Options, subject: &mut Subject, tests: &Dataset) -> Result<()> {
    let path = options.model_path()?;
    let (model, framing) = (&subject.model, subject.view.framing);
    let [height, width, _] = subject.view.preprocessing.size;
    if subject.task.kind() == TaskKind::Segment {
        let task = segmentation(model, framing, [height, width])
            .map_err(|cause| Error::file(path, cause))?;
        let are_probabilities = subject.has_probabilities(tests, options.model.output_kind)?;
        subject.task = task.fitted(are_probabilities, options.task.thresholds.first().copied());
    }
    Ok(())
}
