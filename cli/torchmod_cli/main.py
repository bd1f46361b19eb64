"""The entry point."""

import sys


def main() -> None:
    try:
        # Loading takes long enough for a Ctrl-C to land in it.
        from .app import run_app

        run_app()
    except KeyboardInterrupt:
        sys.exit(130)
