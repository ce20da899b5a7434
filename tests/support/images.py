"""Images as features and as files, with captions that follow from them."""

import json
import random

import numpy as np
from PIL import Image

COLOURS = {"red": (220, 20, 20), "green": (20, 220, 20), "blue": (20, 20, 220)}


def write_features(path, count=90):
    """Some have a question, some a second turn without an image of its own, and some no image at all."""
    generator, lines = random.Random(0), []
    for number in range(count):
        name = generator.choice(sorted(COLOURS))
        image = [value + generator.gauss(0, 10) for value in COLOURS[name]]
        lines += [
            [{"image": image, "labels": [f"it is {name}", f"a thing that is {name} all over"]}],
            [
                {"image": image, "text": "which colour", "labels": [name]},
                {"text": "again", "labels": [f"{name} {name}"]},
            ],
            [{"text": f"say {number}", "labels": ["no picture"]}],
        ][number % 3]
        lines[-1] |= {"episode_done": True}
    path.write_text("".join(json.dumps({"episode_done": False} | line) + "\n" for line in lines))
    return str(path)


def write_pictures(folder, count=30):
    """Gives each file's colour, by its name."""
    folder.mkdir(parents=True, exist_ok=True)
    generator, colours = np.random.default_rng(0), {}
    for number in range(count):
        name = colours[f"{number}.png"] = sorted(COLOURS)[number % 3]
        Image.fromarray((COLOURS[name] + generator.integers(-20, 20, (10, 12, 3))).astype(np.uint8)).save(
            folder / f"{number}.png"
        )
    return colours


def write_vision_model(folder, kind="vit", seed=0):
    import torch
    import transformers

    torch.manual_seed(seed)
    if kind == "vit":
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes, image_size=16, patch_size=4))
    else:
        model = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1]))
    model.save_pretrained(folder)
    preparation = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return str(folder)
