"""The fit that compiles the kernels gives the same answer as those that read them from disk."""

import os
import subprocess
import sys

import pytest

FIT = """
import sys, zlib, omicskit as ok
model = ok.METHODS[sys.argv[1]](3).fit(ok.simulate.clusters(90, 3, (300, 40, 100), shift=0.7))
print(model.labels_.tolist(), zlib.crc32(model.embedding_.to_numpy().tobytes()))
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cimlr", "bcc", "mdi", "psdf"])  # these amplify rounding errors
def test_cold_and_warm_kernel_cache_give_identical_results(name, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", FIT, name]
    cold, warm = (subprocess.check_output(command, env=environment) for _ in range(2))
    assert cold == warm
