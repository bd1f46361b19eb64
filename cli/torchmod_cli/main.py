"""The entry point, and how every failure ends."""

import gc
import sys


def main() -> None:
    # Little garbage is made, and a pass over the trees, even the last one at exit, costs a tenth of a run.
    gc.disable()
    try:
        # Loading takes long enough for a Ctrl-C to land in it.
        _run()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()


def _run() -> None:
    from torchmod import TorchmodError
    from .app import app
    from .output.findings_text import print_error
    from .terminal.console import prepare_streams

    prepare_streams()
    try:
        app(prog_name="torchmod")
    except (TorchmodError, OSError) as error:
        print_error(str(error))
        sys.exit(2)
    except MemoryError:
        print_error("out of memory; give torchmod fewer files at a time")
        sys.exit(2)
    except Exception:
        import traceback

        # Left to Python this would exit with 1, which a script would take for findings.
        traceback.print_exc()
        print_error("this is a bug in torchmod; please report it with the traceback above")
        sys.exit(2)
