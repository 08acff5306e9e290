"""Starts a run: checks its options, and has a `Driver` take the program through its supersteps."""

import functools
import numbers
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from vertexflow.api import hints
from vertexflow.api.handle import Handle, ResultHandle
from vertexflow.api.place import resize_for_deadline
from vertexflow.api.start import starting_graph
from vertexflow.display.progress import Progress, superstep_status
from vertexflow.engine.budget.shortage import explaining_shortage
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.errors import ConvergenceWarning, InputError, ProgramError, warn
from vertexflow.model.facts import TYPE
from vertexflow.model.program import Program
from vertexflow.model.schema import Schema, parameters_of, read_schema
from vertexflow.model.state import ColumnDefault
from vertexflow.model.stats import SuperstepStats
from vertexflow.options import check_choice, check_count
from vertexflow.runtime.checkpoints import checkpoints_at
from vertexflow.runtime.driver import Driver, RunRecord
from vertexflow.runtime.resident import Resident


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Holds the arguments of `Graph.run`, which explains each, as the user gave them."""

    max_supersteps: int | None
    compile: bool | None
    seed: int
    checkpoint: str | os.PathLike[str] | None
    checkpoint_every: int | None
    mode: Literal["sync", "async"]
    on_superstep: Callable[[SuperstepStats], object] | None
    progress: bool | None
    watch: Iterable[object]
    fold: Literal["push", "pull"] | None
    adaptive: bool
    deadline: float | None
    start: ResultHandle | None
    active: object


def run_to_end(graph: Handle, program: Program, options: RunOptions) -> ResultHandle:
    """Runs the program and returns its result. It warns if a limit ended the run before it converged."""
    spec = _build_spec(program, options)
    if graph.resident.value.type_names and any(field.name == TYPE for field in spec.schema.fields):
        raise ProgramError(f"a field cannot be called `{TYPE}` on a graph whose vertices have types: rename it")
    if options.deadline is not None:
        resize_for_deadline(graph, program, spec, options.max_supersteps, options.deadline)
    _check_columns(graph, spec.schema)
    resident = _drive(starting_graph(graph, spec.schema, options.start, options.active), program, spec, options)
    record = resident.value
    if not record.converged:
        name = spec.schema.cls.__name__
        warn(f"{name} stopped after {len(record.stats)} supersteps, before it converged", ConvergenceWarning)
    result = ResultHandle(graph=graph, resident=resident, schema=spec.schema, record=record)
    hints.note_columns(graph.cluster, result.kinds)
    return result


def _build_spec(program: Program, options: RunOptions) -> RunSpec:
    """Checks the program and the options, and returns what the workers must know of them."""
    schema = read_schema(program)
    _check_options(options)
    if options.mode == "async" and (schema.model != "gas" or schema.edge_fields):
        raise ProgramError('mode="async" is for GAS programs without edge fields')
    watch: list[object] = [options.watch] if isinstance(options.watch, str | numbers.Integral) else list(options.watch)
    if watch and schema.model == "bsp":
        raise ProgramError("watch is for Pregel and GAS programs")
    return RunSpec(
        schema=schema,
        parameters=parameters_of(program, schema),
        compile=options.compile,
        seed=int(options.seed),
        mode=options.mode,
        fold=options.fold,
        watch=watch,
        adaptive=bool(options.adaptive),
    )


def _check_options(options: RunOptions) -> None:
    if options.max_supersteps is not None:
        check_count("max_supersteps", options.max_supersteps, least=1)
    if options.checkpoint_every is not None:
        check_count("checkpoint_every", options.checkpoint_every, least=1)
        if options.checkpoint is None:
            raise InputError("checkpoint_every needs a folder to write to: give checkpoint too")
    if not isinstance(options.seed, numbers.Integral) or not -(2**63) <= int(options.seed) < 2**63:
        raise InputError(f"seed must be a 64-bit integer, not {options.seed!r}")
    check_choice("mode", options.mode, ("sync", "async"))
    check_choice("fold", options.fold, (None, "push", "pull"))


def _check_columns(graph: Handle, schema: Schema) -> None:
    """Refuses a field that reads a column of another result. The workers find any other that is missing."""
    for field in schema.fields:
        name = (field.default.name or field.name) if isinstance(field.default, ColumnDefault) else None
        if name and hints.is_result_column(graph.cluster, name):
            graph.check_vertex_column(name)


def _drive(graph: Handle, program: Program, spec: RunSpec, options: RunOptions) -> Resident[RunRecord]:
    """Runs the supersteps with the progress line and the checkpoints. The resident can replay them after a loss."""
    cluster, graph_key = graph.cluster, graph.resident.key  # the recipe must not keep the graph's arrays alive
    name = spec.schema.cls.__name__
    with (
        explaining_shortage(f"on the driver, as {name} ran"),
        Progress(name, options.progress) as progress,
        checkpoints_at(options.checkpoint, options.checkpoint_every, spec, graph.resident) as checkpoints,
    ):

        def show(stats: SuperstepStats) -> None:
            progress.status = functools.partial(superstep_status, stats, driver.seconds_left())

        driver = Driver(
            program,
            spec,
            options.max_supersteps,
            options.on_superstep,
            checkpoints=checkpoints,
            shelf=graph.shelf,
            on_progress=show if progress.enabled else None,
        )
        preparing = "starting" if spec.compile is False else "compiling"
        progress.status = lambda: preparing if driver.superstep is None else f"superstep {driver.superstep:,}"
        try:
            # Making the resident does the whole run, by calling `drive`. It calls it again after a lost worker.
            resident = Resident(cluster, lambda key: driver.drive(cluster, key, graph_key), graph.resident)
        except KeyboardInterrupt as interrupt:
            when = "before its first superstep" if driver.superstep is None else f"in superstep {driver.superstep:,}"
            interrupt.args = (f"{name} was interrupted {when}",)
            raise
        driver.detach()
    return resident
