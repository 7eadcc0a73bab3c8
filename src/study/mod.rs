//! Experiments for researchers. Each writes its tables as CSV and JSON, and its plots as SVG, to
//! the folder `settings.out`. The same call resumes an interrupted study.

mod balance;
mod chart;
mod context;
mod detection;
mod estimate;
mod findings;
mod folder;
mod leave_one_out;
mod placebos;
mod realism;
mod similarity;
mod strategies;

pub use balance::{Samples, balance};
pub use detection::detection;
pub use findings::Findings;
pub use leave_one_out::leave_one_out;
pub use placebos::placebos;
pub use realism::realism;
pub use strategies::{Trials, strategies};
