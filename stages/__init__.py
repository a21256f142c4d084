"""One short script per DVC stage: read params, call the library, write outputs."""

from perturblab.core.startup import spare_the_collector

spare_the_collector()
