"""Subprocesses that cannot write, through Linux's Landlock."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES, _PATH_BENEATH = 38, 1
# Writing to a file, removing or making anything, moving, and truncating.
_CHANGES = 0x7FF2
_LEAST_VERSION = 3


def start_read_only(start: Callable[[], Any], folder: str) -> Any:
    """`start()`, whose subprocesses can write only to devices and in `folder`.

    The restriction cannot be lifted, so it is put on a thread that ends afterwards.
    """
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_restrict_this_thread, ("/dev", folder)).result()
        return thread.submit(start).result()


def _restrict_this_thread(folders: tuple[str, ...]) -> None:
    refusal = PermissionError("gymjax starts no process in a trial, since it might write a file.")
    if sys.platform != "linux":
        raise refusal
    libc = ctypes.CDLL(None)

    def call(function: Any, *arguments: int | bytes) -> int:
        result = function(*(ctypes.c_long(x) if isinstance(x, int) else x for x in arguments))
        if result < 0:
            raise refusal
        return result

    if call(libc.syscall, _CREATE_RULESET, 0, 0, 1) < _LEAST_VERSION:
        raise refusal
    descriptors = [call(libc.syscall, _CREATE_RULESET, struct.pack("=Q", _CHANGES), 8, 0)]
    try:
        for folder in folders:
            descriptors.append(os.open(folder, os.O_PATH))
            rule = struct.pack("=Qi", _CHANGES, descriptors[-1])
            call(libc.syscall, _ADD_RULE, descriptors[0], _PATH_BENEATH, rule, 0)
        call(libc.prctl, _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        call(libc.syscall, _RESTRICT_SELF, descriptors[0], 0)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
