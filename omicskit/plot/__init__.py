"""Altair charts. Each embeds only what it draws, and no sample ID unless asked to."""

from omicskit.describe.subtypes import PALETTE
from omicskit.plot.chains import certainty, diagnostics, traces
from omicskit.plot.cluster_count import choose_k, consensus_cdf, delta_area, gap, silhouette
from omicskit.plot.evidence import agreement, consensus, stability
from omicskit.plot.export import save
from omicskit.plot.factor_models import factors, loadings, variance_explained
from omicskit.plot.features import boxes, marker_scores, upset, volcano
from omicskit.plot.gene_sets import enrichment, pathway_heatmap, running_score
from omicskit.plot.genome import copy_number, fraction_altered
from omicskit.plot.heatmaps import heatmap
from omicskit.plot.maps import samples, samples_by_view, samples_chart, samples_data
from omicskit.plot.oncoprints import burden, oncoprint, summary
from omicskit.plot.replication import (
    centroid_correlations,
    in_group_proportions,
    subtype_probabilities,
    subtype_proportions,
)
from omicskit.plot.similarities import similarity, similarity_chart, similarity_data
from omicskit.plot.spec import records
from omicskit.plot.style import setup
from omicskit.plot.survival_curves import forest, survival
from omicskit.plot.variables import alluvial, clinical

__all__ = [
    "PALETTE",
    "agreement",
    "alluvial",
    "boxes",
    "burden",
    "centroid_correlations",
    "certainty",
    "choose_k",
    "clinical",
    "consensus",
    "consensus_cdf",
    "copy_number",
    "delta_area",
    "diagnostics",
    "enrichment",
    "factors",
    "forest",
    "fraction_altered",
    "gap",
    "heatmap",
    "in_group_proportions",
    "loadings",
    "marker_scores",
    "oncoprint",
    "pathway_heatmap",
    "records",
    "running_score",
    "samples",
    "samples_by_view",
    "samples_chart",
    "samples_data",
    "save",
    "setup",
    "silhouette",
    "similarity",
    "similarity_chart",
    "similarity_data",
    "stability",
    "subtype_probabilities",
    "subtype_proportions",
    "summary",
    "survival",
    "traces",
    "upset",
    "variance_explained",
    "volcano",
]
