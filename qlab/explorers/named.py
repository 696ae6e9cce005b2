"""Find the tensors in whatever `explore` is given."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from qlab.core.choose import value_range
from qlab.core.inputs import Values, as_floats


def named_tensors(x: Values | Mapping[str, Any] | nn.Module) -> dict[str, Tensor]:
    """The float tensors on offer, weights before the vectors that go with them."""
    if not isinstance(x, nn.Module | Mapping):
        tensor = as_floats(x)
        value_range(tensor)  # Refuses an empty tensor now, not in the picture.
        return {"x": tensor}
    found = {
        str(name): torch.as_tensor(value)
        for name, value in (x.state_dict() if isinstance(x, nn.Module) else x).items()
        if "float" in str(getattr(value, "dtype", "")) and math.prod(value.shape)
    }
    if not found:
        raise ValueError(
            f"This {type(x).__name__} holds no float tensors. Pass a module with weights, "
            "a tensor, or the state dict itself if it is nested in a checkpoint."
        )
    return dict(sorted(found.items(), key=lambda item: item[1].ndim < 2))
