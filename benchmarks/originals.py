"""Our methods beside the stored runs of the original programs: brca, k = 4, the same settings."""

import json
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import omicskit as ok
from benchmarks.measure import measure_warm_seconds
from benchmarks.settings import RUNS, stored_settings

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "tests" / "reference" / "brca"


def compare_with_originals(methods: list[str]) -> Iterator[dict[str, Any]]:
    brca = ok.datasets.load("brca")
    for run, (name, _) in RUNS.items():
        if name.lower() not in methods:
            continue
        record = json.loads((REFERENCE_DIRECTORY / f"{run}.json").read_text(encoding="utf-8"))
        original_seconds = statistics.mean(record["cpu_seconds"])
        cohort = _drop_view_samples(brca) if run == "nemo_partial" else brca
        parameters = {"n_clusters": 4} | stored_settings(run, brca)
        seconds = measure_warm_seconds(partial(getattr(ok, name)(**parameters).fit, cohort))
        yield {
            "method": name,
            "stored run": run,
            "original": record["package"]["name"],
            "original's seconds": original_seconds,
            "seconds": seconds,
            "speed-up": original_seconds / seconds,
        }


def _drop_view_samples(brca: Any) -> Any:
    index, views = np.arange(len(brca.samples)), dict(brca.views)
    views["protein"] = views["protein"][index % 3 != 0]
    views["mirna"] = views["mirna"][index % 4 != 1]
    return ok.Cohort(views)
