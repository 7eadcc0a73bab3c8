//! Faults in the code that turns a detector's or segmenter's outputs into its answer.

use super::offer::{Offer, Pair, Setting};
use crate::model::Fit;
use crate::task::DecodingFault;

/// The answer is put back into the photo rightly, so only the model's view of it is wrong.
pub fn refitted(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    if !setting.has_parts {
        return Err("the model is no detector or segmenter");
    }
    let own = setting.view.framing;
    let [height, width, _] = setting.view.preprocessing.size;
    let mut sizes = setting.image_sizes.iter();
    if sizes.all(|&size| own.with_fit(Fit::Letterbox).resized(size) == [height, width]) {
        return Err("the photos have the shape of the model's input");
    }
    let mut others = Fit::ALL
        .into_iter()
        .filter(|&fit| fit != own.fit)
        .map(|fit| {
            let strength = format!("{} instead of {}", fit.name(), own.fit.name());
            Offer::of_decoding(strength, DecodingFault::Fit(fit))
        });
    Ok(vec![std::array::from_fn(|_| others.next().flatten())])
}

pub fn suppressed_across_classes(setting: &Setting) -> Result<Vec<Pair>, &'static str> {
    if !setting.is_detector || setting.classes < Some(2) {
        return Err("the model is no detector of several classes");
    }
    let offer = Offer::of_decoding("across classes", DecodingFault::NmsAcrossClasses);
    Ok(vec![[offer, None]])
}
