"""The messages of belief propagation, for factors that vote or take a minimum.

Arrays are edges (or variables, or a factor's slots) x 3 states x samples. A factor's start edge
leads to its child. A mirrored edge swaps down and up, and its messages are stored swapped.
"""

import numpy as np

from omicskit.numerics.jit import REASSOCIATE, jit_kernel

DOWN, NORMAL, UP = 0, 1, 2
_FLOOR = 1e-13  # a message must never be 0, since beliefs are divided by it


@jit_kernel()
def update_messages(
    order: np.ndarray,
    damping: float,
    beliefs: np.ndarray,
    messages: np.ndarray,
    starts: np.ndarray,
    variables: np.ndarray,
    mirrored: np.ndarray,
    votes: np.ndarray,
    errors: np.ndarray,
) -> np.ndarray:
    """Update the factors in `order`, in place; return each sample's largest change of message."""
    n_samples, max_size, max_vote_size = beliefs.shape[2], 1, 1
    for factor in order:
        max_size = max(max_size, starts[factor + 1] - starts[factor])
        max_vote_size = max(max_vote_size, votes[factor] * (starts[factor + 1] - starts[factor]))
    incoming, outgoing = np.empty((max_size, 3, n_samples)), np.empty((max_size, 3, n_samples))
    tails, work = (
        np.empty((max_vote_size**2, n_samples)),
        np.empty((4 * max_vote_size + 4, n_samples)),
    )
    changes = np.zeros(n_samples)
    for factor in order:
        start, size = starts[factor], starts[factor + 1] - starts[factor]
        _gather_messages(beliefs, messages, variables, mirrored, start, size, incoming)
        if votes[factor]:
            _compute_vote_messages(incoming, size, errors[factor], outgoing, tails, work)
        else:
            _compute_minimum_messages(incoming, size, errors[factor], outgoing, work)
        _store_messages(
            outgoing,
            incoming,
            variables,
            mirrored,
            start,
            size,
            damping,
            messages,
            beliefs,
            changes,
        )
    return changes


@jit_kernel(allocates=False)
def _gather_messages(
    beliefs: np.ndarray,
    messages: np.ndarray,
    variables: np.ndarray,
    mirrored: np.ndarray,
    start: int,
    size: int,
    incoming: np.ndarray,
) -> None:
    """Compute each variable's message to the factor: its belief over the factor's message."""
    for slot in range(size):
        edge = start + slot
        variable, low = variables[edge], 2 * mirrored[edge]
        for i in range(beliefs.shape[2]):
            down = beliefs[variable, low, i] / messages[edge, DOWN, i]
            normal = beliefs[variable, NORMAL, i] / messages[edge, NORMAL, i]
            up = beliefs[variable, 2 - low, i] / messages[edge, UP, i]
            scale = 1 / (down + normal + up)
            incoming[slot, DOWN, i] = down * scale + 1e-100
            incoming[slot, NORMAL, i] = normal * scale + 1e-100
            incoming[slot, UP, i] = up * scale + 1e-100


@jit_kernel(allocates=False)
def _store_messages(
    outgoing: np.ndarray,
    incoming: np.ndarray,
    variables: np.ndarray,
    mirrored: np.ndarray,
    start: int,
    size: int,
    damping: float,
    messages: np.ndarray,
    beliefs: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Store the factor's new messages, and multiply them into the beliefs."""
    for slot in range(size):
        edge = start + slot
        for i in range(len(changes)):
            scale = 1 / (
                outgoing[slot, DOWN, i] + outgoing[slot, NORMAL, i] + outgoing[slot, UP, i]
            )
            for state in range(3):
                outgoing[slot, state, i] = abs(outgoing[slot, state, i]) * scale + _FLOOR
        for state in range(3):
            variable, variable_state = variables[edge], 2 - state if mirrored[edge] else state
            for i in range(len(changes)):
                step = outgoing[slot, state, i] - messages[edge, state, i]
                message = outgoing[slot, state, i] - damping * step
                messages[edge, state, i] = message
                beliefs[variable, variable_state, i] = incoming[slot, state, i] * message
                changes[i] = max(changes[i], abs(step))


@jit_kernel(fastmath=REASSOCIATE, allocates=False, inline="llvm")
def _apply_error(probability: float, error: float) -> float:
    """Apply a table with 1 - error on its diagonal and error / 2 elsewhere."""
    return error / 2 + (1 - 1.5 * error) * probability + _FLOOR


@jit_kernel(allocates=False)
def _compute_minimum_messages(
    incoming: np.ndarray, size: int, error: float, outgoing: np.ndarray, work: np.ndarray
) -> None:
    """Compute the messages from P(no parent is down) and P(all are up). Slot 0 is the child."""
    n_samples = incoming.shape[2]
    work[:2] = 1
    for slot in range(1, size):
        for i in range(n_samples):
            work[0, i] *= incoming[slot, NORMAL, i] + incoming[slot, UP, i]
            work[1, i] *= incoming[slot, UP, i]
    for i in range(n_samples):
        outgoing[0, DOWN, i] = _apply_error(1 - work[0, i], error)
        outgoing[0, NORMAL, i] = _apply_error(work[0, i] - work[1, i], error)
        outgoing[0, UP, i] = _apply_error(work[1, i], error)
    for slot in range(1, size):
        for i in range(n_samples):
            none_down = work[0, i] / (incoming[slot, NORMAL, i] + incoming[slot, UP, i])
            all_up = work[1, i] / incoming[slot, UP, i]
            down, normal, up = incoming[0, DOWN, i], incoming[0, NORMAL, i], incoming[0, UP, i]
            at_most_normal = down + none_down * (normal - down)
            outgoing[slot, DOWN, i] = _apply_error(down, error)
            outgoing[slot, NORMAL, i] = _apply_error(at_most_normal, error)
            outgoing[slot, UP, i] = _apply_error(at_most_normal + all_up * (up - normal), error)


@jit_kernel(allocates=False)
def _compute_vote_messages(
    incoming: np.ndarray,
    size: int,
    error: float,
    outgoing: np.ndarray,
    tails: np.ndarray,
    work: np.ndarray,
) -> None:
    """Compute the messages by dynamic programming: O(d^2) for d parents, instead of O(3^d).

    After m parents the vote sum has 2m + 1 values, from -m. `tails[m^2 + t]` is the probability
    that up wins from the t-th value, and `work[current + t]` the probability of reaching it.
    """
    n_samples, parents = incoming.shape[2], size - 1
    for vote_sum in range(2 * parents + 1):
        tails[parents**2 + vote_sum] = 1.0 if vote_sum > parents else 0.0
    work[:2] = 1  # row 0 is the probability that all abstain
    for counted in range(parents - 1, -1, -1):
        slot = counted + 1
        for vote_sum in range(2 * counted + 1):
            row, next_row = counted**2 + vote_sum, slot**2 + vote_sum
            for i in range(n_samples):
                tails[row, i] = (
                    incoming[slot, DOWN, i] * tails[next_row, i]
                    + incoming[slot, NORMAL, i] * tails[next_row + 1, i]
                    + incoming[slot, UP, i] * tails[next_row + 2, i]
                )
        for i in range(n_samples):
            work[0, i] *= incoming[slot, NORMAL, i]
    for i in range(n_samples):
        outgoing[0, DOWN, i] = _apply_error(1 - tails[0, i] - work[0, i], error)
        outgoing[0, NORMAL, i] = _apply_error(work[0, i], error)
        outgoing[0, UP, i] = _apply_error(tails[0, i], error)
    current, following = 1, 2 * size + 2
    for slot in range(1, size):
        work[following : following + 2 * slot + 1] = 0
        for state in range(3):
            outgoing[slot, state] = 0
            for vote_sum in range(2 * slot - 1):
                source, target, next_row = (
                    current + vote_sum,
                    following + vote_sum + state,
                    slot**2 + vote_sum + state,
                )
                for i in range(n_samples):
                    outgoing[slot, state, i] += work[source, i] * tails[next_row, i]
                    work[target, i] += work[source, i] * incoming[slot, state, i]
            for i in range(n_samples):
                all_abstain = work[0, i] / incoming[slot, NORMAL, i] if state == NORMAL else 0.0
                down, normal, up = incoming[0, DOWN, i], incoming[0, NORMAL, i], incoming[0, UP, i]
                expected = (
                    down + outgoing[slot, state, i] * (up - down) + all_abstain * (normal - down)
                )
                outgoing[slot, state, i] = _apply_error(expected, error)
        current, following = following, current
