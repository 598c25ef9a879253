"""A model folder that needs no training: red is one Aedes, green another, and blue is Culex."""

import numpy as np
import onnx
from PIL import Image
from safetensors.numpy import save

from mozzie.scoring.guard import Guard
from mozzie.scoring.novelty import fit_novelty
from mozzie.scoring.quality import least_quality
from mozzie.scoring.rule import Rule
from mozzie.serving.card import Card, TaskCard

SPECIES = "Aedes aegypti", "Aedes albopictus", "Culex pipiens"
_GRAPH = """<ir_version: 8, opset_import: ["": 13]>
colours (float[N, 32, 32, 3] inputs) => (float[N, 3] logits_species, float[N, 3] embeddings) <float gain = {GAIN}> {
    embeddings = ReduceMean <axes = [1, 2], keepdims = 0> (inputs)
    logits_species = Mul(embeddings, gain)
}"""


def picture(kind, seed=0, size=(32, 32)):
    """Smooth enough that no two are copies of each other."""
    pixels = np.random.default_rng([kind, seed]).integers(40, 160, (16, 16, 1)) + 80 * np.eye(3, dtype=int)[kind]
    return Image.fromarray(pixels.astype(np.uint8)).resize(size, Image.Resampling.NEAREST)


def colour_model(folder, classes=SPECIES, gain=0.1, **more):
    folder.mkdir(parents=True)
    crops = np.array([picture(kind % 3, kind) for kind in range(30)])
    onnx.save(onnx.parser.parse_model(_GRAPH.replace("GAIN", str(gain))), folder / "classifier.onnx")
    colours = crops.mean(axis=(1, 2))
    (folder / "novelty.safetensors").write_bytes(save(fit_novelty(colours, np.arange(30) % 3, colours).to_arrays()))
    task = TaskCard(name="species", classes=classes, rule=Rule(confusions={"file": (100 * np.eye(3)).tolist()}))
    guard = Guard(limit=1e6, unlike_limit=1e6, least_quality=least_quality(crops))
    values = {"media": "photos", "image_size": 32, "has_detector": False, "marks": ["simulated"], "guard": guard}
    (folder / "model.json").write_text(Card(tasks=[task], **values | more).model_dump_json())
    return folder
