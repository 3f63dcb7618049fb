"""Reproducible seeds for named tasks."""

import zlib

import numpy as np


def derive_seed(random_state: int | None, *task: object) -> int:
    """Derive a 32-bit seed from `random_state` and the string form of each part of `task`.

    The seed does not depend on when or in which process the task runs. Changing a task's name
    changes its random stream, and so the labels.
    """
    spawn_key = [zlib.crc32(str(part).encode()) for part in task]
    return int(np.random.SeedSequence(random_state, spawn_key=spawn_key).generate_state(1)[0])
