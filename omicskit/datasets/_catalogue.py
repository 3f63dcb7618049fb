"""The loader and the citation of each named cohort."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from omicskit.data.cohort import Cohort
from omicskit.datasets import _study_cohorts, _tcga_cohorts
from omicskit.errors import InputError
from omicskit.simulate.demo_study import demo


class _Entry(NamedTuple):
    loader: Callable[[], Cohort]
    citation: str


_TCGA = "The Cancer Genome Atlas"
_MIXOMICS = f"{_TCGA}, from mixOmics: Rohart et al. (2017), PLoS Computational Biology 13:e1005752"
_FENG = f"{_TCGA}, from the laboratory of Feng et al. (2021), Frontiers in Genetics 12:647141"
_ENTRIES = {
    "demo": _Entry(demo, "Simulated by omicskit"),
    "brca": _Entry(
        _tcga_cohorts.load_brca,
        "Cancer Genome Atlas Network (2012), Nature 490:61, as processed by Lock and Dunson "
        "(2013), Bioinformatics 29:2610",
    ),
    "brca_mixomics": _Entry(partial(_tcga_cohorts.load_brca_mixomics, "data.train"), _MIXOMICS),
    "brca_mixomics_test": _Entry(partial(_tcga_cohorts.load_brca_mixomics, "data.test"), _MIXOMICS),
    "crc_zhang": _Entry(
        _tcga_cohorts.load_crc_zhang,
        f"{_TCGA}, from Zhang et al. (2024), doi:10.21203/rs.3.rs-4106569/v1; subtypes from "
        "Guinney et al. (2015), Nature Medicine 21:1350",
    ),
    "crc_cms13": _Entry(
        _tcga_cohorts.load_crc_cms13, f"{_TCGA}, from Akalin (2020), Computational Genomics with R"
    ),
    "crc_counts": _Entry(
        _tcga_cohorts.load_crc_counts,
        f"{_TCGA}, from CMScaller: Eide et al. (2017), Scientific Reports 7:16618",
    ),
    "kidney": _Entry(partial(_tcga_cohorts.load_feng_components, "KIDNEY"), _FENG),
    "lung": _Entry(partial(_tcga_cohorts.load_feng_components, "LUNG"), _FENG),
    "gbm": _Entry(_tcga_cohorts.load_gbm, f"{_TCGA}, from Mo and Shen's iClusterPlus package"),
    "cptac_brca": _Entry(_study_cohorts.load_cptac_brca, "Krug et al. (2020), Cell 183:1436"),
    "cptac_coad": _Entry(_study_cohorts.load_cptac_coad, "Vasaikar et al. (2019), Cell 177:1035"),
    "ibd": _Entry(
        _study_cohorts.load_ibd,
        "Franzosa et al. (2019), Nature Microbiology 4:293, from the IntegratedLearner package",
    ),
    "tara_oceans": _Entry(
        _study_cohorts.load_tara_oceans,
        "Sunagawa et al. (2015), Science 348:1261359, from the mixKernel package",
    ),
    "nutrimouse": _Entry(
        _study_cohorts.load_nutrimouse,
        "Martin et al. (2007), Hepatology 45:767, from the mixOmics package",
    ),
    "gdsc": _Entry(
        _study_cohorts.load_gdsc, "Garnett et al. (2012), Nature 483:570, from the BayesSUR package"
    ),
    "scgem": _Entry(
        _study_cohorts.load_scgem,
        "Cheow et al. (2016), Nature Methods 13:833, from the Pamona repository",
    ),
    "glioma_bredel": _Entry(
        _study_cohorts.load_glioma_bredel,
        "Bredel et al. (2005), as prepared by de Tayrac et al. (2009), BMC Genomics 10:32, "
        "from the missMDA package",
    ),
}
NAMES = tuple(_ENTRIES)


def load(name: str) -> Cohort:
    """Load a named cohort, downloading its files on first use.

    Parameters
    ----------
    name : str
        One of `NAMES`. Only "demo", which is simulated, needs no download.

    Returns
    -------
    Cohort
        The views as published. All but "gbm" have known classes in `clinical["subtype"]`.

    Examples
    --------
    >>> list(load("demo").views)
    ['mrna', 'methylation', 'protein']
    """
    return _get_entry(name).loader()


def get_citation(name: str) -> str:
    """Return the publication to cite for a named cohort.

    Parameters
    ----------
    name : str
        One of `NAMES`.

    Returns
    -------
    str
        A short citation. `files()` has the terms of use of each file.

    Examples
    --------
    >>> get_citation("cptac_brca")
    'Krug et al. (2020), Cell 183:1436'
    """
    return _get_entry(name).citation


def _get_entry(name: str) -> _Entry:
    if name.lower() not in _ENTRIES:
        raise InputError(f"There is no data set {name!r}. Choose from: {', '.join(NAMES)}.")
    return _ENTRIES[name.lower()]
