"""The names of the assays. This module imports nothing, so the command line can list them."""

ASSAYS = (
    "read_counts",  # sequencing reads; the fractional estimates of RSEM or Salmon too
    "expression",  # linear expression with no read depth: TPM, FPKM, CPM
    "intensity",  # mass-spectrometry intensities or peak areas, linear or logged
    "relative_abundance",  # compositions: proportions, percentages, or the counts of taxa
    "methylation",  # beta values, percentages, M-values or binary calls
    "copy_number",  # absolute copies, log ratios or GISTIC calls
    "concentration",  # absolute linear quantities, such as cytokines in pg/mL
    "score",  # H-scores, percentages of stained cells, grades and other categories
    "mutation",
    "normalised",  # ready for analysis: logged expression, log ratios, z-scores, NPX
)
