"""A graph that lives on its workers."""

import numbers
import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

import pandas as pd

from vertexflow.display.progress import Progress
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.tables import derive
from vertexflow.errors import ConvergenceWarning, InputError, ProgramError, warn
from vertexflow.model.program import Program
from vertexflow.model.schema import read_schema
from vertexflow.model.stats import SuperstepStats
from vertexflow.options import check_choice, check_count
from vertexflow.placing import Placing
from vertexflow.reshaping import Reshaping
from vertexflow.result import Result
from vertexflow.runtime.checkpoints import checkpoints_at
from vertexflow.runtime.cluster import Resident
from vertexflow.runtime.driver import Driver
from vertexflow.saving import Saving
from vertexflow.viewing import GraphViewing


class Graph(Reshaping, GraphViewing, Saving, Placing):
    """Made by `read`, `from_edges` and their like. It never changes, and serves any number of runs."""

    def __repr__(self) -> str:
        kind = "directed" if self.directed else "undirected"
        return f"<Graph: {self.num_vertices:,} vertices, {self.num_edges:,} {kind} edges>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the graph. If it was loaded, and not derived, its workers go too, with all that they hold."""
        self._resident.close()
        if self._owns_cluster:
            self._cluster.close()

    @property
    def layout(self) -> pd.DataFrame:
        """A row per worker. `mirrors` counts the other workers' vertices that runs so far have buffered there."""
        frame = pd.DataFrame(self._gather(derive.layout_row)).rename_axis("worker")
        frame.insert(0, "node", self._cluster.nodes)
        return frame

    def run(
        self,
        program: Program,
        max_supersteps: int | None = None,
        compile: bool | None = None,
        seed: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: int | None = None,
        mode: Literal["sync", "async"] = "sync",
        on_superstep: Callable[[SuperstepStats], object] | None = None,
        progress: bool | None = None,
        watch: Iterable[Any] = (),
        fold: Literal["push", "pull"] | None = None,
        adaptive: bool = True,
        deadline: float | None = None,
    ) -> Result:
        """Runs a program to its end, or for `max_supersteps`.

        compile: True makes it an error if the program cannot be compiled, and False interprets it.
        seed: for `vertex.random()`.
        checkpoint: a folder to write the run's state to, and to go on from if the same call was cut short.
        checkpoint_every: supersteps between checkpoints; by default, so many that they cost about 3%.
        mode: "async" lets a GAS program's updates be seen at once within a partition.
        on_superstep: called with each superstep's stats.
        progress: whether to show it; by default, where someone is watching.
        watch: ids whose fields and messages go in `result.watched`.
        fold: makes every broadcast a push or a pull, where the engine would choose per superstep.
        adaptive: whether work may move from slower workers to faster ones.
        deadline: seconds from now. The graph is first resized to the fewest workers that are predicted to meet it.
        """
        schema = read_schema(program)
        for name, count in (("max_supersteps", max_supersteps), ("checkpoint_every", checkpoint_every)):
            if count is not None:
                check_count(name, count, least=1)
        if checkpoint_every and checkpoint is None:
            raise InputError("checkpoint_every needs a folder to write to: give checkpoint too")
        if not isinstance(seed, numbers.Integral) or not -(2**63) <= int(seed) < 2**63:
            raise InputError(f"seed must be a 64-bit integer, not {seed!r}")
        check_choice("mode", mode, ("sync", "async"))
        check_choice("fold", fold, (None, "push", "pull"))
        if mode == "async" and (schema.model != "gas" or schema.edge_fields):
            raise ProgramError('mode="async" is for GAS programs without edge fields')
        watched = [watch] if isinstance(watch, str | numbers.Integral) else list(watch)
        if watched and schema.model == "bsp":
            raise ProgramError("watch is for Pregel and GAS programs")
        parameters = {parameter.name: vars(program)[parameter.name] for parameter in schema.parameters}
        spec = RunSpec(schema, parameters, compile, int(seed), mode, fold, watched, bool(adaptive))
        if deadline is not None:
            self._fit_deadline(program, spec, max_supersteps, deadline)
        cluster, graph_key = self._cluster, self._resident.key

        with (
            Progress(schema.cls.__name__, progress) as display,
            checkpoints_at(checkpoint, checkpoint_every, spec) as checkpoints,
        ):

            def tell(stats: SuperstepStats) -> None:
                display.update(stats, driver.seconds_left())
                if on_superstep:
                    on_superstep(stats)

            driver = Driver(program, spec, max_supersteps, tell if display.enabled else on_superstep)
            driver.checkpoints = checkpoints
            resident = Resident(cluster, lambda key: driver.drive(cluster, key, graph_key), self._resident)
            result = Result(self, resident, schema)
            driver.detach()
        if not result.converged:
            warn(
                f"{schema.cls.__name__} stopped after {result.supersteps} supersteps, before it converged",
                ConvergenceWarning,
            )
        return result
