import numpy as np
import pandas as pd
import pytest

import omicskit as ok
from omicskit.describe import Subtypes, compare_copy_number

MB = 1_000_000
LABELS = pd.Series([1, 1, 2, 2], list("abcd"))
SEGMENTS = [
    ("a", "2", 1, 3 * MB // 2, 0.8),
    ("a", "2", 3 * MB // 2 + 1, 4 * MB, 0.0),
    ("b", "2", 1, 4 * MB, 0.3),
    ("c", "2", 1, 4 * MB, 0.1),
    ("d", "2", 1, 4 * MB, -0.2),
    *((sample, "10", 1, 2 * MB, -0.5 * (sample == "c")) for sample in "abcd"),
    ("a", "X", 1, 9 * MB, -1.0),
]


def build_cohort(segments=SEGMENTS, samples=LABELS.index, view="protein"):
    table = pd.DataFrame(segments, columns=["sample", "chromosome", "start", "end", "log2_ratio"])
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(len(samples), 5)), samples)
    return ok.Cohort({view: values}, segments={view: table})


def test_fraction_altered_and_frequencies_match_known_values():
    result = compare_copy_number(LABELS, build_cohort())
    assert result.fraction_altered.to_dict() == pytest.approx(
        {"a": 1.5 / 6, "b": 4 / 6, "c": 2 / 6, "d": 0}
    )
    first, second = (rows for _, rows in result.frequencies.groupby("subtype"))
    assert first["chromosome"].tolist() == ["2"] * 4 + ["10"] * 2
    assert first["gain"].tolist() == [1, 0.75, 0.5, 0.5, 0, 0]
    assert second["loss"].tolist() == [0, 0, 0, 0, 0.5, 0.5]
    regions = result.regions[["subtype", "chromosome", "alteration", "frequency"]]
    assert regions.to_numpy().tolist() == [[1, "2", "gain", 1], [2, "10", "loss", 0.5]]
    with_x = compare_copy_number(LABELS, build_cohort(), sex_chromosomes=True)
    assert with_x.fraction_altered["a"] == pytest.approx(10.5 / 15)


def test_frequencies_match_base_by_base_count():
    rng, length = np.random.default_rng(0), 100_000
    rows, gains = [], np.zeros((4, length))
    for index, sample in enumerate(LABELS.index):
        edges = [0, *np.sort(rng.choice(length - 1, 9, replace=False) + 1), length]
        for start, end in zip(edges, edges[1:], strict=False):
            rows.append((sample, "1", start + 1, end, rng.normal(0, 0.4)))
            gains[index, start:end] = rows[-1][-1] > 0.2
    result = compare_copy_number(LABELS[::-1], build_cohort(rows[::-1]), bin_size=10_000)
    expected = gains.reshape(2, 2, 10, -1).mean(axis=(1, 3)).ravel()
    np.testing.assert_allclose(result.frequencies["gain"], expected)


def test_clustered_copy_number_is_not_tested():
    cohort = build_cohort(view="copy_number")
    assert np.isnan(compare_copy_number(LABELS, cohort).p_value)
    independent = compare_copy_number(Subtypes(LABELS, features={}), cohort)
    assert 0 < independent.p_value <= 1 and "nominal" not in independent.summary
    assert "nominal" in compare_copy_number(LABELS, build_cohort()).summary


def test_cohort_without_segments_is_rejected():
    with pytest.raises(ok.InputError, match="no copy-number segments"):
        compare_copy_number(LABELS, ok.Cohort(build_cohort().views))
