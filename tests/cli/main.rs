//! The program, used as its users would.

mod augment;
mod bad_input;
mod devices;
#[cfg(unix)]
mod interruptions;
mod pre_training;
mod review;
mod stored;
mod studies;
mod support;
mod verify;
