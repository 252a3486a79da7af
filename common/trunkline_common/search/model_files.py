"""The files of an embedding model: in a folder, in the Hugging Face cache, or downloaded."""

import hashlib
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from trunkline_common.errors import TrunklineError
from trunkline_common.search.vector_cache import cache_folder
from trunkline_common.terminal import printable

TOKENIZER = "tokenizer.json"
POOLING_CONFIG = "1_Pooling/config.json"
PROMPTS_CONFIG = "config_sentence_transformers.json"
LENGTH_CONFIG = "sentence_bert_config.json"
GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")

_HUB_TIMEOUT_SECONDS = 5
_SLOW_SECONDS = 2
_PAUSE_SECONDS = 900


class ModelError(TrunklineError):
    """An embedding model is missing, or did not answer. The message gives the reason."""


class RateLimitError(ModelError):
    """An endpoint's request for a pause. `seconds` is None if it does not say how long."""

    def __init__(self, reason: str, seconds: float | None) -> None:
        super().__init__(reason)
        self.seconds = seconds


def find_graph(folder: Path) -> Path | None:
    return next((folder / name for name in GRAPHS if (folder / name).is_file()), None)


def find_local(setting: str | Path) -> Path | None:
    """Return the model's folder, without using the network. None if it must be downloaded."""
    folder = Path(setting).expanduser()
    if folder.is_dir():
        return folder
    if isinstance(setting, Path) or folder.is_absolute() or setting.startswith("."):
        raise ModelError("there is no such folder")
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(setting, TOKENIZER)
    return Path(found).parent if isinstance(found, str) and find_graph(Path(found).parent) else None


def download(name: str) -> Path:
    """Download a model. After a slow failure, no process tries again for 15 minutes."""
    from huggingface_hub import constants

    key = hashlib.sha256(f"{constants.ENDPOINT}/{name}".encode()).hexdigest()[:16]
    failure_marker = cache_folder() / f"unreachable-{key}"
    with suppress(OSError):
        if 0 <= time.time() - failure_marker.stat().st_mtime < _PAUSE_SECONDS:
            raise ModelError(
                f"the hub did not answer a moment ago; delete {failure_marker} to try again now"
            )
    started = time.monotonic()
    try:
        return _fetch(name)
    except Exception:
        if time.monotonic() - started > _SLOW_SECONDS:
            with suppress(OSError):
                failure_marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                failure_marker.touch()
        raise


def _fetch(name: str) -> Path:
    import huggingface_hub as hub

    # Unlike a download, this request is not retried, so it fails soon without a network.
    listed = hub.model_info(name, timeout=_HUB_TIMEOUT_SECONDS).siblings or []
    wanted = _files_to_download({file.rfilename for file in listed})
    print(f"Downloading the embedding model {printable(name)}", file=sys.stderr, flush=True)
    paths = [hub.hf_hub_download(name, file) for file in wanted]  # pyright: ignore[reportUnknownMemberType]
    return Path(paths[-1]).parent


def _files_to_download(available: Collection[str]) -> list[str]:
    """The tokenizer comes last, so that its presence shows that the download is complete."""
    graph = next((name for name in GRAPHS if name in available), None)
    if graph is None or TOKENIZER not in available:
        raise ModelError(f"it needs onnx/model.onnx and {TOKENIZER}")
    extras = [
        name
        for name in (f"{graph}_data", POOLING_CONFIG, PROMPTS_CONFIG, LENGTH_CONFIG)
        if name in available
    ]
    return [graph, *extras, TOKENIZER]
