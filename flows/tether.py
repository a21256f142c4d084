"""Run a command, passing standard input on to it. When either ends, end the whole process group.

The pipe closes however the parent ends, `kill -9` included, so no stage or server outlives its flow.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

GRACE_SECONDS = 5


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, bufsize=0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def relay_then_stop() -> None:
        assert child.stdin
        with suppress(BrokenPipeError):
            child.stdin.writelines(sys.stdin.buffer)
        os.killpg(0, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
        child.kill()

    threading.Thread(target=relay_then_stop, daemon=True).start()
    child.wait()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
