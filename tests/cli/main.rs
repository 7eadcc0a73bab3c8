//! The program, used as its users would.

mod adaptive;
mod augment;
mod bad_input;
mod carry;
mod devices;
mod encodings;
mod extensions;
mod fine_tuning;
mod harm;
mod help;
mod identity;
mod images;
#[cfg(unix)]
mod interruptions;
mod judge;
#[cfg(unix)]
mod kill_margin;
mod limits;
mod manual;
mod marks;
mod models;
#[cfg(unix)]
mod ownership;
mod places;
mod pool;
mod pre_training;
mod predictions;
mod provenance;
mod review;
mod setup;
mod soundness;
mod stored;
mod studies;
mod support;
mod transactions;
mod verdicts;
mod verify;
