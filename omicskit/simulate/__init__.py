"""Generators of cohorts with known subtypes."""

from omicskit.simulate._clusters import clusters
from omicskit.simulate.chauvel2020 import chauvel
from omicskit.simulate.demo_study import demo
from omicskit.simulate.truth import SimulatedCohort
from omicskit.simulate.zhang2024 import zhang

__all__ = ["SimulatedCohort", "chauvel", "clusters", "demo", "zhang"]
