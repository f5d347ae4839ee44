"""A surrogate's prediction as an ONNX graph, scaling included, checked in onnxruntime before it is written."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, RunError
from sciml_opt.surrogates.base import Regressor
from sciml_opt.surrogates.inputs import Column, encode


class _Graph(torch.nn.Module):
    def __init__(self, columns: Sequence[Column], models: Sequence[Regressor]) -> None:
        super().__init__()
        self.columns, self.functions = columns, [model.forward for model in models]

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        for j, column in enumerate(self.columns):
            own = x[:, j : j + 1]
            if len(column.categories) > 2:
                parts.append((own == torch.arange(len(column.categories)).to(x)).to(x))
            else:
                parts.append(
                    (own - x.new_tensor([column.lower]))
                    * x.new_tensor([1 / (column.upper - column.lower or np.inf)])
                )
        u = torch.cat(parts, 1)
        return torch.stack([function(u) for function in self.functions], 1)


def onnx_bytes(columns: Sequence[Column], models: Sequence[Regressor], scale: Array) -> bytes:
    """The graph maps `x` (rows, inputs) to `y` (rows, outputs), in float64. `scale` is each output's range."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401 - torch's exporter needs it
    except ImportError:
        raise InputError(
            "ONNX export needs the onnx extra: pip install '.[onnx]' in a clone of sciml_opt."
        ) from None
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [
            rng.integers(len(c.categories), size=200) if c.categories else rng.uniform(c.lower, c.upper, 200)
            for c in columns
        ]
    ).astype(float)
    graph, log = _Graph(columns, models), logging.getLogger("torch.onnx")
    graph(torch.tensor(x[:3]))  # a model that cannot be exported says so here, in plain words
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
        level = log.level
        log.setLevel(logging.ERROR)
        try:
            program = torch.onnx.export(
                graph.eval(),
                (torch.tensor(x[:3]),),
                input_names=["x"],
                output_names=["y"],
                dynamic_shapes=({0: "rows"},),
                optimize=False,
            )
        finally:
            log.setLevel(level)
    assert program is not None
    program.model.metadata_props["inputs"] = json.dumps([asdict(column) for column in columns])
    content: bytes = program.model_proto.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    found = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"]).run(
        None, {"x": x}
    )[0]
    expected = np.column_stack([model.predict(encode(columns, x)) for model in models])
    if not (gap := float(np.max(np.abs(found - expected) / scale))) <= 1e-5:
        raise RunError(
            f"In onnxruntime the exported graph is off by {gap:.1e} of the output's range, so it was not written."
        )
    return content
