//! Says in today's keys what a config file of an earlier version stood for.

use mutaug_datasets::{Encoding, ReadOptions};

use super::settings::Settings;

/// Version 6 adds keys to version 5, and changes the meaning of none.
pub fn migrate(settings: &mut Settings, version: i64) {
    if version <= 4 {
        settings.encoding.get_or_insert(Encoding::GUESSED);
        settings.labels_from_zero = true;
        settings.train_from_start = settings.train_size.is_some();
    }
    if version <= 2 {
        settings.split.get_or_insert(ReadOptions::ALL_SPLITS.into());
        settings.allow_unmatched_names = true;
    }
    if version <= 1 {
        settings.no_release = true;
        settings.graded.get_or_insert(0);
        settings.photo_scale.get_or_insert(1);
    }
}
