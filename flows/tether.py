"""Run a command until standard input closes, then end its whole process group.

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
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    released = threading.Event()

    def end_group() -> None:
        os.read(sys.stdin.fileno(), 1)
        released.set()
        os.killpg(0, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
        os.killpg(0, signal.SIGKILL)

    signal.signal(signal.SIGTERM, lambda *_: None)
    watcher = threading.Thread(target=end_group, daemon=True)
    watcher.start()
    status = child.wait()
    if released.is_set():
        watcher.join()
    sys.exit(status)


if __name__ == "__main__":
    main()
