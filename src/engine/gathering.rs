//! Searches that run side by side each ask for a few gradients at a time. A GPU takes all that have
//! gathered while it was busy in one go, and the searches that it has served render meanwhile.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::burn_device::BurnDevice;
use super::driver::Driver;
use super::outputs::WithGradients;
use super::tensor::{Differentiation, input_gradients};
use crate::{Error, Result};

struct Request {
    driver: Arc<Driver>,
    parts: Vec<Differentiation>,
    reply: Sender<Result<Vec<WithGradients>>>,
}

pub fn differentiate(
    device: &BurnDevice,
    parts: Vec<Differentiation>,
) -> Result<Vec<WithGradients>> {
    let Some(gpu) = &device.gpu else {
        return input_gradients(&parts);
    };
    let (reply, answer) = mpsc::channel();
    let driver = gpu.driver.clone();
    waiting().push(Request {
        driver: driver.clone(),
        parts,
        reply,
    });
    gpu.driver.send(move || serve(&driver));
    gpu.driver.wait_for(&answer)?
}

fn serve(driver: &Arc<Driver>) {
    let mut parts = Vec::new();
    let mut replies = Vec::new();
    for request in waiting().extract_if(.., |request| Arc::ptr_eq(&request.driver, driver)) {
        replies.push((request.reply, request.parts.len()));
        parts.extend(request.parts);
    }
    if replies.is_empty() {
        return;
    }
    let mut results = driver.checked(|| input_gradients(&parts));
    for (reply, count) in replies {
        // Whoever has stopped waiting needs no answer.
        _ = reply.send(match &mut results {
            Ok(results) => Ok(results.drain(..count).collect()),
            Err(cause) => Err(Error::Input(cause.to_string())),
        });
    }
}

fn waiting() -> MutexGuard<'static, Vec<Request>> {
    static WAITING: Mutex<Vec<Request>> = Mutex::new(Vec::new());
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}
