//! The names of the release operators, and the cause that each stands for.

use serde::Serialize;

/// What `verify` can name as the cause of a regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FaultKind {
    /// The colour channels are in another order.
    ChannelOrder,
    /// The pixels get another scale, mean or deviation.
    Normalisation,
    /// Images are resized with another filter, or lose resolution.
    Resize,
    /// The model sees another part of the image.
    Crop,
    /// Images are compressed as JPEG.
    Jpeg,
    /// Weights or activations are rounded or clipped to a few bits.
    Quantisation,
    /// Small weights are set to zero.
    Pruning,
    /// A converter has changed what an operator computes.
    Operator,
    /// One class is never the answer.
    DeadClass,
    /// One class's output is higher or lower on every image.
    BiasedLogit,
    /// Two classes have changed places.
    SwappedClasses,
    /// More classes have.
    ClassOrder,
    /// The highest logits overflow, as in a cast to int8.
    WrappedLogits,
    /// Values with their channels last are read as if those came first, or the reverse.
    Layout,
    /// Images are turned or mirrored.
    Turn,
    /// Photos are not turned as their EXIF tag asks.
    Exif,
    /// A detector's boxes hide those of other classes.
    Nms,
    /// Weights have changed in a way that rounding and pruning do not explain.
    Weights,
}

impl FaultKind {
    /// Completes "It looks like".
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::ChannelOrder => "swapped colour channels",
            Self::Normalisation => "a wrong normalisation",
            Self::Resize => "another way of resizing",
            Self::Crop => "a wrong crop",
            Self::Jpeg => "JPEG compression",
            Self::Quantisation => "quantisation",
            Self::Pruning => "pruning",
            Self::Operator => "a wrongly converted operator",
            Self::DeadClass => "a class that is never predicted",
            Self::BiasedLogit => "a biased logit",
            Self::SwappedClasses => "two swapped classes",
            Self::ClassOrder => "classes in another order",
            Self::WrappedLogits => "logits that overflow and wrap around",
            Self::Layout => "a wrong layout, such as HWC read as CHW",
            Self::Turn => "turned or mirrored images",
            Self::Exif => "an EXIF tag that is ignored or applied twice",
            Self::Nms => "NMS across classes",
            Self::Weights => "changed weights",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseOperator {
    Rounding,
    Quantisation,
    Calibration,
    Pruning,
    Normalisation,
    Channels,
    Padding,
    CeilMode,
    Relu6,
    DeadClass,
    Bias,
    Swap,
    Order,
    Wrap,
    Nms,
    Resize,
    Crop,
    Fit,
    Jpeg,
    Layout,
    Turn,
    Exif,
}

/// Those that change the input come last, since they run together.
pub const OPERATORS: [ReleaseOperator; 22] = [
    ReleaseOperator::Rounding,
    ReleaseOperator::Quantisation,
    ReleaseOperator::Calibration,
    ReleaseOperator::Pruning,
    ReleaseOperator::Normalisation,
    ReleaseOperator::Channels,
    ReleaseOperator::Padding,
    ReleaseOperator::CeilMode,
    ReleaseOperator::Relu6,
    ReleaseOperator::DeadClass,
    ReleaseOperator::Bias,
    ReleaseOperator::Swap,
    ReleaseOperator::Order,
    ReleaseOperator::Wrap,
    ReleaseOperator::Nms,
    ReleaseOperator::Resize,
    ReleaseOperator::Crop,
    ReleaseOperator::Fit,
    ReleaseOperator::Jpeg,
    ReleaseOperator::Layout,
    ReleaseOperator::Turn,
    ReleaseOperator::Exif,
];

impl ReleaseOperator {
    /// The operator whose id is `name` in any case.
    pub fn find(name: &str) -> Option<Self> {
        let mut operators = OPERATORS.into_iter();
        operators.find(|operator| operator.id().eq_ignore_ascii_case(name))
    }

    pub fn id(self) -> &'static str {
        match self {
            Self::Rounding => "rounding",
            Self::Quantisation => "quantisation",
            Self::Calibration => "calibration",
            Self::Pruning => "pruning",
            Self::Normalisation => "normalisation",
            Self::Channels => "channels",
            Self::Padding => "padding",
            Self::CeilMode => "ceil",
            Self::Relu6 => "relu6",
            Self::Resize => "resize",
            Self::Crop => "crop",
            Self::Jpeg => "jpeg",
            Self::DeadClass => "dead",
            Self::Bias => "bias",
            Self::Swap => "swap",
            Self::Order => "order",
            Self::Wrap => "wrap",
            Self::Layout => "layout",
            Self::Turn => "turn",
            Self::Exif => "exif",
            Self::Fit => "fit",
            Self::Nms => "nms",
        }
    }

    pub fn summary(self) -> &'static str {
        match self {
            Self::Rounding => "Quantise the weights",
            Self::Quantisation => "Quantise the weights and the activations",
            Self::Calibration => "Quantise with badly calibrated ranges",
            Self::Pruning => "Prune the smallest weights",
            Self::Normalisation => "Normalise the input with wrong constants",
            Self::Channels => "Swap colour channels",
            Self::Padding => "Pad convolutions on one side",
            Self::CeilMode => "Pool in ceil mode instead of padding",
            Self::Relu6 => "Replace ReLU by ReLU6",
            Self::Resize => "Resize in another way",
            Self::Crop => "Crop another part of the image",
            Self::Jpeg => "Compress the image as a JPEG",
            Self::DeadClass => "Never predict one class",
            Self::Bias => "Add to one class's logit",
            Self::Swap => "Swap two classes",
            Self::Order => "Put classes in another order",
            Self::Wrap => "Let the highest logits overflow",
            Self::Layout => "Read the image in another layout",
            Self::Turn => "Turn or mirror the image",
            Self::Exif => "Mishandle the EXIF tag",
            Self::Fit => "Stretch a photo instead of padding it, or the reverse",
            Self::Nms => "Let a box hide those of other classes",
        }
    }

    pub fn kind(self) -> FaultKind {
        match self {
            Self::Rounding | Self::Quantisation | Self::Calibration => FaultKind::Quantisation,
            Self::Pruning => FaultKind::Pruning,
            Self::Normalisation => FaultKind::Normalisation,
            Self::Channels => FaultKind::ChannelOrder,
            Self::Padding | Self::CeilMode | Self::Relu6 => FaultKind::Operator,
            Self::Resize => FaultKind::Resize,
            Self::Crop | Self::Fit => FaultKind::Crop,
            Self::Nms => FaultKind::Nms,
            Self::Jpeg => FaultKind::Jpeg,
            Self::DeadClass => FaultKind::DeadClass,
            Self::Bias => FaultKind::BiasedLogit,
            Self::Swap => FaultKind::SwappedClasses,
            Self::Order => FaultKind::ClassOrder,
            Self::Wrap => FaultKind::WrappedLogits,
            Self::Layout => FaultKind::Layout,
            Self::Turn => FaultKind::Turn,
            Self::Exif => FaultKind::Exif,
        }
    }
}
