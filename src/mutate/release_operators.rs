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
    Resize,
    Crop,
    Jpeg,
}

/// Those that change the input come last, since they run together.
pub const OPERATORS: [ReleaseOperator; 12] = [
    ReleaseOperator::Rounding,
    ReleaseOperator::Quantisation,
    ReleaseOperator::Calibration,
    ReleaseOperator::Pruning,
    ReleaseOperator::Normalisation,
    ReleaseOperator::Channels,
    ReleaseOperator::Padding,
    ReleaseOperator::CeilMode,
    ReleaseOperator::Relu6,
    ReleaseOperator::Resize,
    ReleaseOperator::Crop,
    ReleaseOperator::Jpeg,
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
            Self::Crop => FaultKind::Crop,
            Self::Jpeg => FaultKind::Jpeg,
        }
    }
}
