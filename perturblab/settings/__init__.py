"""params.yaml, validated. Each section has a module, so that a stage depends only on the sections it reads."""
