"""The demo: a simulated cancer study in which no single view shows all four subtypes.

The gene symbols are real, and grouped by what the genes are known for. Every number is invented.
"""

import numpy as np
import pandas as pd

from omicskit.simulate.truth import SimulatedCohort, assign_subtypes, generate_ids

SUBTYPES = {"Proliferative": 0.33, "Mesenchymal": 0.27, "Immune": 0.23, "Metabolic": 0.17}
HAZARD_RATIOS = (1.0, 2.0, 0.55, 0.9)

_PROGRAMMES = {
    "Cell cycle": "CCNB1 CDK1 PCNA FOXM1 CCNE1 AURKA PLK1 MKI67 TOP2A CCNA2 CDC20 BUB1 BIRC5 "
    "UBE2C MCM2 MCM6 E2F1 RRM2 TYMS CENPF",
    "DNA repair": "RAD51 CHEK1 MSH2 MSH6 PARP1 XRCC1 BRCA1 BRCA2 CHEK2 ATM ATR FANCD2 FEN1 EXO1 "
    "BLM PALB2 RAD50 NBN ERCC1 LIG1",
    "Extracellular matrix": "FN1 COL6A1 SERPINE1 MMP2 COL1A1 POSTN COL1A2 COL3A1 COL5A2 SPARC "
    "LUM DCN VCAN FBN1 THBS2 LOX FAP TNC BGN MMP14",
    "Mesenchymal transition": "VIM CDH2 SNAI1 ZEB1 AXL ACTA2 SNAI2 ZEB2 TWIST1 TGFB1 TGFB3 TAGLN "
    "PDGFRB PRRX1 CDH11 S100A4 FOXC2 ITGA5 CALD1 TGFBI",
    "Cytotoxic T cells": "LCK CD8A GZMB PDCD1 ZAP70 CD3E CD3D CD2 CD8B GZMA GZMK PRF1 NKG7 GNLY "
    "IFNG CCL5 LAG3 TIGIT CTLA4 CD27",
    "Interferon response": "STAT1 CD274 IRF1 IDO1 B2M TAP1 CXCL9 CXCL10 CXCL11 GBP1 ISG15 IFIT1 "
    "IFIT3 MX1 OAS1 OAS2 IRF7 PSMB9 IFI44 RSAD2",
    "Lipid metabolism": "FASN ACACA SCD ACLY CPT1A HMGCR SREBF1 ACOX1 ACADM ACADVL HADHA HADHB "
    "ECHS1 ACSL1 FABP1 PPARA HMGCS2 ELOVL6 FADS1 SQLE",
    "Oxidative phosphorylation": "SDHA SDHB NDUFS1 COX4I1 UQCRC2 CYCS NDUFA9 NDUFB8 NDUFV1 UQCRC1 "
    "CYC1 COX5A COX6C COX7B ATP5F1A ATP5F1B CS MDH2 FH IDH3A",
    "Polycomb targets": "SFRP1 CDKN2A GATA4 RUNX3 WT1 PAX6 SFRP2 SFRP5 GATA5 NEUROG1 CACNA1G "
    "CRABP1 HOXA9 HOXD10 SOX17 SOX1 TFPI2 WIF1 HAND1 MYOD1",
    "Epithelial identity": "CDH1 CLDN7 EPCAM KRT8 RAB25 ERBB3 KRT18 KRT19 CLDN3 CLDN4 OCLN ESRP1 "
    "GRHL2 OVOL2 MUC1 DSP ST14 SPINT1 ELF3 CRB3",
    "Hypoxia": "CA9 SLC2A1 LDHA NDRG1 VEGFA HK2 PGK1 ENO1 ALDOA PDK1 BNIP3 ADM EGLN3 P4HA1 "
    "ANGPTL4 DDIT4 PFKFB3 SLC16A3 ANKRD37 STC2",
    "Blood vessels": "PECAM1 KDR VWF CDH5 CD34 ENG FLT1 TEK TIE1 ESAM CLDN5 ROBO4 EMCN DLL4 ERG "
    "ANGPT2 PLVAP EGFL7 CLEC14A MMRN2",
    "Growth signalling": "AKT1 MTOR PTEN EGFR MAPK1 RPS6KB1 PIK3CA PIK3R1 TSC2 RICTOR EIF4EBP1 "
    "KRAS NRAS BRAF RAF1 MAP2K1 GRB2 SOS1 DUSP6 SPRY2",
    "Handling stress": "FOS JUN EGR1 ATF3 HSPA1A DUSP1 FOSB JUNB ZFP36 IER2 NR4A1 KLF6 BTG2 "
    "HSPA1B DNAJB1 HSPH1 SOCS3 GADD45B PPP1R15A RHOB",
    "Housekeeping": "ACTB GAPDH TUBB YWHAZ PPIA HPRT1 TBP GUSB RPLP0 RPL13A RPS18 UBC HMBS POLR2A "
    "PUM1 IPO8 EEF1A1 PSMB4 VPS29 RAB7A",
}
PROGRAMMES = {name: genes.split() for name, genes in _PROGRAMMES.items()}

# For each view, the subtypes that shift a programme, in standard deviations of the noise.
EFFECTS: dict[str, dict[str, dict[str, float]]] = {
    "mrna": {  # does not separate Proliferative from Metabolic
        "Extracellular matrix": {"Mesenchymal": 1.5},
        "Mesenchymal transition": {"Mesenchymal": 1.3},
        "Epithelial identity": {"Mesenchymal": -0.9},
        "Cytotoxic T cells": {"Immune": 1.6},
        "Interferon response": {"Immune": 1.4},
        "Cell cycle": {"Proliferative": 1.0, "Metabolic": 0.8},
    },
    "methylation": {  # does not separate Proliferative from Mesenchymal
        "Polycomb targets": {"Metabolic": 2.2, "Immune": 0.8},
        "Lipid metabolism": {"Metabolic": -1.6},
        "Cytotoxic T cells": {"Immune": -1.5},
        "Interferon response": {"Immune": -1.2},
    },
    "protein": {  # does not separate Mesenchymal from Immune
        "Cell cycle": {"Proliferative": 1.8},
        "DNA repair": {"Proliferative": 1.5},
        "Lipid metabolism": {"Metabolic": 1.7},
        "Oxidative phosphorylation": {"Metabolic": 1.5},
    },
}
GENES_MEASURED = {"mrna": 20, "methylation": 14, "protein": 6}  # of each programme
# Two sources of variation other than the subtypes: a continuous trait, and a laboratory batch.
HYPOXIA_EFFECTS = {"Hypoxia": 0.8, "Blood vessels": -0.5}
BATCH_EFFECT = 1.2
PROGRAMME_STANDARD_DEVIATION = 0.35


def demo(n_samples: int = 200, *, random_state: int = 0) -> SimulatedCohort:
    """Simulate a cancer study in which no single view separates all four subtypes.

    Parameters
    ----------
    n_samples : int, default=200
        The number of patients.
    random_state : int, default=0
        The seed.

    Returns
    -------
    SimulatedCohort
        mRNA (log2), promoter methylation (beta values) and protein, with survival and covariates.

    Examples
    --------
    >>> import omicskit as ok
    >>> list(ok.simulate.demo(50).views)
    ['mrna', 'methylation', 'protein']
    """
    rng = np.random.default_rng(random_state)
    subtypes = assign_subtypes(n_samples, list(SUBTYPES.values()), rng)
    clinical = _draw_clinical_table(subtypes, rng)
    hypoxia = rng.normal(size=n_samples)
    views, informative = {}, {}
    for view, gene_count in GENES_MEASURED.items():
        blocks = []
        for programme in PROGRAMMES:
            effects = EFFECTS[view].get(programme, {})
            activity = np.array([effects.get(name, 0.0) for name in SUBTYPES])[subtypes]
            activity += rng.normal(0, PROGRAMME_STANDARD_DEVIATION, n_samples)
            if view != "methylation":
                activity += HYPOXIA_EFFECTS.get(programme, 0) * hypoxia
            if view == "mrna" and programme == "Handling stress":
                activity += BATCH_EFFECT * (clinical["batch"].to_numpy() == "B")
            blocks.append(np.outer(activity, rng.uniform(0.5, 1.5, gene_count)))
        latent = np.hstack(blocks)
        latent += rng.normal(size=latent.shape)
        genes = [gene for members in PROGRAMMES.values() for gene in members[:gene_count]]
        table = pd.DataFrame(_convert_to_assay_units(view, latent, rng), clinical.index, genes)
        views[view] = table.sort_index(axis=1).round(4)
        shifted_genes = [gene for programme in EFFECTS[view] for gene in PROGRAMMES[programme]]
        informative[view] = views[view].columns.isin(shifted_genes)
    cohort = SimulatedCohort(views, clinical, informative)
    cohort.gene_sets = {name: list(genes) for name, genes in PROGRAMMES.items()}
    return cohort


def _convert_to_assay_units(view: str, latent: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each feature a mean and a standard deviation that are typical of its assay."""
    width = latent.shape[1]
    scaled = latent * rng.lognormal(0, 0.2, width)
    if view == "mrna":
        return rng.uniform(5, 11, width) + 0.8 * scaled
    if view == "methylation":
        return 1 / (1 + np.exp(-rng.normal(-0.5, 0.9, width) - 0.6 * scaled))
    return 0.4 * scaled


def _draw_clinical_table(subtypes: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Draw survival from subtype, stage and age, and draw sex and batch independently."""
    size, labels = len(subtypes), np.array(list(SUBTYPES))[subtypes]
    age = rng.normal(64 - 7 * (labels == "Metabolic"), 10).clip(28, 90).round()
    stage = np.digitize(rng.normal(0.6 * (labels == "Mesenchymal")), [-0.7, 0.3, 1.3])
    hazard = np.array(HAZARD_RATIOS)[subtypes] * np.exp(0.3 * (stage - 1.5) + 0.02 * (age - 63))
    death = 2800 * (rng.exponential(size=size) / hazard) ** (1 / 1.2)
    last_visit = rng.uniform(365, 3650, size)
    columns = {
        "subtype": labels,
        "OS Time": np.ceil(np.minimum(death, last_visit)),
        "OS event": (death <= last_visit).astype(int),
        "age": age,
        "sex": rng.choice(["female", "male"], size),
        "stage": np.array(["I", "II", "III", "IV"])[stage],
        "batch": rng.choice(["A", "B"], size),
    }
    return pd.DataFrame(columns, generate_ids("SIM-", size))
