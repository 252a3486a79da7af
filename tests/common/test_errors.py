import sys

import pytest

from trunkline_common.errors import describe_missing_extra


@pytest.mark.parametrize(
    ("requirement", "command"),
    [
        (None, 'pip install ".[code]"'),
        ('{name = "trunkline"}', 'uv tool install ".[code]"'),
        ('{name = "trunkline", extras = ["otel"]}', 'uv tool install ".[code,otel]"'),
        ('{name = "another-tool"}', 'pip install ".[code]"'),
        ("{not toml", 'pip install ".[code]"'),
    ],
)
def test_a_missing_extra_names_the_installer_in_use(requirement, command, tmp_path, monkeypatch):
    if requirement:
        (tmp_path / "uv-receipt.toml").write_text(f"[tool]\nrequirements = [{requirement}]\n")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert describe_missing_extra("Code", "code").endswith(f"run: {command}")
