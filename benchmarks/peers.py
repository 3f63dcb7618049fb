"""Python packages that offer the same methods, timed in an environment of their own."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.linalg import subspace_angles

from benchmarks.measure import get_single_thread_environment, measure_warm_seconds

FACTOR_COUNT = 10
FACTOR_FILE = "factors.npy"
PEERS = {
    "SNF": ("snf2", ["snf2>=0.2", "scikit-learn"]),
    "NEMO": ("imml", ["imml>=0.6", "scikit-learn<1.8"]),
    "CoRegSpectral": ("mvlearn", ["mvlearn>=0.5", "setuptools<81"]),
    "MOFA": ("mofapy2", ["mofapy2>=0.7"]),
}


def compare_with_peers(methods: list[str]) -> Iterator[dict[str, Any]]:
    """Time each peer and omicskit. Needs `uv`, and Python 3.12 for all peers but mofapy2."""
    import omicskit as ok

    cohorts = {
        "brca": ok.datasets.load("brca"),
        "2,000 x 3 x 1,000": ok.simulate.clusters(2000, 4, n_features=(1000,) * 3, shift=0.5),
    }
    for name, (package, requirements) in PEERS.items():
        if name.lower() not in methods:
            continue
        version = sys.executable if name == "MOFA" else "3.12"  # the others have older pins
        with tempfile.TemporaryDirectory() as directory:
            python, path = (
                _create_environment(requirements, Path(directory), version),
                Path(directory, "views.npz"),
            )
            for label, cohort in cohorts.items():
                views = (view.loc[cohort.samples].to_numpy(float) for view in cohort.views.values())
                np.savez(path, *views)
                command = [python, "-m", "benchmarks.peers", package, str(path)]
                output = subprocess.check_output(
                    command, env=get_single_thread_environment(), text=True
                )
                peer_seconds = float(output.split()[-1])
                model = getattr(ok, name)(
                    4, **({"n_factors": FACTOR_COUNT} if name == "MOFA" else {})
                )
                seconds = measure_warm_seconds(partial(model.fit, cohort))
                row: dict[str, Any] = {"method": name, "cohort": label, "peer": package}
                row |= {
                    "peer's seconds": peer_seconds,
                    "seconds": seconds,
                    "speed-up": peer_seconds / seconds,
                }
                if name == "MOFA":
                    factors = np.load(path.with_name(FACTOR_FILE))
                    correlations = compute_canonical_correlations(
                        model.embedding_.to_numpy(float), factors
                    )
                    row["third canonical correlation"] = correlations[2]
                yield row


def compute_canonical_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the canonical correlations of two samples x factors matrices, in descending order."""
    centred = (matrix - matrix.mean(axis=0) for matrix in (first, second))
    return np.cos(subspace_angles(*centred))[::-1]


def _create_environment(requirements: list[str], directory: Path, version: str) -> str:
    """Install `requirements` without mvlearn's matplotlib pin, and return the interpreter."""
    python = str(directory / "venv" / ("Scripts" if sys.platform == "win32" else "bin") / "python")
    (overrides := directory / "overrides.txt").write_text("matplotlib", encoding="utf-8")
    subprocess.run(
        ["uv", "venv", "--quiet", f"--python={version}", str(directory / "venv")], check=True
    )
    install = ["uv", "pip", "install", "--quiet", f"--python={python}", f"--overrides={overrides}"]
    subprocess.run([*install, *requirements, "psutil"], check=True)
    return python


def _run_snf2(views: list[np.ndarray]) -> None:
    import snf2
    from sklearn.cluster import spectral_clustering

    fused = snf2.fuse([snf2.make_affinity(view) for view in views])
    spectral_clustering(fused, n_clusters=4, assign_labels="discretize", random_state=0)


def _run_imml(views: list[np.ndarray]) -> None:
    from imml.cluster import NEMO

    NEMO(n_clusters=4, random_state=0).fit_predict(views)


def _run_mvlearn(views: list[np.ndarray]) -> None:
    from mvlearn.cluster import MultiviewCoRegSpectralClustering

    MultiviewCoRegSpectralClustering(n_clusters=4, random_state=0).fit_predict(views)


def _run_mofapy2(views: list[np.ndarray]) -> np.ndarray:
    from mofapy2.run.entry_point import entry_point

    runner = entry_point()
    runner.set_data_matrix([[view.copy()] for view in views], likelihoods=["gaussian"] * len(views))
    runner.set_model_options(factors=FACTOR_COUNT)
    runner.set_train_options(seed=1)
    runner.build()
    runner.run()
    return runner.model.nodes["Z"].getExpectation()


def main(package: str, path: Path) -> None:
    """Print the peer's CPU seconds on the views in `path`, and save mofapy2's factors."""
    views = list(np.load(path).values())
    if package != "mofapy2":  # both MOFA implementations take unscaled views
        views = [(view - view.mean(axis=0)) / view.std(axis=0) for view in views]
    peers = {"snf2": _run_snf2, "imml": _run_imml, "mvlearn": _run_mvlearn, "mofapy2": _run_mofapy2}
    run_peer, outputs = peers[package], []
    run_peer([view[:60] for view in views])  # so that its imports are not timed
    seconds = measure_warm_seconds(lambda: outputs.append(run_peer(views)))
    if package == "mofapy2":
        np.save(path.with_name(FACTOR_FILE), outputs[-1])
    print(seconds)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
