"""Training many networks at once with AdamW: padded to one shape, stacked, and stepped by batched products."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sciml_opt.surrogates.neural.network import ACTIVATIONS, Shape


@dataclass(frozen=True)
class Learner:
    shape: Shape
    rate: float
    batch: int
    decay: float
    # Weights and Adam's two moments, (3, size), after `steps` steps.
    state: Tensor
    steps: int = 0

    @classmethod
    def new(cls, shape: Shape, rate: float, batch: int, decay: float, seed: int) -> "Learner":
        return cls(
            shape, rate, batch, decay, torch.nn.functional.pad(shape.initial(seed)[None], (0, 0, 0, 2))
        )


# For a learner's number and a range of its steps, the rows of each step's batch: (steps, batch).
Batches = Callable[[int, int, int], Tensor]


def _places(shape: Shape, padded: Shape) -> Tensor:
    """Where each of a network's weights lies in the padded one's vector."""
    room = padded.matrices(torch.arange(padded.size))
    room = [*room[: shape.depth], room[-1]]
    parts = [
        torch.cat([m[: rows - 1], m[-1:]])[:, :columns]
        for m, (rows, columns) in zip(room, shape.layers, strict=True)
    ]
    return torch.cat([part.flatten() for part in parts])


def _repeat(step: Callable[[], None], count: int, device: torch.device) -> None:
    """On a GPU the step is recorded once and replayed, since launching its small kernels is most of its cost."""
    if device.type != "cuda" or count < 10:
        for _ in range(count):
            step()
        return
    with torch.cuda.device(device):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            _repeat(step, 3, device)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph):
            step()
        for _ in range(count - 3):
            graph.replay()


def _train_stack(learners: Sequence[Learner], data: Tensor, rows: Tensor, fade: int) -> list[Learner]:
    """`rows` is (steps, learners, batch). With `fade`, the rate falls to zero over that many steps."""
    device, shapes = data.device, [learner.shape for learner in learners]
    padded = Shape(shapes[0].inputs, max(s.depth for s in shapes), max(s.width for s in shapes), "")
    places = [_places(shape, padded).to(device) for shape in shapes]
    state = data.new_zeros(3, len(learners), padded.size)
    for k, learner in enumerate(learners):
        state[:, k, places[k]] = learner.state.to(device)
    weights, first, second = state
    rate, decay, steps = data.new_tensor([(k.rate, k.decay, k.steps) for k in learners]).T[..., None].clone()

    def among(chosen: list[bool]) -> Tensor | None:
        return None if all(chosen) else torch.tensor(chosen, device=device)[:, None, None]

    kinds = {
        name: among([s.activation == name for s in shapes])
        for name in dict.fromkeys(s.activation for s in shapes)
    }
    deep = [among([s.depth > k for s in shapes]) for k in range(padded.depth)]
    gradient, cursor = torch.zeros_like(weights), torch.zeros(1, dtype=torch.long, device=device)
    matrices, gradients = padded.matrices(weights), padded.matrices(gradient)

    def activated(z: Tensor) -> tuple[Tensor, Tensor]:
        h = slope = z
        for name, chosen in kinds.items():
            own = ACTIVATIONS[name][0](z)
            own_slope = ACTIVATIONS[name][1](z, own)
            h, slope = (
                (own, own_slope)
                if h is z or chosen is None
                else (own.where(chosen, h), own_slope.where(chosen, slope))
            )
        return h, slope

    def step() -> None:
        batch = data[rows.index_select(0, cursor)[0]]
        inputs, slopes = [batch[..., :-1]], []
        for matrix, used in zip(matrices, deep, strict=False):
            h, slope = activated(torch.baddbmm(matrix[:, -1:], inputs[-1], matrix[:, :-1]))
            inputs.append(h if used is None else h.where(used, inputs[-1]))
            slopes.append(slope if used is None else slope * used)
        error = torch.baddbmm(matrices[-1][:, -1:] - batch[..., -1:], inputs[-1], matrices[-1][:, :-1])
        through = back = error * (2 / rows.shape[2])
        for k in range(padded.depth, -1, -1):
            gradients[k].copy_(torch.cat([inputs[k].mT @ back, back.sum(1, keepdim=True)], 1))
            if k:
                below = back @ matrices[k][:, :-1].mT
                used = deep[k] if k < padded.depth else None
                through = below if used is None else below.where(used, through)
                back = through * slopes[k - 1]

        cursor.add_(1)
        steps.add_(1)
        now = rate * (steps * (math.pi / 2 / fade)).cos().square() if fade else rate
        first.lerp_(gradient, 0.1)
        second.lerp_(gradient.square_().add_(1e-30), 0.001)
        unbiased = (1 - 0.999**steps).sqrt()
        size = now * unbiased / (1 - 0.9**steps)
        weights.mul_(1 - now * decay).sub_(torch.div(first, second.sqrt().add_(1e-8 * unbiased)).mul_(size))

    _repeat(step, len(rows), device)
    return [
        replace(learner, state=state[:, k, places[k]].cpu(), steps=learner.steps + len(rows))
        for k, learner in enumerate(learners)
    ]


def _within_memory(learners: Sequence[Learner], data: Tensor, rows: Tensor, fade: int) -> list[Learner]:
    try:
        return _train_stack(learners, data, rows.to(data.device), fade)
    except torch.OutOfMemoryError:
        if len(learners) == 1:
            raise
    # Out here the failed attempt's tensors have been let go.
    halves = slice(len(learners) // 2), slice(len(learners) // 2, None)
    return [
        learner for half in halves for learner in _within_memory(learners[half], data, rows[:, half], fade)
    ]


def train(
    learners: Sequence[Learner], until: Sequence[int], data: Tensor, batches: Batches, fade: bool = False
) -> list[Learner]:
    """Each learner, taken on to its step in `until`. `data` holds the inputs and then the target, on the device."""
    learners = list(learners)

    def stack_of(k: int) -> tuple[int, ...]:
        # Padding is free on a GPU. A CPU pays for it, so there only networks of a similar size share a stack.
        return learners[k].batch, data.device.type == "cpu" and learners[k].shape.size.bit_length() // 2

    for _, group in itertools.groupby(sorted(range(len(learners)), key=stack_of), key=stack_of):
        members = list(group)
        while members := [k for k in members if learners[k].steps < until[k]]:
            count = min(min(until[k] - learners[k].steps for k in members), 2_000)
            rows = torch.stack([batches(k, learners[k].steps, count) for k in members], 1)
            trained = _within_memory([learners[k] for k in members], data, rows, fade * max(until))
            for k, learner in zip(members, trained, strict=True):
                learners[k] = learner
    return learners
