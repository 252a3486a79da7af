"""A BERT encoder that numpy runs from safetensors weights."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from trunkline_common.search import model_files
from trunkline_common.search.safetensors_file import Floats, SafetensorsFile, as_floats

# Abramowitz and Stegun's formula 7.1.26 for erf, which numpy lacks. Its error is under 2e-7.
_ERF_SCALE = 0.3275911
_ERF_COEFFICIENTS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)

# numpy's threads would otherwise spin on every core between products. Their limit belongs to the
# whole process, so one thread sets it, runs a text and restores it. Texts run in their order.
_RUNNER = ThreadPoolExecutor(1, thread_name_prefix="bert")
_THREAD_POOLS: Any = ThreadpoolController()


@dataclass(frozen=True, slots=True)
class _Weights:
    """The parameters of one linear layer, or of one layer normalisation."""

    weight: Floats
    bias: Floats


@dataclass(frozen=True, slots=True)
class _Layer:
    """The parameters of one transformer block."""

    query: _Weights
    key: _Weights
    value: _Weights
    attention_output: _Weights
    attention_norm: _Weights
    intermediate: _Weights
    output: _Weights
    output_norm: _Weights


class BertEncoder:
    """A BERT model without its heads. It gives a vector for each token of one text."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._threads = threads
        config = model_files.read_config(folder / model_files.MODEL_CONFIG)
        model_files.check_architecture(folder)
        self._file = SafetensorsFile(folder / model_files.WEIGHTS)
        # A model that was saved with a head, as for masked words, has its encoder under this name.
        self._prefix = "bert." if "bert.embeddings.word_embeddings.weight" in self._file else ""
        self._heads: int = config["num_attention_heads"]
        self._epsilon: float = config.get("layer_norm_eps", 1e-12)
        self._words, self._positions, self._types = (
            self._file.stored(f"{self._prefix}embeddings.{name}_embeddings.weight")
            for name in ("word", "position", "token_type")
        )
        self._input_norm = self._weights("embeddings.LayerNorm")
        self._layers = [self._layer(number) for number in range(config["num_hidden_layers"])]
        self.max_tokens: int | None = len(self._positions)
        self.digest = self._file.digest()

    def encode(self, inputs: Mapping[str, Sequence[int]]) -> Floats:
        return _RUNNER.submit(self._run, inputs).result()

    def _run(self, inputs: Mapping[str, Sequence[int]]) -> Floats:
        ids, types = list(inputs["input_ids"]), list(inputs["token_type_ids"])
        states = as_floats(self._words[ids]) + as_floats(self._types[types])
        states = self._normalize(states + as_floats(self._positions[: len(ids)]), self._input_norm)
        with _THREAD_POOLS.limit(limits=self._threads, user_api="blas"):
            for layer in self._layers:
                attended = _linear(self._attend(states, layer), layer.attention_output)
                states = self._normalize(states + attended, layer.attention_norm)
                mixed = _linear(_gelu(_linear(states, layer.intermediate)), layer.output)
                states = self._normalize(states + mixed, layer.output_norm)
        return states

    def _attend(self, states: Floats, layer: _Layer) -> Floats:
        queries, keys, values = (
            _linear(states, weights).reshape(len(states), self._heads, -1).transpose(1, 0, 2)
            for weights in (layer.query, layer.key, layer.value)
        )
        scores: Floats = queries @ keys.transpose(0, 2, 1) / math.sqrt(keys.shape[-1])
        shares: Floats = np.exp(scores - scores.max(axis=-1, keepdims=True))
        attended: Floats = shares @ values / shares.sum(axis=-1, keepdims=True)
        return attended.transpose(1, 0, 2).reshape(len(states), -1)

    def _normalize(self, states: Floats, weights: _Weights) -> Floats:
        centred: Floats = states - states.mean(axis=-1, keepdims=True)
        variance: Floats = np.square(centred).mean(axis=-1, keepdims=True)
        deviation: Floats = np.sqrt(variance + np.float32(self._epsilon))
        return centred / deviation * weights.weight + weights.bias

    def _layer(self, number: int) -> _Layer:
        names = (
            "attention.self.query",
            "attention.self.key",
            "attention.self.value",
            "attention.output.dense",
            "attention.output.LayerNorm",
            "intermediate.dense",
            "output.dense",
            "output.LayerNorm",
        )
        return _Layer(*(self._weights(f"encoder.layer.{number}.{name}") for name in names))

    def _weights(self, name: str) -> _Weights:
        name = self._prefix + name
        # Checkpoints that were converted from TensorFlow keep its names for a normalisation.
        parts = ("gamma", "beta") if f"{name}.gamma" in self._file else ("weight", "bias")
        return _Weights(*(as_floats(self._file.stored(f"{name}.{part}")) for part in parts))


def _linear(states: Floats, weights: _Weights) -> Floats:
    # In this order, BLAS is faster for a short text.
    return (weights.weight @ states.T).T + weights.bias


def _gelu(values: Floats) -> Floats:
    """Return x * Φ(x), as max(x, 0) - |x| * erfc(|x| / √2) / 2."""
    size: Floats = np.abs(values)
    base: Floats = np.reciprocal(size * (_ERF_SCALE / math.sqrt(2)) + 1)
    tail: Floats = np.zeros_like(values)
    for coefficient in _ERF_COEFFICIENTS:
        tail += coefficient / 2
        tail *= base
    tail *= np.exp(np.square(size) * -0.5)
    return np.maximum(values, 0) - size * tail
