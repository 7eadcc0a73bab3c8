//! Which instances judge, guide and screen.

use std::ops::Range;

// The numbers of trained instances lie far apart, so that an instance keeps its role, and its place
// in the cache, when `--instances` changes.
const FIRST_GUIDE: usize = 1000;
const FIRST_SCREEN: usize = 2000;
const FIRST_SPARE: usize = 3000;

/// The numbers of the instances in each role. They never overlap.
#[derive(Clone, Debug)]
pub struct Roles {
    pub judges: Range<usize>,
    pub guides: Range<usize>,
    pub screens: Range<usize>,
    /// Further healthy instances, from which placebos are drawn.
    pub spare: Range<usize>,
}

impl Roles {
    /// The number of guides and screens of one program.
    pub fn panel_size(&self) -> usize {
        self.guides.len() + self.screens.len()
    }

    /// The number of judges, guides and screens of one program.
    pub fn total(&self) -> usize {
        self.judges.len() + self.panel_size()
    }

    /// For every four judges there are two guides and one screen.
    pub(super) fn for_training(judges: usize, with_placebos: bool) -> Self {
        let guides = judges.div_ceil(2);
        let screens = judges.div_ceil(4);
        // A few more than one placebo needs, so that the placebos are not all made of the same
        // ones.
        let spare = if with_placebos {
            judges + guides + 2 * screens
        } else {
            0
        };
        Self {
            judges: 0..judges,
            guides: FIRST_GUIDE..FIRST_GUIDE + guides,
            screens: FIRST_SCREEN..FIRST_SCREEN + screens,
            spare: FIRST_SPARE..FIRST_SPARE + spare,
        }
    }

    /// Splits the first `each` files of every program in the same proportions: of seven, two guide
    /// and one screens. The rest of the `healthy` ones are spare if they are enough for a placebo.
    pub(super) fn for_files(each: usize, healthy: usize) -> Self {
        let guides = (2 * each / 7).max(1);
        let screens = (each / 7).max(1);
        let judges = each - guides - screens;
        let spare_end = if healthy >= 2 * each { healthy } else { each };
        Self {
            judges: 0..judges,
            guides: judges..judges + guides,
            screens: judges + guides..each,
            spare: each..spare_end,
        }
    }
}
