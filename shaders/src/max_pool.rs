//! Max pooling in which a plane of NaNs stays one.

use mutaug_kernels::Window;

use crate::gradient::recorded;
use crate::launch::{Buffer, Shader, THREADS, Value, buffer, dims, empty, launch};

/// Pools `x`, whose elements are `[.., height, width, inner]`.
///
/// # Panics
/// If the window does not fit the input.
pub fn max_pool(x: Value, [height, width, inner]: [usize; 3], window: &Window) -> Value {
    let output = window.output([height, width]).expect("the window fits");
    let pairs = [
        [height, width],
        output,
        window.kernel,
        window.stride,
        window.dilation,
        window.pad_before,
    ];
    let run = move |x: &Buffer, by_y: Option<&Buffer>, dims: [usize; 3]| {
        let count = dims.iter().product::<usize>();
        let sizes = pairs.into_iter().flatten().chain([inner, count]);
        let parameters = Vec::from_iter(sizes.map(|size| size as u32));
        let out = empty(x, dims);
        let shader = MaxPool {
            is_backward: by_y.is_some(),
        };
        let buffers = [x, by_y.unwrap_or(x), &out];
        launch(shader, count.div_ceil(THREADS), &buffers, &parameters);
        out
    };
    let input = buffer(x.clone());
    let [members, images, size] = x.dims();
    let pooled_size = size / (height * width) * output[0] * output[1];
    let y = run(&input, None, [members, images, pooled_size]);
    recorded([x], y, move |_, by_y| run(&input, Some(by_y), dims(&input)))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct MaxPool {
    is_backward: bool,
}

impl Shader for MaxPool {
    fn text(&self) -> String {
        let main = include_str!("wgsl/max_pool.wgsl");
        format!("const BACKWARD = {};\n{main}", self.is_backward)
    }
}
