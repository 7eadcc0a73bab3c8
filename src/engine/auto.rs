//! `--device auto`: a GPU is taken if it has given the CPU's answers in less time.

use etcetera::BaseStrategy;
use mutaug_kernels::LANES;
use serde::{Deserialize, Serialize};

use super::adapter::{Adapter, adapters};
use super::burn_device::{GpuKind, Memory};
use super::device::{Device, DeviceChoice, Engine};
use super::trial::{Activity, disagreement, seconds_each};
use crate::Result;
use crate::memo::Memo;
use crate::model::Graph;

/// Starting a driver and compiling shaders takes a few seconds, which shorter work cannot repay.
const MIN_SECONDS: f64 = 5.0;
/// Timing the CPU takes about two of its batches, which less than this many cannot repay.
const MIN_BATCHES: usize = 10;
/// Timings vary by about this factor, and the CPU has the advantage of repeatable results.
const MIN_GAIN: f64 = 1.25;
/// An adapter is spared the real model if its best layer is this many times slower than the CPU,
/// and the passes of a trial would be a long wait.
const HOPELESS_LOSS: f64 = 10.0;
const PASSES_OF_TRIAL: f64 = 50.0;

/// What a device is wanted for.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub graph: &'a Graph,
    pub activity: Activity,
    /// About how many units of the activity there are.
    pub amount: f64,
}

/// What a trial has found on an adapter.
#[derive(Serialize, Deserialize)]
enum Finding {
    SecondsEach(f64),
    Hopeless,
    Disagrees(String),
}

/// Trials, which are kept in the user's cache folder.
struct Trials<'a> {
    work: Work<'a>,
    memo: Memo,
}

impl Engine {
    pub fn open_for(choice: DeviceChoice, work: Work) -> Result<Self> {
        match (choice.device, choice.gpu) {
            (Device::Auto, None) => Ok(choose(choice, work)),
            _ => Self::named(choice),
        }
    }
}

fn choose(choice: DeviceChoice, work: Work) -> Engine {
    let trials = Trials::of(work);
    let is_resumed_on_gpu = choice.first == Some(Device::Wgpu);
    let is_worth_a_look =
        may_have_gpu() && (is_resumed_on_gpu || choice.first.is_none() && trials.are_worthwhile());
    let mut remarks = Vec::new();
    for adapter in is_worth_a_look.then(hardware).into_iter().flatten() {
        let opened = trials.judge(adapter, is_resumed_on_gpu).and_then(|()| {
            let max_bytes = choice.gpu_memory_bytes;
            adapter.open(Memory::Measured { max_bytes })
        });
        match opened {
            Ok(device) => return Engine::on_burn(device).automatic(remarks),
            Err(cause) => remarks.push(format!("{} is not used: {cause}.", adapter.name)),
        }
    }
    Engine::cpu().automatic(remarks)
}

/// The adapter that is taken for this `work`, if any is.
pub fn chosen_adapter(work: Work) -> Option<&'static Adapter> {
    let trials = Trials::of(work);
    hardware().find(|adapter| trials.judge(adapter, false).is_ok())
}

fn hardware() -> impl Iterator<Item = &'static Adapter> {
    let all = adapters().iter();
    all.filter(|adapter| adapter.kind != GpuKind::Software)
}

impl<'a> Trials<'a> {
    fn of(work: Work<'a>) -> Self {
        // Other weights take the same time.
        let layers = Vec::from_iter(work.graph.nodes.iter().map(|node| &node.shape));
        let context = format!("{} {:?} {layers:?}", Engine::cpu().name(), work.activity);
        let memo = etcetera::choose_base_strategy().map(|folders| {
            Memo::new(
                folders.cache_dir().join("mutaug/trials"),
                context.as_bytes(),
            )
        });
        Self {
            work,
            memo: memo.unwrap_or_default(),
        }
    }

    fn are_worthwhile(&self) -> bool {
        let amount = self.work.amount;
        amount >= (MIN_BATCHES * LANES * rayon::current_num_threads()) as f64
            && self.on_cpu().is_ok_and(|each| each * amount >= MIN_SECONDS)
    }

    fn on_cpu(&self) -> Result<f64> {
        let time = || seconds_each(&Engine::cpu(), self.work.graph, self.work.activity);
        self.memo.get_or("cpu", time)
    }

    /// Fails with the reason to leave the `adapter` alone.
    fn judge(&self, adapter: &Adapter, accepts_any_speed: bool) -> Result<(), String> {
        let on_cpu = self.on_cpu().map_err(|cause| cause.to_string())?;
        let name = format!("{} {}", adapter.name, adapter.driver);
        // A failure is not kept, since the adapter may only be busy.
        let finding = self.memo.get_or(&name, || self.try_out(adapter, on_cpu));
        match finding.map_err(|cause| cause.to_string())? {
            Finding::Disagrees(what) => Err(format!("it differs from the CPU in its {what}")),
            Finding::SecondsEach(each) if accepts_any_speed || MIN_GAIN * each < on_cpu => Ok(()),
            _ => Err("it was no faster in a trial".into()),
        }
    }

    fn try_out(&self, adapter: &Adapter, on_cpu: f64) -> Result<Finding> {
        let Work {
            graph, activity, ..
        } = self.work;
        let gpu = Engine::for_trial(adapter)?;
        let least = gpu.least_seconds(graph.operations());
        if least > HOPELESS_LOSS * on_cpu && PASSES_OF_TRIAL * least > MIN_SECONDS {
            return Ok(Finding::Hopeless);
        }
        let trains = matches!(activity, Activity::Training { .. });
        Ok(match disagreement(&gpu, &Engine::cpu(), graph, trains)? {
            Some(what) => Finding::Disagrees(what.into()),
            None => Finding::SecondsEach(seconds_each(&gpu, graph, activity)?),
        })
    }
}

/// On Linux, every GPU driver has a device file. Without one, asking the drivers only costs time
/// and makes them print errors.
fn may_have_gpu() -> bool {
    let names_driver = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"]
        .iter()
        .any(|variable| std::env::var_os(variable).is_some());
    if !cfg!(target_os = "linux") || names_driver {
        return true;
    }
    let Ok(files) = std::fs::read_dir("/dev") else {
        return true;
    };
    files
        .flatten()
        .any(|file| is_gpu_file(&file.file_name().to_string_lossy()))
}

fn is_gpu_file(name: &str) -> bool {
    const PREFIXES: [&str; 6] = ["dri", "nv", "dxg", "mali", "kgsl", "galcore"];
    // These begin like the files of NVIDIA's driver.
    let is_storage = name.starts_with("nvme") || name == "nvram";
    !is_storage && PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
