"""Re-created bugs: one sound PyTorch program for MNIST, and variants of it with one mistake each.

The kinds of mistake are those in DeepFD, DeepLocalize, defect4ML and CleanML, but none of this is from those data
sets. Each method of `Fixed` is the fixed version of the subclasses that override it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import prune


class Fixed:
    """Model A, trained as examples/recipes/lenet5.toml says."""

    epochs = 5
    batch_size = 64
    learning_rate = 0.003

    def data(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return x / 255, y

    def batch(self, x: Tensor) -> Tensor:
        return x

    def initialise(self, layer: nn.Conv2d | nn.Linear) -> None:
        nn.init.xavier_uniform_(layer.weight)

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, y)

    def optimiser(self, model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(model.parameters(), self.learning_rate, fused=True)

    def clear_gradients(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        optimiser.zero_grad()

    def schedule(self, optimiser: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
        return torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def release(self, layer: nn.Conv2d | nn.Linear) -> None:
        """Whatever happens to a layer between training and shipping."""

    def train(self, x: Tensor, y: Tensor) -> nn.Module:
        convolutions = nn.Conv2d(1, 6, 5, padding=2), nn.Conv2d(6, 16, 5, padding=2)
        dense = nn.Linear(784, 120), nn.Linear(120, 84), nn.Linear(84, 10)
        for layer in (*convolutions, *dense):
            self.initialise(layer)
            assert layer.bias is not None
            nn.init.zeros_(layer.bias)
        features = [part for layer in convolutions for part in (layer, nn.MaxPool2d(2), nn.ReLU())]
        model = nn.Sequential(*features, nn.Flatten(), dense[0], nn.ReLU(), dense[1], nn.ReLU(), dense[2])
        for layer in convolutions:
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)

        x, y = self.data(x.clone(), y.clone())
        optimiser = self.optimiser(model)
        batches = [batch for _ in range(self.epochs) for batch in torch.randperm(len(x)).split(self.batch_size)]
        schedule = self.schedule(optimiser, len(batches))
        for step, batch in enumerate(batches):
            self.clear_gradients(optimiser, step)
            self.loss(model(self.batch(x[batch])), y[batch]).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            for layer in (*convolutions, *dense):
                self.release(layer)
        return model.eval()


class SoftmaxBeforeCrossEntropy(Fixed):
    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(outputs.softmax(1), y)


class GradientsZeroedEveryEighthStep(Fixed):
    """Left over from gradient accumulation. Never zeroing them at all is too blatant to need a test."""

    def clear_gradients(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        if step % 8 == 0:
            optimiser.zero_grad()


class TrainedOnOtherScale(Fixed):
    """Training divides by the deviation, and serving does not."""

    def data(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return x / 255 / 0.3081, y


class LabelsMisalignedInPart(Fixed):
    """A lost row shifts the last twentieth of the labels by one."""

    def data(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        y[-len(y) // 20 :] = y[-len(y) // 20 :].roll(1)
        return x / 255, y


class MirroredDigits(Fixed):
    """An augmentation that was copied from a program for photos."""

    def batch(self, x: Tensor) -> Tensor:
        return torch.where(torch.rand(len(x), 1, 1, 1) < 0.2, x.flip(3), x)


class Duplicates(Fixed):
    """A bad join replaces half of the rows with copies of a few."""

    def data(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        rows = torch.cat([torch.arange(len(x) // 2), torch.randint(len(x) // 20, (len(x) // 2,))])
        return x[rows] / 255, y[rows]


class DirtyLabels(Fixed):
    """Look-alike digits are confused one time in ten."""

    def data(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        look_alike = torch.tensor([0, 7, 2, 5, 9, 3, 6, 1, 8, 4])
        return x / 255, torch.where(torch.rand(len(y)) < 0.1, look_alike[y], y)


class SchedulerSteppedTooOften(Fixed):
    """A decay that is meant for each epoch is applied after each batch."""

    def schedule(self, optimiser: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
        return torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.99)


class PenaltyInsteadOfDecay(Fixed):
    """AdamW's usual weight decay is given to Adam."""

    def optimiser(self, model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(model.parameters(), self.learning_rate, weight_decay=0.01, fused=True)


class FrozenFirstLayer(Fixed):
    """Left over from fine-tuning."""

    def optimiser(self, model: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(list(model.parameters())[2:], self.learning_rate, fused=True)


class OversizedInitialWeights(Fixed):
    def initialise(self, layer: nn.Conv2d | nn.Linear) -> None:
        nn.init.normal_(layer.weight, std=0.2)


class IntegerDivision(Fixed):
    """Training sees only black and white."""

    def data(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return (x // 128).float(), y


class CoarseQuantisation(Fixed):
    """Weights ship with four bits."""

    def release(self, layer: nn.Conv2d | nn.Linear) -> None:
        step = layer.weight.abs().max() / 7
        layer.weight.copy_((layer.weight / step).round() * step)


class Pruning(Fixed):
    """The smallest 40% of each layer's weights are dropped, with no training after that."""

    def release(self, layer: nn.Conv2d | nn.Linear) -> None:
        layer.weight.data = layer.weight.data.contiguous()
        prune.remove(prune.l1_unstructured(layer, "weight", 0.4), "weight")


# The bugs were assigned alternately, before any was run. Only the first half may inform work on the search.
HALVES = {"development": Fixed.__subclasses__()[0::2], "report": Fixed.__subclasses__()[1::2]}
