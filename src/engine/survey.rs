//! Checks and times the CPU and every adapter on the built-in graphs.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::adapter::adapters;
use super::auto::{Work, chosen_adapter};
use super::device::Engine;
use super::trial::{Activity, Sample, Scale, disagreement, seconds_each};
use crate::Result;

/// No timing begins after a device has had this long.
const TIME_FOR_EACH: Duration = Duration::from_secs(25);
/// A timing is left out if its least piece would take longer. It does several.
const MAX_SECONDS_PER_PIECE: f64 = 1.0;
const INSTANCES: usize = 8;

/// The devices of this machine. Its text is a table for a bug report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Devices {
    /// The CPU, and then each adapter.
    pub devices: Vec<DeviceTrial>,
}

/// What has been found out about one device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceTrial {
    /// `cpu` or `wgpu`.
    pub backend: String,
    /// The adapter's name, or a description of the CPU.
    pub name: String,
    /// An adapter's kind, graphics API and driver.
    pub driver: Option<String>,
    /// Whether its outputs, gradients and NaNs are the CPU's, within rounding. The CPU's own kernels
    /// are compared with burn's.
    pub agrees: bool,
    /// What it got wrong, or how it failed.
    pub problem: Option<String>,
    /// Whether `auto` would take it for a long run on a ResNet-18.
    pub chosen: bool,
    /// For each built-in graph, unless it disagrees.
    pub rates: Vec<Rates>,
}

/// Work in a second. A rate is missing if the device is too slow to be timed quickly.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Rates {
    /// The model that the graph is shaped like.
    pub graph: String,
    /// Pairs of a mutant and an image.
    pub scoring: Option<f64>,
    /// Gradient steps of one image, without their rendering.
    pub search: Option<f64>,
    /// Images that an instance learns from, summed over eight instances.
    pub training: Option<f64>,
}

/// `on_start` gets the name of each device, and of each graph on it, and can stop the survey.
pub fn survey(on_start: &dyn Fn(&str) -> Result<()>) -> Result<Devices> {
    let cpu = Engine::cpu();
    let mut devices = vec![DeviceTrial::new("cpu", cpu.name(), None)];
    devices[0].measure(Ok(cpu.clone()), &Engine::flex(), on_start)?;
    let adapters = adapters();
    for adapter in adapters {
        let driver = format!("{:?}, {}", adapter.kind, adapter.driver);
        let mut trial = DeviceTrial::new("wgpu", adapter.name.clone(), Some(driver));
        trial.measure(Engine::for_trial(adapter), &cpu, on_start)?;
        devices.push(trial);
    }
    let chosen = chosen_adapter(Work {
        graph: &Sample::ResNet.graph(Scale::Full),
        activity: Activity::Inference,
        amount: f64::INFINITY,
    });
    let position = chosen.and_then(|own| adapters.element_offset(own));
    devices[position.map_or(0, |position| position + 1)].chosen = true;
    Ok(Devices { devices })
}

impl DeviceTrial {
    fn new(backend: &str, name: String, driver: Option<String>) -> Self {
        Self {
            backend: backend.into(),
            name,
            driver,
            agrees: false,
            problem: None,
            chosen: false,
            rates: Vec::new(),
        }
    }

    /// A failure of the device is a finding, and no error.
    fn measure(
        &mut self,
        engine: Result<Engine>,
        reference: &Engine,
        on_start: &dyn Fn(&str) -> Result<()>,
    ) -> Result<()> {
        let end = Instant::now() + TIME_FOR_EACH;
        let result = engine.and_then(|engine| {
            on_start(&format!("Checking {}", self.name))?;
            for sample in Sample::ALL {
                let graph = sample.graph(Scale::Small);
                if let Some(what) = disagreement(&engine, reference, &graph, true)? {
                    self.problem = Some(format!("its {what} on {} differ", sample.name()));
                    return Ok(());
                }
            }
            self.agrees = true;
            for sample in Sample::ALL {
                on_start(&format!("Timing {}", sample.name()))?;
                self.rates.push(Rates::of(&engine, sample, end)?);
            }
            Ok(())
        });
        match result {
            Err(crate::Error::Interrupted) => return result,
            Err(cause) => self.problem = Some(cause.to_string()),
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Rates {
    fn of(engine: &Engine, sample: Sample, end: Instant) -> Result<Self> {
        let graph = sample.graph(Scale::Full);
        let rate = |activity: Activity| {
            let least = engine.least_seconds(activity.least_operations(&graph));
            let is_affordable = least <= MAX_SECONDS_PER_PIECE && Instant::now() < end;
            let seconds = is_affordable.then(|| seconds_each(engine, &graph, activity));
            seconds.transpose().map(|each| each.map(f64::recip))
        };
        Ok(Self {
            graph: sample.name().into(),
            scoring: rate(Activity::Scoring)?,
            search: rate(Activity::Search)?,
            training: rate(Activity::Training {
                instances: INSTANCES,
            })?,
        })
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let system = std::env::consts::OS;
        writeln!(out, "mutaug {} on {system}\n", env!("CARGO_PKG_VERSION"))?;
        for (number, device) in self.devices.iter().enumerate() {
            write!(out, "{}. {}: {}", number + 1, device.backend, device.name)?;
            if let Some(driver) = &device.driver {
                write!(out, " ({driver})")?;
            }
            match &device.problem {
                Some(problem) => write!(out, ". It cannot be used: {problem}.")?,
                None => write!(out, ". Its answers are right.")?,
            }
            let choice = " `auto` takes it for a ResNet-18.";
            writeln!(out, "{}", if device.chosen { choice } else { "" })?;
        }
        writeln!(
            out,
            "\n| Device | Graph     |    Scoring |     Search |   Training |"
        )?;
        writeln!(
            out,
            "|--------|-----------|-----------:|-----------:|-----------:|"
        )?;
        for (number, device) in self.devices.iter().enumerate() {
            for rates in &device.rates {
                write!(out, "| {:<6} | {:<9} |", number + 1, rates.graph)?;
                for rate in [rates.scoring, rates.search, rates.training] {
                    let rate = rate.map_or("too slow".into(), |rate| format!("{rate:.0}"));
                    write!(out, " {rate:>10} |")?;
                }
                writeln!(out)?;
            }
        }
        write!(
            out,
            "\nIn a second: images that meet a mutant, gradient steps of one image, and images \
             that are learnt from."
        )
    }
}
