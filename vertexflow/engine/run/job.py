"""The job that runs a program on a worker."""

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernels import forget_globals
from vertexflow.engine.run.asynchronous import AsyncRun
from vertexflow.engine.run.bsp import BspRun
from vertexflow.engine.run.faults import with_site
from vertexflow.engine.run.gas import GasRun
from vertexflow.engine.run.moves import brought_home, rebalanced
from vertexflow.engine.run.pregel import PregelRun
from vertexflow.engine.run.protocol import FinalReport, MoveReport, ReadyReport, RunSpec
from vertexflow.engine.run.run import Run
from vertexflow.engine.run.snapshots import Handover, Resumption
from vertexflow.engine.run.vertex_cut import CutGasRun, CutPregelRun
from vertexflow.engine.worker import Job, Round, Worker
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.hashing import stable_hashing

_MODELS = {"pregel": PregelRun, "gas": GasRun, "bsp": BspRun}
_ON_A_CUT: dict[type[Run], type[Run]] = {PregelRun: CutPregelRun, GasRun: CutGasRun}


def run_program(worker: Worker, key: int, graph: int, spec: RunSpec, resumption: Resumption | None) -> Job[FinalReport]:
    model = AsyncRun if spec.mode == "async" else _MODELS[spec.schema.model]
    name, partition = spec.schema.cls.__name__, worker.held[graph]
    if partition.topology.placement.partitioner.cuts_vertices:
        if model is AsyncRun:
            raise InputError('mode="async" needs an edge cut, and this graph\'s partitioner cuts vertices')
        model = _ON_A_CUT.get(model, model) if worker.count > 1 else model
    forget_globals()
    refusal = None
    try:
        run = model(worker, partition, spec, compiled=spec.compile is not False and model is not BspRun)
        yield from run.prepare()
    except Uncompilable as error:
        refusal = with_site(error.reason, error.site)
        if error.mistake:
            raise ProgramError(f"{name}: {refusal}") from None
        if spec.compile:
            raise ProgramError(f"{name} cannot be compiled: {refusal}") from None
    if refusal:
        run = model(worker, partition, spec, compiled=False)
        yield from run.prepare()
    yield Round(
        None,
        ReadyReport(
            refusal,
            (len(partition.topology.out.neighbors), partition.topology.size) if _movable(run, resumption) else None,
        ),
    )
    summary, moved = (yield from _supersteps(run, resumption)), False
    while isinstance(summary, Handover):
        copy, share = yield from rebalanced(run.partition, summary.busy)
        compiled = run.compiled
        del run  # so that the next can have its memory
        run, moved = model(worker, copy, spec, compiled), True
        yield from run.prepare()
        yield Round(None, MoveReport(share))
        summary = yield from _supersteps(run, summary)
    outcome = (yield from brought_home(run.outcome(), partition)) if moved else run.outcome()
    worker.held[key] = outcome.frozen()
    return summary


def _supersteps(run: Run, start: Resumption | Handover | None) -> Job[FinalReport | Handover]:
    schema = run.schema
    combiners = [schema.combiner, *(aggregate.combiner for aggregate in schema.aggregates)]
    code = [schema.cls, schema.vertex, schema.edge, *run.spec.parameters.values()]
    code += [combiner.function for combiner in combiners if combiner]
    with stable_hashing(*([] if run.compiled else code)):
        return (yield from run.stopwatch.timing(run.supersteps(start)))


def _movable(run: Run, resumption: Resumption | None) -> bool:
    """BSP and async programs see their partitions, and a vertex cut and given capacities are the user's choice."""
    placement = run.topology.placement
    allowed = run.spec.adaptive and run.worker.count > 1 and not (placement.capacities or placement.memory)
    if resumption and run.may_use("remove", "add_edge"):  # the checkpoint may hold a mutated graph
        return False
    return allowed and type(run) in (PregelRun, GasRun) and not run.schema.edge_fields
