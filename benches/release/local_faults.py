"""Next versions with a fault in some classes or images. No release mutant is a copy of any of them.

Each is the model with a few more nodes behind its logits, so it can be given as a file and as predictions.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper, numpy_helper

Array = NDArray[Any]
# An operator, and its inputs: the names of earlier values, or constants. The logits are "z", and step n gives "n".
Step = tuple[str, list[Any]]


def followed_by(model: ModelProto, steps: list[Step]) -> ModelProto:
    model = copy.deepcopy(model)
    graph = model.graph
    if graph.node[-1].op_type == "Softmax":
        graph.output[0].name = graph.node.pop().input[0]
    names = {"z": graph.output[0].name}
    for number, (operator, inputs) in enumerate(steps):
        read = []
        for position, value in enumerate(inputs):
            read.append(names[value] if isinstance(value, str) else f"fault/{number}/{position}")
            if not isinstance(value, str):
                graph.initializer.append(numpy_helper.from_array(np.asarray(value, np.float32), read[-1]))
        names[str(number)] = graph.output[0].name = f"fault/{number}"
        graph.node.append(helper.make_node(operator, read, [graph.output[0].name]))
    return model


def faults(logits: Array, seed: int) -> Iterator[tuple[str, list[Step]]]:
    """24 faults for a model with these logits on real data."""
    random = np.random.default_rng(seed)
    classes = logits.shape[1]
    same, none = np.eye(classes), np.zeros(classes)
    ordered = np.sort(logits, axis=1)
    spread = float((ordered[:, -1] - ordered[:, -2]).std())

    def some(count: int) -> Array:
        return np.asarray(random.choice(classes, count, replace=False))

    def only(chosen: Array) -> Array:
        return np.asarray(np.isin(np.arange(classes), chosen), float)

    def linear(matrix: Array, offsets: Array) -> list[Step]:
        return [("MatMul", ["z", matrix]), ("Add", ["0", offsets])]

    def chosen_images(scores: Array, share: float) -> list[Step]:
        """Step 3 is 1 for the outputs that are above the `scores` of all but this `share` of the images."""
        limit = np.quantile(scores, 1 - share)
        return [("Sub", ["z", limit]), ("Mul", ["0", 1e4]), ("Relu", ["1"]), ("Tanh", ["2"])]

    dead = only(some(2))
    yield "two-classes-masked", linear(np.diag(1 - dead), -1e4 * dead)
    yield "class-zeroed", linear(np.diag(1 - only(some(1))), none)
    yield "class-negated", linear(np.diag(1 - 2 * only(some(1))), none)
    for size in (-3, -1.5, -0.2, 0.2, 1.5, 3):
        yield f"two-biases{size:+}", linear(same, size * spread * only(some(2)))
    for size in (0.05, 0.3, 1):
        yield f"class-priors-{size}", linear(same, random.normal(none, size * spread))
    for gain in (0.25, 0.95, 2.5):
        yield f"class-gain-{gain}", linear(np.diag(1 + (gain - 1) * only(some(1))), none)
    order, moved = np.arange(classes), some(4)
    order[moved] = np.roll(moved, 1)
    yield "four-classes-rotated", linear(same[:, order], none)
    order[moved] = moved[::-1]
    yield "two-pairs-swapped", linear(same[:, order], none)
    first, second = some(2)
    order = np.arange(classes)
    order[first] = second
    yield "class-copied", linear(same[:, order], -0.01 * spread * only(first))
    mixed = same.copy()
    mixed[np.ix_([first, second], [first, second])] = [[0.45, 0.55], [0.55, 0.45]]
    yield "two-classes-blended", linear(mixed, none)
    for share in (0.05, 0.15):
        surest = chosen_images(ordered[:, -1], share)
        yield f"surest-{share}-zeroed", [*surest, ("Mul", ["3", "z"]), ("Sub", ["z", "4"])]
    yield "logits-saturated", [("Min", ["z", np.quantile(ordered[:, -1], 0.5)])]
    digits: list[Step] = [("Mul", ["z", 50]), ("Round", ["0"]), ("Sub", ["0", "1"])]
    yield "class-noisy", [*digits, ("Mul", ["2", 6 * spread * only(some(1))]), ("Add", ["z", "3"])]
    yield "logits-squashed", [("Div", ["z", 4 * spread]), ("Tanh", ["0"])]
