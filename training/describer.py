"""Writes the describer's weights: those of `timm/efficientnet_b0.ra_in1k`, renamed and in half precision."""

import argparse
import re
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from pipeline.networks.describer import Describer
from training.loop import save

_NAMES = {  # ours to timm's; the first match of each applies, in this order
    r"^stem\.0": "conv_stem",
    r"^stem\.1": "bn1",
    r"^top\.0": "conv_head",
    r"^top\.1": "bn2",
    r"^stages": "blocks",
    r"(?<=^blocks\.0\.0\.)filter\.1": "bn1",
    r"(?<=^blocks\.0\.0\.)project\.0": "conv_pw",
    r"(?<=^blocks\.0\.0\.)project\.1": "bn2",
    r"expand\.0\.0": "conv_pw",
    r"expand\.0\.1": "bn1",
    r"filter\.0": "conv_dw",
    r"filter\.1": "bn2",
    r"project\.0": "conv_pwl",
    r"project\.1": "bn3",
    r"squeeze": "se.conv_reduce",
    r"excite": "se.conv_expand",
}


def from_imagenet() -> Describer:
    source, network = load_file(hf_hub_download("timm/efficientnet_b0.ra_in1k", "model.safetensors")), Describer()
    for key, value in network.state_dict().items():
        for ours, theirs in _NAMES.items():
            key = re.sub(ours, theirs, key)
        value.copy_(source[key])
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    save(from_imagenet(), parser.parse_args().out, steps=0)
