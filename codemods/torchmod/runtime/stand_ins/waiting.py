"""Spares a short run the waits for what will not come: the network, and the end of a long sleep.

The kernel refuses TCP. This refuses look-ups of names and UDP too, for Python code, and says who refused.
"""

import errno
import functools
import ipaddress
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from ..protocol import StandIn
from ..short.choices import Choices
from .callers import caller

_LONGEST_SLEEP = 1.0
_MOST_ATTEMPTS = 50
_LOOK_UPS = ("getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo")
"""Audit events. The last two ask a name server about an address, too."""

_thread = threading.local()


def shorten_sleeps(choices: Choices) -> None:
    """Call it before the clock is fixed, which then still moves on by the whole time."""
    real = time.sleep

    def sleep(seconds: float) -> None:
        if choices.recorder.places.owns(caller()):
            if seconds >= _LONGEST_SLEEP:
                choices.announce(StandIn("time.sleep: a shorter wait"))
            seconds = min(seconds, 0 if _is_alone() else _LONGEST_SLEEP)
        is_before_retry = vars(_thread).pop("was_refused", False)
        real(0 if is_before_retry and threading.current_thread() is threading.main_thread() else seconds)

    time.sleep = sleep  # type: ignore[assignment]


def _is_alone() -> bool:
    """Whether there is no thread or child process that a sleep may be waiting for."""
    try:
        if wait := getattr(os, "waitid", None):  # macOS has it from Python 3.13 on.
            wait(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return threading.active_count() == 1
    return False


def close_network(choices: Choices) -> None:
    attempts: dict[int, int] = {}
    """For each count of a model's calls, the refusals since."""

    def refuse(address: object) -> NoReturn:
        host = address[0] if isinstance(address, tuple) else address
        reason = f"torchmod closed the network for this short run, so {host!s} cannot be reached"
        if threading.current_thread() is threading.main_thread():
            progress = choices.recorder.counts["output"] + choices.recorder.counts["loss"]
            attempts[progress] = attempts.get(progress, 0) + 1
            if attempts[progress] > _MOST_ATTEMPTS:
                choices.stop(reason)
        _thread.was_refused = True
        raise OSError(errno.ENETUNREACH, reason)

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event.startswith("socket.get") and (name := event.removeprefix("socket.")) in _LOOK_UPS:
            host = args[0][0] if name == "getnameinfo" else args[0]
            if not _needs_no_server(host, backwards=name in _LOOK_UPS[2:]):
                refuse(host)

    def guarded(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
        """Not by their audit events, which come after a name has been looked up."""

        @functools.wraps(real)
        def method(self: socket.socket, *args: Any) -> Any:
            is_remote = self.family in (socket.AF_INET, socket.AF_INET6) and args and type(args[-1]) is tuple
            if is_remote and not (name == "bind" and _needs_no_server(args[-1][0])):
                refuse(args[-1])
            return real(self, *args)

        return method

    sys.addaudithook(audit)
    for name in ("bind", "connect", "connect_ex", "sendto", "sendmsg"):
        setattr(socket.socket, name, guarded(name, getattr(socket.socket, name)))
    address_of = socket.gethostbyname  # Scripts log their own address.
    socket.gethostbyname = lambda host: "127.0.0.1" if host == socket.gethostname() else address_of(host)


def _needs_no_server(host: Any, *, backwards: bool = False) -> bool:
    if host in (None, "", "localhost", "127.0.0.1"):
        return True
    try:
        ipaddress.ip_address(str(host))
    except ValueError:
        return False
    return not backwards
