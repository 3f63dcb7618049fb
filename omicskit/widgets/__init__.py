"""Interactive explorers for notebooks, which connect controls to the library's functions."""

from omicskit.widgets.any_method import explore
from omicskit.widgets.concatenated import factors, joint_and_individual
from omicskit.widgets.explorer import Explorer
from omicskit.widgets.interactive import adherence, chain
from omicskit.widgets.networks import consensus, fusion
from omicskit.widgets.simulation import simulator

__all__ = [
    "Explorer",
    "adherence",
    "chain",
    "consensus",
    "explore",
    "factors",
    "fusion",
    "joint_and_individual",
    "simulator",
]
