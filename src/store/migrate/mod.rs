//! Works out what earlier releases did not store, or stored in another way, from what they did.

mod digests;
mod files;
mod identity;
mod margins;
mod set;

pub use digests::weights_digest;
pub use files::{result_files, set_files};
pub use identity::identity;
pub use set::is_final_set;

use crate::report::Report;
use crate::task::TaskKind;

pub fn report(report: &mut Report) {
    let model = &mut report.model;
    if let (None, Some(tolerance)) = (model.task, model.tolerance) {
        model.task = Some(TaskKind::Regress);
        model.right_answer = Some(format!("to within {tolerance}"));
    }
    model.task.get_or_insert(TaskKind::Classify);
    if let Some(search) = &mut report.search
        && search.control_images == 0
    {
        search.control_images = report.tests.generated;
    }
    if report.findings.is_empty() {
        report.judge();
    }
}
