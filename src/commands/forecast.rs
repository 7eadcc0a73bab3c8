//! Plans a run without doing it.

use crate::config::Settings;
use crate::family::pre_training::Forecast;
use crate::observer::Observer;
use crate::open;
use crate::pipeline::{Planned, Purpose, open_instances, plan_for};
use crate::store::with_earlier_settings;
use crate::{Error, Result};

/// What `augment` would do with these settings or, without `searches`, what `score` would.
pub fn forecast(settings: &Settings, searches: bool, observer: &dyn Observer) -> Result<Forecast> {
    // Opening a trainer makes its cache, and a forecast should leave nothing behind.
    let scratch = tempfile::tempdir()
        .map_err(|cause| Error::Internal(format!("cannot make a temporary folder: {cause}")))?;
    let settings = Settings {
        cache: Some(scratch.path().into()),
        ..with_earlier_settings(settings)?
    };
    open::with_options(&settings, |options| {
        let families = open::families(options, &[])?;
        let mut context = open::context(options, open::Load::Run, observer)?;
        if searches {
            open::add_pool(options, &mut context)?;
        }
        let mut forecast = match open_instances(options, &families, &context)? {
            Some(instances) => {
                Forecast::new(&instances, &plan_for(&instances, &families)?, searches)?
            }
            None => Forecast::default(),
        };
        let purpose = if searches {
            Purpose::Search
        } else {
            Purpose::Score
        };
        let planned = Planned::new(options, &families, &context, purpose)?;
        let (plan, _) = planned.forecast(options, &families, &context)?;
        if planned.drawn.is_empty() {
            forecast.search_seconds = searches.then_some(plan.seconds);
        } else {
            forecast.plan = Some(plan);
        }
        Ok(forecast)
    })
}
