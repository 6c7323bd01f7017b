"""The paper's classifier in torch, and the recipe that trains it."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

SIDE = 32
_BATCH = 64


def network(classes: int, hidden: int = 384) -> nn.Sequential:
    """Three blocks of two convolutions, then one dense layer, with dropout after each."""
    layers: list[nn.Module] = []
    for before, after in ((3, 16), (16, 48), (48, 96)):
        for channels in (before, after):
            layers += [nn.Conv2d(channels, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        layers += [nn.MaxPool2d(2), nn.Dropout(0.15)]
    flat = 96 * (SIDE // 8) ** 2
    layers += [nn.Flatten(), nn.Linear(flat, hidden), nn.ReLU(), nn.Dropout(0.5), nn.Linear(hidden, classes)]
    return nn.Sequential(*layers)


def as_input(images: NDArray[np.uint8]) -> Tensor:
    """N x H x W x 3 bytes as the network's N x 3 x H x W in 0..1."""
    return torch.from_numpy(images).permute(0, 3, 1, 2).float() / 255


def _augment(batch: Tensor) -> Tensor:
    """A random rotation, zoom, shear, shift and brightness for each image."""

    def around_zero(reach: float, *shape: int) -> Tensor:
        return (torch.rand(len(batch), *shape) * 2 - 1) * reach

    angle, zoom = around_zero(0.2), 1 + around_zero(0.12)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    linear = turn * zoom.view(-1, 1, 1) + around_zero(0.06, 2, 2)
    affine = torch.cat([linear, around_zero(0.15, 2, 1)], 2)
    grid = functional.affine_grid(affine, list(batch.shape), align_corners=False)
    moved = functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)
    return (moved * around_zero(0.6, 1, 1, 1).exp()).clamp(0, 1)


def train(images: NDArray[np.uint8], labels: NDArray[np.int64], epochs: int) -> nn.Sequential:
    torch.manual_seed(0)
    model = network(int(labels.max()) + 1).to(memory_format=torch.channels_last)
    steps = len(images) // _BATCH
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=epochs * steps)
    for _ in tqdm(range(epochs), unit="epoch"):
        for rows in torch.randperm(len(images))[: steps * _BATCH].view(steps, _BATCH).numpy():
            batch = _augment(as_input(images[rows])).contiguous(memory_format=torch.channels_last)
            loss = functional.cross_entropy(model(batch), torch.from_numpy(labels[rows]))
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()
    return model.eval()


def save_onnx(model: nn.Module, path: Path) -> None:
    torch.onnx.export(
        model.to(memory_format=torch.contiguous_format),
        (torch.zeros(1, 3, SIDE, SIDE),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=13,
        dynamo=False,
    )
