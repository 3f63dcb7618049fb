import inspect

import pytest

import omicskit as ok


@pytest.mark.parametrize("package", ["validate", "describe", "plot", "simulate"])
def test_speed_benchmark_times_every_public_function(package):
    timed = {name.partition(",")[0] for name in pytest.importorskip("benchmarks.functions").CALLS}
    module = getattr(ok, package)
    public = [name for name in module.__all__ if inspect.isfunction(getattr(module, name))]
    assert public and {f"{package}.{name}" for name in public} <= timed


@pytest.mark.slow
def test_speed_benchmark_calls_run(tmp_path, load):
    load("crc_zhang")
    context = pytest.importorskip("benchmarks.functions").run_all_calls(tmp_path)
    assert context["plot.loadings"]["$schema"] and context["validate.agreement"]["ari"] > 0.9
