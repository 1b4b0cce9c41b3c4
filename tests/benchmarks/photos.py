"""500 labelled photos: every second class of ImageNet, with a shorter side of 256 pixels.

python -m tests.benchmarks.photos SAMPLES FOLDER

SAMPLES is a clone of github.com/EliSchwartz/imagenet-sample-images, which has one photo of each class.
"""

import sys
from pathlib import Path

from PIL import Image

if __name__ == "__main__":
    samples, folder = map(Path, sys.argv[1:])
    files = sorted(samples.glob("n*.JPEG"))
    assert len(files) == 1000, "A file's place is its class, so none may be missing."
    for label in range(0, len(files), 2):
        image = Image.open(files[label]).convert("RGB")
        size = [round(side * 256 / min(image.size)) for side in image.size]
        target = folder / str(label) / f"{files[label].stem.partition('_')[2]}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        image.resize(size, Image.Resampling.BICUBIC).save(target, quality=88)
