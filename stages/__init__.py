"""One short script per DVC stage: read params, call the library, write outputs."""

import os

from perturblab.core.startup import share_busy_cores, spare_the_collector

spare_the_collector()
share_busy_cores()

if _stage := os.environ.pop("DVC_STAGE", None):  # taken, so that the stage's own children do not watch too
    from stages.support.watch import watch

    watch(_stage)
