"""Cut qlab/data/excerpt.npz out of distilgpt2, for the pictures that must work offline.

python tools/make_excerpt.py
"""

from typing import Any

import numpy as np
import torch

from qlab.data.load import HERE
from qlab.language import load_model, load_text, token_rows

LAYER = "transformer.h.2.attn.c_attn"
OUTPUTS, INPUTS = 64, 128


def main() -> None:
    model, tokenizer = load_model()
    layer: Any = model.get_submodule(LAYER)
    received = []
    layer.register_forward_pre_hook(lambda _, inputs: received.append(inputs[0]))
    with torch.no_grad():
        model(token_rows(tokenizer, load_text("calibration"), rows=8, length=128))
    weight, x = layer.weight.detach().T[:OUTPUTS, :INPUTS], received[0].flatten(0, 1)[:, :INPUTS]
    np.savez_compressed(HERE / "excerpt.npz", weight=weight.half().numpy(), x=x.half().numpy())


if __name__ == "__main__":
    main()
