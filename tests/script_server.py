"""Imports torch once, then runs each requested script in a fork: `[folder, device]` in, one reply out."""

import json
import os
import runpy
import sys
import tempfile
import traceback
import warnings

import pandas  # noqa: F401
import torch._dynamo  # noqa: F401

from torchmod.runtime import devices, emulator


def run(folder, device, output, errors):
    os.dup2(output.fileno(), 1)
    os.dup2(errors.fileno(), 2)
    os.chdir(folder)
    sys.path[0], sys.argv = folder, ["main.py"]
    warnings.simplefilter("ignore")
    if device != "real":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    status = 0
    try:
        if device != "real":
            devices.hide_gpus()
        if device == "emulated":
            emulator.install(device_count=2)
        elif device == "emulated-mps":
            emulator.install(device="mps")
        runpy.run_path(os.path.abspath("main.py"), run_name="__main__")
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    os._exit(status)


sys.dont_write_bytecode = True
for request in sys.stdin:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        if (child := os.fork()) == 0:
            run(*json.loads(request), output, errors)
        status = os.waitpid(child, 0)[1]
        output.seek(0)
        errors.seek(0)
        print(json.dumps([status, output.read(), errors.read()]), flush=True)
