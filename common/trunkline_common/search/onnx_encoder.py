"""An encoder that ONNX Runtime runs."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from trunkline_common.search import model_files
from trunkline_common.search.vector_cache import Vector


class OnnxEncoder:
    """An ONNX graph. It gives a vector for each token of one text, or one for the whole text."""

    def __init__(self, graph: Path) -> None:
        self._session = _open_session(graph)
        self._inputs: list[str] = [given.name for given in self._session.get_inputs()]
        outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self.max_tokens: int | None = None
        self.digest = model_files.digest(graph)

    def encode(self, inputs: Mapping[str, Sequence[int]]) -> Vector:
        feed = {name: np.array([inputs[name]], np.int64) for name in self._inputs}
        return self._session.run([self._output], feed)[0][0]


def _open_session(graph: Path) -> Any:
    # ONNX Runtime reports usage to its maker unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime: Any = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return runtime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
