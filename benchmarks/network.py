"""Makes hosts with their own addresses on one Linux machine: network namespaces on a bridge that leads nowhere else.

A cable to the bridge may delay every frame. It is then made of two TAP devices and threads that copy between them,
since not every kernel has `netem`.
"""

import fcntl
import os
import queue
import struct
import subprocess
import threading
import time
from collections.abc import Sequence

import psutil

MTU = 65000  # large frames spare the threads that copy them
_TUNSETIFF, _IFF_TAP, _IFF_NO_PI = 0x400454CA, 0x0002, 0x1000  # from Linux's if_tun.h


class Namespace:
    """A network namespace, which lasts while it is open or any process runs in it.

    One that is `sealed` also has its own mounts and process ids, and all that was started in it ends with it.
    `within` is the start of a command that runs in it.
    """

    def __init__(self, sealed: bool = False) -> None:
        apart = ["--pid", "--fork", "--mount-proc", "--kill-child"] if sealed else []
        command = ["unshare", "--net", *apart, "bash", "-c", "echo; read"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not self._holder.stdout.readline():
            raise OSError("could not make a network namespace")
        self.pid = psutil.Process(self._holder.pid).children()[0].pid if sealed else self._holder.pid
        self.within = [*within(self.pid), *([f"--target={self.pid}", "--pid", "--mount"] if sealed else [])]
        ip("link set lo up", within(self.pid))

    def close(self) -> None:
        """Ends the namespace, and waits until it has gone."""
        self._holder.communicate()


def within(pid: int) -> list[str]:
    """Returns the start of a command that runs in a process's network namespace."""
    return ["nsenter", f"--net=/proc/{pid}/ns/net"]


def ip(commands: str, within: Sequence[str] = ()) -> None:
    """Runs commands of `ip`, which semicolons separate. `within` is the command that enters another namespace."""
    subprocess.run([*within, "ip", "-batch", "-"], input=commands.replace("; ", "\n"), text=True, check=True)


def add_bridge(pid: int) -> None:
    """Makes the bridge, which is called `hub`, in a process's network namespace."""
    # It has a fixed hardware address, or each new port might change that.
    ip("link add hub address 02:00:00:00:00:01 type bridge; link set hub up", within(pid))


def plug_in(host: Namespace, address: str, bridge_pid: int, delay_seconds: float = 0) -> None:
    """Gives a host this address on a device called `wire`, with a cable to the bridge in that process's namespace."""
    port = f"port{address.rpartition('.')[2]}"
    if delay_seconds:
        near, far = _tap(port), _tap("wire")
        ip(f"link set wire netns {host.pid}; link set {port} netns {bridge_pid}")
    else:
        ip(f"link add {port} type veth peer name wire netns {host.pid}", within(bridge_pid))
    ip(f"link set {port} mtu {MTU} master hub up", within(bridge_pid))
    # Without an IPv6 address the device sends nothing of its own accord.
    ip(f"link set wire addrgenmode none; addr add {address}/24 dev wire; link set wire mtu {MTU} up", within(host.pid))
    if delay_seconds:  # only now, as a device that is down refuses a frame
        _carry(near, far, delay_seconds)
        _carry(far, near, delay_seconds)


def _tap(name: str) -> int:
    """Makes a network device, and returns the file from which its frames are read and to which they are written."""
    file = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(file, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP | _IFF_NO_PI))
    return file


def _carry(source: int, target: int, delay_seconds: float) -> None:
    """Starts the threads that pass each frame from one device to another, after the delay."""
    under_way = queue.SimpleQueue()

    def take():
        while frame := os.read(source, 2 * MTU):
            under_way.put((time.monotonic() + delay_seconds, frame))

    def deliver():
        while True:
            due, frame = under_way.get()
            time.sleep(max(0, due - time.monotonic()))
            os.write(target, frame)

    for work in (take, deliver):
        threading.Thread(target=work, daemon=True).start()
