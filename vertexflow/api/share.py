"""Publishes a graph on its Ray cluster, and attaches other processes to it."""

import os
import uuid
from typing import TYPE_CHECKING

from vertexflow.api.handle import Handle
from vertexflow.api.load import origin_of_archive
from vertexflow.api.save import open_saved, save_graph
from vertexflow.engine.tables.derive import alias
from vertexflow.errors import Error, InputError
from vertexflow.io.filesystem.folders import Folder
from vertexflow.model.facts import Facts
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.resident import Resident
from vertexflow.runtime.sharing.publications import Publication, Version
from vertexflow.runtime.shipping import Shipped

if TYPE_CHECKING:  # Ray is imported only when it is needed.
    from vertexflow.runtime.sharing.leases import KeeperLease


def publish(graph: Handle, name: str, storage: str | os.PathLike[str] | None) -> None:
    """Moves the graph's cluster to workers that outlast this process, unless it is there, and names the graph."""
    from vertexflow.runtime.sharing import leases

    _check_name(name)
    leases.join_cluster("publish")
    version = _version_of(graph, storage)
    try:
        lease = _lease_for(graph.cluster, name)
    except BaseException:
        version.discard()
        raise
    resident = graph.resident
    try:
        resident.use(lambda: graph.cluster.recovering(lambda crew: lease.publish(version, resident.key, crew)))
    except Error:  # and not an interrupt, after which the keeper may still take the version
        version.discard()
        raise


def _version_of(graph: Handle, storage: str | os.PathLike[str] | None) -> Version:
    """Says how the graph is recovered. Each version is saved apart, as clients may keep an old one."""
    origin, folder = graph.origin, None
    if storage is not None:
        Folder.at(storage)  # which refuses what is no path
        path = f"{os.fspath(storage).rstrip('/')}/version-{uuid.uuid4().hex[:12]}"
        save_graph(graph, path)
        graph.resident.note_saved(None)  # as that folder goes when the version does
        archive = open_saved(path)
        origin, folder = origin_of_archive(archive, path, may_keep_layout=not graph.resident.has_budget), archive.folder
    if origin is None:
        raise InputError(
            "this graph was not read from files, from which it could be recovered if a worker is lost: "
            "give storage=, a folder that all nodes can reach, in which it is then saved"
        )
    placement = graph.resident.placement
    shipped = placement if isinstance(placement, Shipped) else Shipped(placement)
    return Version(origin, shipped.pickled, graph.resident.has_budget, folder)


def _lease_for(cluster: Cluster, name: str) -> "KeeperLease":
    """Returns the cluster's lease on the workers of that name, after moving it there if need be."""
    from vertexflow.runtime.sharing.leases import KeeperLease

    if isinstance(cluster.lease, KeeperLease) and cluster.lease.name == name and cluster.lease.is_live():
        return cluster.lease
    lease = KeeperLease(name, cluster.settings)
    try:
        cluster.resize(cluster.size, lease)
    except BaseException:
        lease.release()
        raise
    return lease


def attach(name: str) -> Handle:
    """Returns the current version of a published graph, on the workers that it has."""
    from vertexflow.runtime.sharing import leases

    _check_name(name)
    leases.join_cluster("attach")
    lease = leases.KeeperLease(name, settings=None)
    version, version_key = lease.kept
    try:
        cluster = Cluster(None, None, {}, {}, lease=lease)

        def build(key: int) -> Facts:
            if cluster.lease is lease:
                return cluster.run(alias, key, version_key)[0]
            return version.origin.load(cluster, key, version.placement)  # on workers of its own, as after a resize

        resident = Resident(cluster, build, placement=version.placement, has_budget=version.has_budget, is_exact=True)
    except BaseException:
        lease.release()
        raise
    graph = Handle(resident)
    graph.origin = None if version.saved_in else version.origin
    return graph


def unpublish(name: str) -> None:
    """Takes a published graph's name away."""
    from vertexflow.runtime.sharing import leases

    _check_name(name)
    leases.join_cluster("unpublish")
    leases.unpublish(name)


def publications() -> list[Publication]:
    """Returns what is published on the user's cluster."""
    from vertexflow.runtime.sharing import leases

    leases.join_cluster("listing the published graphs")
    return leases.publications()


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"the name of a published graph is some text, not {name!r}")
