//! Tests of import and export.

mod agreement;
mod models;
mod reading;
mod reference;
mod refusals;
mod support;
mod writing;
