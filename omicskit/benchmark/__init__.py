"""Grids of scenario x method x replicate, a ranking on real cohorts, and three reproductions."""

from omicskit.benchmark import chauvel2020, zhang2024
from omicskit.benchmark.grid import run, summarise
from omicskit.benchmark.published import provenance, results
from omicskit.benchmark.trial import Scenario

__all__ = ["Scenario", "chauvel2020", "provenance", "results", "run", "summarise", "zhang2024"]
