"""Annotations that bound a parameter, so that a bad value is refused before any work starts."""

from typing import Annotated

from annotated_types import Ge, Gt, Le, Lt

Count = Annotated[int, Ge(1), Le(10_000_000)]
Natural = Annotated[int, Ge(0), Le(10_000_000)]
AtLeastTwo = Annotated[int, Ge(2), Le(10_000_000)]
Positive = Annotated[float, Gt(0), Lt(float("inf"))]
Fraction = Annotated[float, Gt(0), Lt(1)]
Correlation = Annotated[float, Gt(-1), Lt(1)]
