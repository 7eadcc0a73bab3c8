//! Checks and times the devices of this machine.

use crate::config::Settings;
use crate::engine::{Devices, survey};
use crate::observer::{Observer, keep_going};
use crate::{Result, open};

/// Checks the CPU and each GPU on built-in graphs, and times them. It takes about a minute, and of
/// the `settings` it reads only `threads`.
pub fn devices(settings: &Settings, observer: &dyn Observer) -> Result<Devices> {
    let settings = Settings {
        threads: settings.threads,
        ..Settings::default()
    };
    open::with_options(&settings, |_| {
        survey(&|stage| {
            observer.stage(stage, 0);
            keep_going(observer)
        })
    })
}
