"""The job that runs a program on a worker."""

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernels import forget_globals
from vertexflow.engine.bsp import BspRun
from vertexflow.engine.cutting import CutGasRun, CutPregelRun
from vertexflow.engine.faults import with_site
from vertexflow.engine.gas import GasRun
from vertexflow.engine.pregel import PregelRun
from vertexflow.engine.protocol import Launch, Ready, Summary
from vertexflow.engine.run import Run
from vertexflow.engine.snapshots import Resumption
from vertexflow.engine.sweeps import AsyncRun
from vertexflow.engine.worker import Job, Round, Worker
from vertexflow.errors import InputError, ProgramError

_MODELS = {"pregel": PregelRun, "gas": GasRun, "bsp": BspRun}
_ON_A_CUT: dict[type[Run], type[Run]] = {PregelRun: CutPregelRun, GasRun: CutGasRun}


def run_program(worker: Worker, key: int, graph: int, launch: Launch, resumption: Resumption | None) -> Job[Summary]:
    model = AsyncRun if launch.mode == "async" else _MODELS[launch.schema.model]
    name, shard = launch.schema.cls.__name__, worker.held[graph]
    if shard.topology.placement.partitioner.cuts_vertices:
        if model is AsyncRun:
            raise InputError('mode="async" needs an edge cut, and this graph\'s partitioner cuts vertices')
        model = _ON_A_CUT.get(model, model) if worker.count > 1 else model
    forget_globals()
    refusal = None
    try:
        run = model(worker, shard, launch, compiled=launch.compile is not False and model is not BspRun)
        yield from run.prepare()
    except Uncompilable as error:
        refusal = with_site(error.reason, error.site)
        if error.mistake:
            raise ProgramError(f"{name}: {refusal}") from None
        if launch.compile:
            raise ProgramError(f"{name} cannot be compiled: {refusal}") from None
    if refusal:
        run = model(worker, shard, launch, compiled=False)
        yield from run.prepare()
    yield Round(None, Ready(refusal))
    summary = yield from run.supersteps(resumption)
    worker.held[key] = run.outcome()
    return summary
