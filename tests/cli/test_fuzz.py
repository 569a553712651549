"""The fuzz targets on their seeds. './dev fuzz' searches from there."""

import subprocess
import tempfile

import pytest

import fuzzing


@pytest.mark.parametrize("target", fuzzing.SEEDS)
def test_every_seed_keeps_the_targets_promises(target, tmp_path):
    with tempfile.TemporaryDirectory() as scratch:
        environment = fuzzing.prepare(target, tmp_path, scratch)
        seeds = sorted(tmp_path.iterdir())
        assert seeds and all(seed.stat().st_size for seed in seeds)
        line = [fuzzing.FUZZER, *seeds]
        done = subprocess.run(line, env=environment, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr[-3000:].decode(errors="replace")
