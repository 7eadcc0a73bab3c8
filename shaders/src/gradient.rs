//! Puts a shader's result into burn's record of gradients.

use std::fmt;

use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::base::Checkpointer;
use burn_autodiff::checkpoint::strategy::NoCheckpointing;
use burn_autodiff::grads::Gradients;
use burn_autodiff::ops::{Backward, Ops};
use burn_cubecl::Cube;
use burn_cubecl::kernel::into_contiguous;

use crate::launch::{Buffer, Value, value};

/// The `result` of an operation on the `inputs`. `gradient` gets the position of an input and the
/// gradient by the result, and returns that by the input.
pub fn recorded<const N: usize>(
    inputs: [Value; N],
    result: Buffer,
    gradient: impl Fn(usize, &Buffer) -> Buffer + Send + 'static,
) -> Value {
    if !inputs.iter().any(Value::is_autodiff) {
        return value(result);
    }
    let nodes = inputs.map(|input| {
        let tracked = input.try_into_primitive::<Autodiff<Cube>>();
        tracked
            .expect("all inputs record gradients, or none")
            .node()
    });
    let step = Step(Box::new(gradient)).prepare::<NoCheckpointing>(nodes);
    Value::from_primitive::<Autodiff<Cube>>(step.compute_bound().stateless(result))
}

type Gradient = dyn Fn(usize, &Buffer) -> Buffer + Send;

struct Step(Box<Gradient>);

impl<const N: usize> Backward<Cube, N> for Step {
    type State = ();

    fn backward(self, step: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let by_result = into_contiguous(gradients.consume::<Cube>(&step.node));
        for (position, input) in step.parents.into_iter().enumerate() {
            if let Some(input) = input {
                gradients.register::<Cube>(input.id, self.0(position, &by_result));
            }
        }
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a shader")
    }
}
