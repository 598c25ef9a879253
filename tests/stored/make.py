"""Writes a sample of all that the installed release stores: `python make.py format-N.tar.xz`.

It works in /example, as tracking data holds absolute paths. The networks are toys and the data is simulated.
"""

import os
import shutil
import string
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest.mock import patch

import timm
from transformers import CLIPConfig, CLIPModel, CLIPTokenizer

import mozzie

YOLO = """
import torch
from ultralytics.nn.tasks import DetectionModel
layers = {"nc": 1, "reg_max": 4, "backbone": [[-1, 1, "Conv", [8, 3, 2]]] * 3, "head": [[[2], 1, "Detect", ["nc"]]]}
torch.save({"model": DetectionModel(layers, verbose=False).half(), "train_args": {"imgsz": 64}}, "tiny.pt")
"""
COMMON = """
profile: quick
pretrained: false
image_size: 32
folds: 3
max_folds: 1
site_folds: 2
explain: false
precision: float32
learning_rate: 0.001
"""
PHOTOS = """
extends: vectorbrain
backbone: test_efficientnet
head_width: 8
max_epochs: 10
batch_size: 8
detector: {model: tiny.pt, image_size: 64, epochs: 150, batch_size: 8, learning_rate: 0.01}
"""
VIDEOS = """
extends: dengue
frozen_depth: 0
max_epochs: 2
clip.model: clip
view: {mask: background, frames: 3}
"""


def compressible(*arguments, create=timm.create_model, **options):
    """A backbone with two values to a filter bank. It stays frozen, so it packs into a few kilobytes."""
    backbone = create(*arguments, **options)
    for weights in backbone.parameters():
        if weights.ndim == 4:
            weights.data = weights.sign() * (2 / weights[0].numel()) ** 0.5
    return backbone


def write_clip():
    letters = [*string.ascii_lowercase, *string.digits, "-"]
    words = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": len(words), "bos_token_id": len(words) - 2, "eos_token_id": len(words) - 1}
    vision = {"image_size": 32, "patch_size": 8}
    CLIPModel(CLIPConfig(text_config=tower | text, vision_config=tower | vision, projection_dim=8)).save_pretrained(
        "clip"
    )
    CLIPTokenizer(vocab={word: number for number, word in enumerate(words)}, merges=[]).save_pretrained("clip")


def main():
    archive, root = Path(sys.argv[1]).resolve(), Path("/example")
    root.mkdir()
    os.chdir(root)
    subprocess.run([sys.executable, "-c", YOLO], check=True)
    write_clip()
    Path("mine.yaml").write_text(PHOTOS + COMMON)
    Path("cages.yaml").write_text(VIDEOS + COMMON)
    photos = mozzie.simulate_photos("photos", specimens=14, size=48)
    videos = mozzie.simulate_videos("videos", cohorts_per_class=3, videos_per_cohort=1, seconds=1, size=(64, 48))
    for media, config, table in ("photo", "mine.yaml", photos), ("video", "cages.yaml", videos):
        with patch("timm.create_model", compressible):
            mozzie.train(config, table, f"{media}_run", variant="full")
        mozzie.predict(f"{media}_run/model", [f"{media}s/labels.csv"], f"{media}_answers.csv", detect=True)
    # No release reads these back.
    unread = "./clip", "./mlruns/artifacts", "./photo_run/report.html", "./video_run/report.html"
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        packed.add(".", filter=lambda entry: None if entry.name in unread else entry)
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
