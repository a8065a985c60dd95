"""The hooks that a plugin implements."""

from collections.abc import Iterable
from pathlib import Path

import pluggy

from cibench.core.contract import CITest, Learner, Scenario

hookspec = pluggy.HookspecMarker("cibench")
hookimpl = pluggy.HookimplMarker("cibench")


@hookspec
def cibench_tests() -> Iterable[CITest]:
    """Return the plugin's conditional independence tests."""
    return ()


@hookspec
def cibench_scenarios() -> Iterable[Scenario]:
    """Return the plugin's data scenarios."""
    return ()


@hookspec
def cibench_learners() -> Iterable[Learner]:
    """Return the plugin's regressors, which tests that take a learner know by name."""
    return ()


@hookspec
def cibench_suites() -> Iterable[Path]:
    """Return the plugin's suite files, each run by its name without `.toml`."""
    return ()
