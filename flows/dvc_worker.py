"""Run DVC commands, one for each line of standard input, so that DVC starts once rather than once for each stage."""

import json
import os
import sys

DONE = "\0status "
"""Ends a command's output, followed by its exit status."""


def main() -> None:
    from dvc.cli import main as dvc

    requests = os.fdopen(os.dup(sys.stdin.fileno()))
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())  # or a stage could read the next request
    environment = dict(os.environ)
    for request in requests:
        arguments, variables = json.loads(request)
        os.environ.clear()
        os.environ.update(environment | variables)
        print(f"\n{DONE}{dvc(['--wait-for-lock', *arguments])}", flush=True)


if __name__ == "__main__":
    main()
