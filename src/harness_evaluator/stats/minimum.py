"""The minimum of a smooth function of a few variables, each between zero and a ceiling."""

from collections.abc import Callable

import numpy as np

from harness_evaluator.stats.samples import Floats

Objective = Callable[[Floats], tuple[float, Floats]]
"""Gives the value and the gradient at a point."""
MOST_STEPS = 100
MOST_HALVINGS = 20
FLAT = 1e-8
"""A slope or a curvature below this is rounding error."""
NUDGE = 1e-5
"""How far apart the gradients are taken that give the curvature."""


def minimise(objective: Objective, point: Floats, ceiling: float) -> tuple[Floats, Floats]:
    """The point and its gradient, by Newton's method on the variables that no bound holds back."""
    value, gradient = objective(point)
    for _ in range(MOST_STEPS):
        free = np.flatnonzero(np.where(gradient > 0, point > 0, point < ceiling))
        if not (np.abs(gradient[free]) > FLAT).any():
            break
        step = _newton_step(objective, point, gradient, free)
        for halvings in range(MOST_HALVINGS):
            trial = np.clip(point + step / 2**halvings, 0, ceiling)
            trial_value, trial_gradient = objective(trial)
            if trial_value < value:
                point, value, gradient = trial, trial_value, trial_gradient
                break
        else:
            break
    return point, gradient


def _newton_step(objective: Objective, point: Floats, gradient: Floats, free: np.ndarray) -> Floats:
    """It goes downhill also where the function curves downward, and moves no variable by more than 1."""
    nudged = point + NUDGE * np.eye(len(point))[free]
    hessian = np.array([objective(each)[1] - gradient for each in nudged])[:, free] / NUDGE
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    step = np.zeros(len(point))
    step[free] = -directions @ (directions.T @ gradient[free] / np.maximum(np.abs(curvatures), FLAT))
    if (outward := (point[free] == 0) & (step[free] < 0)).any() and not outward.all():
        return _newton_step(objective, point, gradient, free[~outward])  # The others must not count on that move.
    return step / max(float(np.abs(step).max()), 1)
