"""Describe subtypes: survival, clinical variables, markers, mutations, copy number and pathways."""

from omicskit.describe._clinical import Associations, clinical
from omicskit.describe._confounders import Confounders, confounders
from omicskit.describe._copy_number import CopyNumber, compare_copy_number
from omicskit.describe._counts import DifferentialCounts, differential_counts
from omicskit.describe._enrichment import Enrichment, enrichment
from omicskit.describe._markers import Markers, markers
from omicskit.describe._mutations import Mutations, mutations
from omicskit.describe._pathway_scores import PathwayComparison, compare_pathways, score_pathways
from omicskit.describe._survival.analysis import Survival, survival
from omicskit.describe._survival.columns import SurvivalColumnsError, find_survival
from omicskit.describe._survival.follow_up import follow_up
from omicskit.describe.subtypes import Subtypes

__all__ = [
    "Associations",
    "Confounders",
    "CopyNumber",
    "DifferentialCounts",
    "Enrichment",
    "Markers",
    "Mutations",
    "PathwayComparison",
    "Subtypes",
    "Survival",
    "SurvivalColumnsError",
    "clinical",
    "compare_copy_number",
    "compare_pathways",
    "confounders",
    "differential_counts",
    "enrichment",
    "find_survival",
    "follow_up",
    "markers",
    "mutations",
    "score_pathways",
    "survival",
]
