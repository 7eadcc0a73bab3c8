//! Makes a test set that misses many faults, for experiments.

use crate::config::{Settings, required};
use crate::observer::Observer;
use crate::open;
use crate::{Error, Result};

/// Writes the `keep` tests that the model gets right by the widest margin to `out`, in their order.
pub fn weaken(settings: &Settings, keep: usize, observer: &dyn Observer) -> Result<()> {
    let out = required(&settings.out, "out")?;
    open::with_options(settings, |options| {
        let context = open::context(options, open::Load::Tests, observer)?;
        let predictions = &context.predictions;
        let mut kept: Vec<usize> = (0..context.tests().len())
            .filter(|&test| predictions.right[test])
            .collect();
        if !(1..=kept.len()).contains(&keep) {
            return Err(Error::Input(format!(
                "--keep must be from 1 to {}, the number of tests that the model gets right",
                kept.len()
            )));
        }
        kept.sort_by(|&a, &b| predictions.margins[b].total_cmp(&predictions.margins[a]));
        kept.truncate(keep);
        kept.sort_unstable();
        Ok(context.tests().subset(&kept).save(out, None)?)
    })
}
