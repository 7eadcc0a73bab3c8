//! Times both forms of a convolution on a device, for a moment.

use std::sync::Arc;
use std::time::{Duration, Instant};

use burn_tensor::{Device, TensorData};
use mutaug_kernels::Window;

use crate::launch::Value;
use crate::linear::{Finish, Linear, Order};
use crate::queue::{Queue, Tuning};

// The convolution that is timed.
const SIDE: usize = 16;
const CHANNELS: usize = 32;
const KERNEL: usize = 3;
/// Its filters, from a width that fills a tile to one that hardly does.
const WIDTHS: [usize; 3] = [64, 16, 4];
/// Its images are multiplied by this until it takes long enough to be timed, or has the most.
const GROWTH: usize = 4;
const MAX_IMAGES: usize = 64;
const LONG_ENOUGH: Duration = Duration::from_millis(3);
/// About two for each processor of the largest GPUs.
const MIN_LARGE_TILES: usize = 256;

const TILED: Tuning = Tuning {
    min_tiled_columns: 0,
    min_large_tiles: MIN_LARGE_TILES,
    rate: f64::INFINITY,
};
const DIRECT: Tuning = Tuning {
    min_tiled_columns: usize::MAX,
    ..TILED
};

/// It takes about twenty launches and 10 MB.
pub fn tuning_for(device: &Device) -> Tuning {
    let widest = WIDTHS[0];
    let mut images = 1;
    let mut x = values(images, SIDE * SIDE * CHANNELS, device);
    // The first launch of a form compiles it.
    time(TILED, &x, widest);
    time(DIRECT, &x, widest);
    while images < MAX_IMAGES && time(TILED, &x, widest) < LONG_ENOUGH {
        images *= GROWTH;
        x = values(images, SIDE * SIDE * CHANNELS, device);
    }
    let times = WIDTHS.map(|width| [TILED, DIRECT].map(|form| time(form, &x, width)));
    let direct_wins = times.iter().position(|[tiled, direct]| direct < tiled);
    let operations = images * SIDE * SIDE * KERNEL * KERNEL * CHANNELS * widest;
    Tuning {
        min_tiled_columns: match direct_wins {
            None => 0,
            Some(0) => usize::MAX,
            // Halfway to the next width, at which the tiles won.
            Some(nth) => 2 * WIDTHS[nth],
        },
        rate: operations as f64 / times[0][0].min(times[0][1]).as_secs_f64(),
        ..TILED
    }
}

fn time(tuning: Tuning, x: &Value, width: usize) -> Duration {
    let device = x.device();
    let window = Window::square(KERNEL, 1, KERNEL / 2);
    let layer = Linear::convolution(window, 1, Order::ChannelsLast, [SIDE; 2], [CHANNELS, width]);
    let filters = values(1, width * KERNEL * KERNEL * CHANNELS, &device);
    let queue = Arc::new(Queue::new(tuning, Arc::new(|| ())));
    // A failure shows again at the first real use.
    _ = device.sync();
    let start = Instant::now();
    let _y = layer.map(|layer| layer.apply(&queue, x.clone(), filters, Finish::NONE));
    _ = device.sync();
    start.elapsed()
}

fn values(images: usize, size: usize, device: &Device) -> Value {
    let data = TensorData::new(vec![1f32; images * size], [1, images, size]);
    Value::from_data(data, device)
}
