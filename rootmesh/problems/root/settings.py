"""The `[problem]` table of `root` and `minimize`."""

from typing import Annotated, Any

from msgspec import Meta

from rootmesh.schema import limits
from rootmesh.schema.scenario import Decay, ProblemSettings


class FunctionSettings(ProblemSettings):
    function: Any
    dimension: Annotated[int, Meta(ge=1, le=limits.DIMENSION)]
    vectorized: bool = False


class RootSettings(FunctionSettings, tag="root"):
    pass


class MinimizeSettings(FunctionSettings, tag="minimize"):
    perturbation: Decay | None = None
