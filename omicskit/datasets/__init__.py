"""Named cohorts, gene sets and other public tables: downloaded once, and verified by checksum.

Every cohort that has them uses the same clinical column names: `subtype`, `OS Time` (days),
`OS event` (1 is a death), `age`, `sex` and `stage` (I to IV).
"""

from omicskit.data.downloads import DownloadError, fetch, locate
from omicskit.datasets._catalogue import NAMES, get_citation, load
from omicskit.datasets._tables import (
    FENG_COHORTS,
    cms_templates,
    crc_gene_symbols,
    crc_mutations,
    crc_rppa,
    feng_clusters,
    files,
    gene_sets,
    meta_network,
    tcga_clinical,
)
from omicskit.simulate.zhang2024 import zhang_parameters

__all__ = [
    "FENG_COHORTS",
    "NAMES",
    "DownloadError",
    "cms_templates",
    "crc_gene_symbols",
    "crc_mutations",
    "crc_rppa",
    "feng_clusters",
    "fetch",
    "files",
    "gene_sets",
    "get_citation",
    "load",
    "locate",
    "meta_network",
    "tcga_clinical",
    "zhang_parameters",
]
