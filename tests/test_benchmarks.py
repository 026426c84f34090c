"""The benchmarks check that both sides agree. Here they run small, for that alone."""

import runpy
import sys

import pytest


@pytest.mark.parametrize(
    "arguments", ["features --interactions 3000 --sample 500", "join --rows 1000", "neighbours --items 5000"]
)
def test_both_sides_agree(arguments, monkeypatch, capsys):
    name, *options = arguments.split()
    monkeypatch.setattr(sys, "argv", [name, *options])
    runpy.run_module(f"benchmarks.{name}", run_name="__main__")
    assert "Ratio" in capsys.readouterr().out
