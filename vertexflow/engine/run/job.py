"""Has the job that compiles a program on a worker if it can, runs it, and holds the result."""

from collections.abc import Hashable
from dataclasses import replace
from typing import cast

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernels import forget_globals
from vertexflow.compiler.packing import Misfit
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run import moves
from vertexflow.engine.run.asynchronous import AsyncGas
from vertexflow.engine.run.bsp import BspModel
from vertexflow.engine.run.bytecode import sites_naming
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.faults import describe_obstacles, with_site
from vertexflow.engine.run.fields import require_columns_to_fit, without_columns
from vertexflow.engine.run.gas import Gas
from vertexflow.engine.run.loop import Run
from vertexflow.engine.run.model import Model
from vertexflow.engine.run.pregel import Pregel
from vertexflow.engine.run.protocol import FinalReport, MoveReport, ReadyReport, RunSpec
from vertexflow.engine.run.reuse import reuse_key
from vertexflow.engine.run.snapshots import Handover, Resumption, Suspended
from vertexflow.engine.run.usage import Usage, usage_of, users_code
from vertexflow.engine.run.vertex_cut import computation_on_cut, with_cut
from vertexflow.engine.run.vertex_model import Computation, VertexModel
from vertexflow.engine.shelf import Shelf
from vertexflow.engine.worker import Job, Round, Worker
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.hashing import stable_hashing


def run_program(
    worker: Worker, key: int, graph: int, spec: RunSpec, resumption: Resumption | None, shelf: Shelf | None
) -> Job[FinalReport | None]:
    """Runs a program on the graph that the worker holds as `graph`, and holds its part of the result as `key`.

    If the driver suspends the run, it holds its snapshot there instead, and returns None.
    """
    partition: Partition = worker.held[graph]
    if spec.mode == "async" and partition.placement.partitioner.cuts_vertices:
        raise InputError('mode="async" needs an edge cut, and this graph\'s partitioner cuts vertices')
    forget_globals()
    usage = usage_of(spec.schema, compiled=spec.compile is not False and spec.schema.model != "bsp")
    shelf_key = reuse_key(partition, spec, usage)
    run, refusal = _from_shelf(worker, shelf, shelf_key, spec), None
    if run is None:
        run, refusal = yield from _compile_or_interpret(partition, spec, usage)
    can_move = moves.can_move(partition, run.context, resumes=resumption is not None)
    yield Round(None, ReadyReport(refusal, (partition.topology.out.count, partition.ids.count) if can_move else None))

    end = yield from _supersteps(run, resumption)
    has_moved = isinstance(end, Handover)
    while isinstance(end, Handover):
        copy, share = yield from moves.rebalanced(run.model.partition, end.busy)
        usage = run.context.usage
        del run  # so that the next can have its memory
        run = yield from _prepare(copy, spec, usage)
        yield Round(None, MoveReport(share))
        end = yield from _supersteps(run, end)
    if isinstance(end, Suspended):
        worker.held[key] = end.snapshot
        return None

    result = run.model.result_part()
    if has_moved:
        result = yield from moves.moved_back(result, partition)
    worker.held[key] = result.frozen()
    if shelf and shelf_key and not refusal and isinstance(run.model, VertexModel) and run.model.is_renewable:
        run.context.fields.let_go()
        worker.turn_to(shelf)  # again, as another thread's run may have begun since
        shelf.put(shelf_key, (run.context, run.model))
    return end


def _from_shelf(worker: Worker, shelf: Shelf | None, key: Hashable, spec: RunSpec) -> Run | None:
    """Returns the last run, ready to start again, if it has this key. Any other gives way to the new one."""
    last = shelf.take(key) if shelf else None
    worker.turn_to(shelf)
    if last is None:
        return None
    context, model = cast(tuple[RunContext, VertexModel], last)
    model.renew(spec)
    return _run_of(context, model)


def _compile_or_interpret(partition: Partition, spec: RunSpec, usage: Usage) -> Job[tuple[Run, str | None]]:
    """Returns a prepared run, and why the compiler refused the program if it did. A BSP program is never compiled."""
    try:
        if usage.compiled and usage.adds_vertices and partition.ids.opaque:
            sites = sites_naming(spec.schema, "add_vertex")
            raise Uncompilable(
                "add_vertex is compiled only where the ids are 64-bit integers", site=min(sites, default=None)
            )
        if usage.compiled:
            yield from require_columns_to_fit(spec.schema, partition)
        return (yield from _prepare(partition, spec, usage)), None
    except Uncompilable as error:
        name, refusal = spec.schema.cls.__name__, describe_obstacles(error)
        if error.mistake:
            raise ProgramError(f"{name}: {with_site(error.reason, error.site)}") from None
        if spec.compile:
            raise ProgramError(f"{name} cannot be compiled: {refusal}") from None
    return (yield from _prepare(partition, spec, usage_of(spec.schema, compiled=False))), refusal


def _prepare(partition: Partition, spec: RunSpec, usage: Usage) -> Job[Run]:
    return _run_of(*(yield from _prepare_model(spec, usage, partition, carried=False)))


def _run_of(context: RunContext, model: Model) -> Run:
    """Returns a run that can go on with more vertices. Their fields then come from a snapshot, and from no column."""
    spec, usage = context.spec, context.usage

    def prepare(partition: Partition, carried: bool) -> Job[tuple[RunContext, Model]]:
        schema = replace(spec.schema, fields=without_columns(spec.schema.fields))
        return _prepare_model(replace(spec, schema=schema), usage, partition, carried)

    return Run(context, model, prepare)


def _prepare_model(spec: RunSpec, usage: Usage, partition: Partition, carried: bool) -> Job[tuple[RunContext, Model]]:
    context = RunContext(partition, spec, usage)
    model: Model
    if spec.schema.model == "bsp":
        model = BspModel(context, partition)
    else:
        widen = with_cut if _is_cut(partition) else None
        model = VertexModel(context, partition, _computation(context, partition), widen, carried)
    yield from model.prepare()
    return context, model


def _is_cut(partition: Partition) -> bool:
    return partition.placement.partitioner.cuts_vertices and bool(partition.worker.peers)


def _computation(context: RunContext, partition: Partition) -> Computation:
    if context.spec.mode == "async":
        return AsyncGas(context, partition)
    if _is_cut(partition):
        return computation_on_cut(context, partition)
    return Gas(context, partition) if context.schema.model == "gas" else Pregel(context, partition)


def _supersteps(run: Run, start: Resumption | Handover | None) -> Job[FinalReport | Handover | Suspended]:
    """Runs the loop with its time measured, and with a `hash` that is the same on every worker in interpreted code."""
    context = run.context
    interpreted = [] if context.compiled else [*users_code(context.schema), *context.spec.parameters.values()]
    with stable_hashing(*interpreted):
        try:
            return (yield from run.stopwatch.timing(run.supersteps(start)))
        except Misfit as misfit:  # of a parameter that `master` has set, or of what a checkpoint holds
            raise ProgramError(f"{context.schema.cls.__name__}: {misfit.reason}, or pass compile=False") from None
