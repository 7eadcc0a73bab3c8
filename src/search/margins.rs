//! How near an image is to what a search is after.

/// The weight of a healthy margin that falls short. Above 1, giving up healthy margin costs more
/// than the same loss of the mutant's margin gains.
pub const SHORTFALL_PENALTY: f32 = 2.0;

/// The margins of one image.
#[derive(Clone, Copy, Debug)]
pub struct Margins {
    /// The margin that unseen healthy models can be expected to keep.
    pub healthy_margin: f32,
    /// The mean margin of the mutant's guides, which should be negative. Without a mutant, it is
    /// the healthy margin.
    pub mutant_margin: f32,
    /// The lowest margin of the model and the healthy guides.
    pub lowest: f32,
}

impl Margins {
    /// One number to minimise.
    pub fn cost(self, least_margin: f32) -> f32 {
        let shortfall = (least_margin - self.healthy_margin).max(0.0);
        self.mutant_margin + SHORTFALL_PENALTY * shortfall
    }
}
