"""The job that runs a program on a worker."""

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernels import forget_globals
from vertexflow.engine.running.asynchronous import AsyncRun
from vertexflow.engine.running.bsp import BspRun
from vertexflow.engine.running.cutting import CutGasRun, CutPregelRun
from vertexflow.engine.running.faults import with_site
from vertexflow.engine.running.gas import GasRun
from vertexflow.engine.running.moving import brought_home, rebalanced
from vertexflow.engine.running.pregel import PregelRun
from vertexflow.engine.running.protocol import Launch, Moved, Ready, Summary
from vertexflow.engine.running.run import Run
from vertexflow.engine.running.snapshots import Handover, Resumption
from vertexflow.engine.worker import Job, Round, Worker
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.hashing import stable_hashing

_MODELS = {"pregel": PregelRun, "gas": GasRun, "bsp": BspRun}
_ON_A_CUT: dict[type[Run], type[Run]] = {PregelRun: CutPregelRun, GasRun: CutGasRun}


def run_program(worker: Worker, key: int, graph: int, launch: Launch, resumption: Resumption | None) -> Job[Summary]:
    model = AsyncRun if launch.mode == "async" else _MODELS[launch.schema.model]
    name, partition = launch.schema.cls.__name__, worker.held[graph]
    if partition.topology.placement.partitioner.cuts_vertices:
        if model is AsyncRun:
            raise InputError('mode="async" needs an edge cut, and this graph\'s partitioner cuts vertices')
        model = _ON_A_CUT.get(model, model) if worker.count > 1 else model
    forget_globals()
    refusal = None
    try:
        run = model(worker, partition, launch, compiled=launch.compile is not False and model is not BspRun)
        yield from run.prepare()
    except Uncompilable as error:
        refusal = with_site(error.reason, error.site)
        if error.mistake:
            raise ProgramError(f"{name}: {refusal}") from None
        if launch.compile:
            raise ProgramError(f"{name} cannot be compiled: {refusal}") from None
    if refusal:
        run = model(worker, partition, launch, compiled=False)
        yield from run.prepare()
    yield Round(
        None,
        Ready(
            refusal,
            (len(partition.topology.out.neighbors), partition.topology.size) if _movable(run, resumption) else None,
        ),
    )
    summary, moved = (yield from _supersteps(run, resumption)), False
    while isinstance(summary, Handover):
        copy, share = yield from rebalanced(run.partition, summary.busy)
        compiled = run.compiled
        del run  # so that the next can have its memory
        run, moved = model(worker, copy, launch, compiled), True
        yield from run.prepare()
        yield Round(None, Moved(share))
        summary = yield from _supersteps(run, summary)
    outcome = (yield from brought_home(run.outcome(), partition)) if moved else run.outcome()
    worker.held[key] = outcome.frozen()
    return summary


def _supersteps(run: Run, start: Resumption | Handover | None) -> Job[Summary | Handover]:
    schema = run.schema
    combiners = [schema.combiner, *(aggregate.combiner for aggregate in schema.aggregates)]
    code = [schema.cls, schema.vertex, schema.edge, *run.launch.parameters.values()]
    code += [combiner.function for combiner in combiners if combiner]
    with stable_hashing(*([] if run.compiled else code)):
        return (yield from run.stopwatch.timing(run.supersteps(start)))


def _movable(run: Run, resumption: Resumption | None) -> bool:
    """BSP and async programs see their partitions, and a vertex cut and given capacities are the user's choice."""
    placement = run.topology.placement
    allowed = run.launch.adaptive and run.worker.count > 1 and not (placement.capacities or placement.memory)
    if resumption and run.may_use("remove", "add_edge"):  # the checkpoint may hold a mutated graph
        return False
    return allowed and type(run) in (PregelRun, GasRun) and not run.schema.edge_fields
