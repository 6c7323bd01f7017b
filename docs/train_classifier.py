"""Trains the tutorial's classifier on a folder per class. Nothing in it knows about plausi.

example: python train_classifier.py lights/train lights.onnx
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

SIDE, BATCH, STEPS = 32, 32, 600

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("output", type=Path)
given = parser.parse_args()

files = sorted(file for file in given.folder.glob("*/[!.]*") if file.suffix.lower() in (".png", ".jpg", ".jpeg"))
names = sorted({file.parent.name for file in files})
if len(names) < 2:
    parser.error(f"{given.folder} needs a folder of PNG or JPEG images for each class")
pixels = [Image.open(file).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR) for file in files]
images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2) / 255
labels = torch.tensor([names.index(file.parent.name) for file in files])

torch.manual_seed(0)
model = nn.Sequential()
for before, after in ((3, 8), (8, 16), (16, 32)):
    model.extend([nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)])
model.extend([nn.Flatten(), nn.Linear(32 * (SIDE // 8) ** 2, 64), nn.ReLU(), nn.Linear(64, len(names))])

optimiser = torch.optim.AdamW(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
rarity = 1 / labels.bincount()[labels]  # yellow lights are rare, so draw each class equally often
for _ in range(STEPS):
    rows = torch.multinomial(rarity, BATCH, replacement=True)
    brightness = 0.7 + 0.6 * torch.rand(BATCH, 1, 1, 1)
    loss = nn.functional.cross_entropy(model((images[rows] * brightness).clamp(0, 1)), labels[rows])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()

warnings.simplefilter("ignore", DeprecationWarning)  # torch's newer exporter needs another package
torch.onnx.export(model.eval(), (images[:1],), given.output, dynamo=False)
print(f"wrote {given.output}, with the classes {', '.join(names)}")
