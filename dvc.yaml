# The only definition of the graph. `dvc dag` draws it and `dvc stage list` describes it.
# - `meta: {heavy: true}` marks the stages that `perturblab run --ray` sends to the cluster.
# - work/inputs holds digests of the code that each stage imports, and of what DVC cannot see: linked folders,
#   plugins, own models and hub weights.
# - DVC deletes outputs before it looks for inputs. `persist` keeps pulled results where the raw data is absent.
# - The cheap stages that read the user's data come first, so that a mistake there shows before a long run.
stages:
  settings:
    desc: Check params.yaml before any work, and stamp the code and the texts
    cmd: python -m stages.settings work/settings.json work/inputs/common
    always_changed: true
    params:
      - params.yaml:
    outs:
      - work/settings.json
      - work/inputs/common

  inputs:
    foreach: [events, vision]
    do:
      desc: Fetch a track's published weights, check its plugins, and stamp both
      cmd: python -m stages.inputs ${item} work/inputs/${item}
      always_changed: true
      deps:
        - work/inputs/common/code/inputs.json
      outs:
        - work/inputs/${item}

  images:
    desc: List the images and their labels, and choose the photos kept apart for tuning
    cmd: python -m stages.images work/vision/images
    deps:
      - stages/images.py
      - work/inputs/common/code/images.json
      - work/inputs/vision/images.json
      - ${vision.images.folder}
      - ${vision.images.labels}
    params: [seed, vision.images]
    outs:
      - work/vision/images: {persist: true}

  crawl:
    desc: Add the sites' new pages to data/archive, which DVC never touches, and extract every article so far.
    cmd: python -m stages.crawl data/archive work/news/crawl
    deps:
      - stages/crawl.py
      - work/inputs/common/code/crawl.json
      - ${news.demo_articles}
    params:
      - news.as_of
      - news.articles_per_crawl
      - news.fetch
      - news.sites
    outs:
      - work/news/crawl: {persist: true}  # also keeps it from the run cache, which would bring back fewer articles

  corpus:
    desc: Merge the reprints among the crawl's articles, or those of your own file.
    cmd: python -m stages.corpus work/news/corpus.jsonl work/results/events/corpus.json
    deps:
      - stages/corpus.py
      - work/inputs/common/code/corpus.json
      - ${news.corpus_source}
    params:
      - news.corpus_source
      - news.duplicate_threshold
    outs:
      - work/news/corpus.jsonl: {persist: true}
      - work/results/events/corpus.json: {persist: true}

  prelabel:
    desc: Label the articles that mention an exercise, by rules or a model, and write Label Studio tasks
    cmd: python -m stages.prelabel work/news/corpus.jsonl work/events/prelabel
    deps:
      - stages/prelabel.py
      - work/inputs/common/code/prelabel.json
      - work/inputs/common/labels.json
      - work/news/corpus.jsonl
      - ${labels.schema_file}
      - ${labels.prelabel_model}
      - ${labels.corrections}
    params:
      - device
      - labels.schema_file
      - labels.prelabel_model
      - labels.corrections
    outs:
      - work/events/prelabel: {persist: true}

  jsee:
    desc: Build JsEE; corrections win over given labels, which win over machine labels
    cmd: python -m stages.jsee work/news/corpus.jsonl work/events/prelabel/labelled.jsonl work/events/jsee
    deps:
      - stages/jsee.py
      - work/inputs/common/code/jsee.json
      - work/inputs/common/labels.json
      - work/news/corpus.jsonl
      - work/events/prelabel/labelled.jsonl
      - ${labels.schema_file}
      - ${labels.given}
      - ${labels.corrections}
    params:
      - labels.schema_file
      - labels.given
      - labels.corrections
      - labels.keep_machine_labels
    outs:
      - work/events/jsee: {persist: true}

  download:
    foreach: ${labels.downloads}
    do:
      desc: Download a data set, check its checksum and unpack it
      cmd: python -m stages.download ${key} work/events/downloads/${key}
      deps:
        - stages/download.py
        - work/inputs/common/code/download.json
      params:
        - labels.downloads.${key}
      outs:
        - work/events/downloads/${key}

  split:
    foreach: ${labels.datasets}
    do:
      desc: Split a data set into train, dev and test, and write its data card
      cmd: python -m stages.split ${key} work/events/data/${key} work/results/events/split/${key}.json
      deps:
        - stages/split.py
        - work/inputs/common/code/split.json
        - work/inputs/common/datasets/${key}.json
        - ${item.path}
        - ${labels.corrections}
      params:
        - seed
        - labels.datasets.${key}
        - labels.split
        - labels.corrections
      outs:
        - work/events/data/${key}: {persist: true}
        - work/results/events/split/${key}.json: {persist: true}

  adapt:
    foreach: ${events.systems}
    do:
      desc: Teach a derived NEZHA or RoFormer to match its BERT, once for all systems that share it
      cmd: python -m stages.adapt ${key} work/events/encoders/${key} work/cache/adapted
      deps:
        - stages/adapt.py
        - work/inputs/common/code/adapt.json
        - work/inputs/events/systems/${key}.json
        - ${events.unlabelled}
        - ${events.checkpoints}
      params:
        - device
        - events.systems.${key}
      outs:
        - work/events/encoders/${key}

  train:
    matrix:
      system: ${events.systems}
      dataset: ${labels.datasets}
      seed: ${events.seeds}
    desc: Fine-tune one system on one data set, and keep the weights that score best on its dev split
    meta: {heavy: true}
    cmd: >-
      ${events.launcher} -m stages.train ${item.system} ${item.seed} work/events/data/${item.dataset}
      work/events/models/${key}
      work/results/events/train/${key}.json
    deps:
      - stages/train.py
      - work/inputs/common/code/train.json
      - work/inputs/events/systems/${item.system}.json
      - work/events/data/${item.dataset}/train.jsonl
      - work/events/data/${item.dataset}/dev.jsonl
      - work/events/data/${item.dataset}/schema.jsonl
      - work/events/data/${item.dataset}/card.json
      - work/events/encoders/${item.system}
      - ${events.checkpoints}
    params:
      - device
      - events.training
      - events.systems.${item.system}
    outs:
      - work/events/models/${key}
      - work/results/events/train/${key}.json

  evaluate:
    matrix:
      system: ${events.systems}
      dataset: ${labels.datasets}
      seed: ${events.seeds}
    desc: Score one model on its test split, with bootstrap intervals
    meta: {heavy: true}
    cmd: >-
      python -m stages.evaluate ${item.system} ${item.seed} work/events/data/${item.dataset}
      work/events/models/${key}
      work/events/predictions/${key}.jsonl
      work/results/events/evaluate/${key}.json --errors work/events/errors/${key}.jsonl
    deps:
      - stages/evaluate.py
      - work/inputs/common/code/evaluate.json
      - work/inputs/events/systems/${item.system}.json
      - work/events/data/${item.dataset}/test.jsonl
      - work/events/data/${item.dataset}/card.json
      - work/events/models/${key}
    params:
      - device
      - events.resamples
    outs:
      - work/events/predictions/${key}.jsonl
      - work/events/errors/${key}.jsonl
      - work/results/events/evaluate/${key}.json

  transfer:
    foreach: ${events.transfers}
    do:
      desc: Fine-tune a model that was trained on another data set
      meta: {heavy: true}
      cmd: >-
        ${events.launcher} -m stages.train ${key} ${item.seed} work/events/data/${item.dataset}
        work/events/models/${key}
        work/results/events/transfer/${key}.json
      deps:
        - stages/train.py
        - work/inputs/common/code/train.json
        - work/inputs/events/systems/${item.system}.json
        - work/inputs/events/transfers/${key}.json
        - work/events/data/${item.dataset}/train.jsonl
        - work/events/data/${item.dataset}/dev.jsonl
        - work/events/data/${item.dataset}/schema.jsonl
        - work/events/data/${item.dataset}/card.json
        - work/events/data/${item.dataset}/test.jsonl
        - work/events/encoders/${item.system}
        - ${events.unlabelled}
        - ${events.checkpoints}
        - ${item.start}
      params:
        - device
        - events.training
        - events.systems.${item.system}
        - events.transfers.${key}
      outs:
        - work/events/models/${key}
        - work/results/events/transfer/${key}.json

  evaluate_transfer:
    foreach: ${events.transfers}
    do:
      desc: Score a transferred model on the test texts that its starting model has not seen
      meta: {heavy: true}
      cmd: >-
        python -m stages.evaluate ${key} ${item.seed} work/events/data/${item.dataset}
        work/events/models/${key}
        work/events/predictions/${key}.jsonl
        work/results/events/evaluate_transfer/${key}.json --errors work/events/errors/${key}.jsonl
      deps:
        - stages/evaluate.py
        - work/inputs/common/code/evaluate.json
        - work/inputs/events/systems/${item.system}.json
        - work/events/data/${item.dataset}/test.jsonl
        - work/events/data/${item.dataset}/card.json
        - work/events/models/${key}
      params:
        - device
        - events.resamples
      outs:
        - work/events/predictions/${key}.jsonl
        - work/events/errors/${key}.jsonl
        - work/results/events/evaluate_transfer/${key}.json

  significance:
    desc: Test each system against the others, on the same texts and over its seeds
    cmd: >-
      python -m stages.significance work/events/data work/events/predictions work/results/events
      work/results/events/significance.json
    deps:
      - stages/significance.py
      - work/inputs/common/code/significance.json
      - work/events/data
      - work/events/predictions
      - work/results/events/evaluate
    params: [labels.datasets, events.systems, events.seeds, events.transfers]
    outs:
      - work/results/events/significance.json

  extract:
    foreach: ${events.extractions}
    do:
      desc: Turn the crawled corpus into a table of events
      cmd: >-
        python -m stages.extract ${key} work/news/corpus.jsonl work/events/extracted/${key}.articles.jsonl
        work/events/extracted/${key}.jsonl work/events/extracted/${key}.csv
      deps:
        - stages/extract.py
        - work/inputs/common/code/extract.json
        - work/inputs/events/extractions/${key}.json
        - work/news/corpus.jsonl
        - ${item.model}
      params:
        - device
        - events.extractions.${key}
      outs:
        - work/events/extracted/${key}.articles.jsonl
        - work/events/extracted/${key}.jsonl
        - work/events/extracted/${key}.csv

  exercises:
    desc: Merge the labelled articles into a table of real exercises, with ISO dates and country codes
    cmd: python -m stages.exercises work/events/exercises
    deps:
      - stages/exercises.py
      - work/inputs/common/code/exercises.json
      - ${exercises.labels}
    params:
      - exercises
    outs:
      - work/events/exercises: {persist: true}

  clean:
    foreach: ${vision.models}
    do:
      desc: Resize and classify the images for one model
      meta: {heavy: true}
      cmd: python -m stages.clean ${key} work/vision/images work/vision/clean/${key}
      deps:
        - stages/clean.py
        - work/inputs/common/code/clean.json
        - work/inputs/vision/images.json
        - work/inputs/vision/models/${key}.json
        - work/vision/images
        - ${vision.images.folder}
      params: [device, vision.images.folder, "vision.models.${key}"]
      outs: ["work/vision/clean/${key}"]

  attack:
    desc: Tune one attack on one model, and make its checked pairs
    matrix:
      model: ${vision.models}
      attack: ${vision.attacks}
    meta: {heavy: true}
    cmd: >-
      python -m stages.attack ${item.model} ${item.attack} work/vision/clean/${item.model}
      work/vision/pairs/${item.model}/${item.attack} work/results/vision/attack/${item.model}-${item.attack}.json
    deps:
      - stages/attack.py
      - work/inputs/common/code/attack.json
      - work/inputs/vision/models/${item.model}.json
      - work/inputs/vision/attacks/${item.attack}.json
      - work/vision/clean/${item.model}
    params: [seed, device, vision.tuning, "vision.models.${item.model}", "vision.attacks.${item.attack}"]
    outs:
      - work/vision/pairs/${item.model}/${item.attack}:
          persist: true
      - work/results/vision/attack/${item.model}-${item.attack}.json

  robustness:
    foreach: ${vision.models}
    do:
      desc: Measure robust accuracy against the strength, on one fixed sample and by the worst attack
      meta: {heavy: true}
      cmd: python -m stages.robustness ${key} work/vision/clean/${key} work/results/vision/robustness/${key}.json
      deps:
        - stages/robustness.py
        - work/inputs/common/code/robustness.json
        - work/inputs/vision/models/${key}.json
        - work/inputs/vision/robustness.json
        - work/vision/clean/${key}
      params: [seed, device, vision.robustness, "vision.models.${key}"]
      outs:
        - work/results/vision/robustness/${key}.json

  plan:
    desc: Write out what each detector stage reads of the settings, so that a setting reruns only what it can affect
    cmd: python -m stages.plan work/vision/plans
    deps:
      - stages/plan.py
      - work/inputs/common/code/plan.json
    params: [seed, vision.models, vision.attacks, detect]
    outs:
      - work/vision/plans

  maps:
    foreach: ${vision.models}
    do:
      desc: Compute the class activation maps that the CAM detectors share, and draw the gallery
      meta: {heavy: true}
      cmd: >-
        python -m stages.maps ${key}
        work/vision/plans/${key} work/vision/clean/${key} work/vision/pairs/${key}
        work/vision/maps/${key} work/vision/gallery/${key}.png
      deps:
        - stages/maps.py
        - work/inputs/common/code/maps.json
        - work/inputs/vision/models/${key}.json
        - work/vision/plans/${key}/images.json
        - work/vision/plans/${key}/maps.json
        - work/vision/clean/${key}
        - work/vision/pairs/${key}
      params: [seed, device, "vision.models.${key}"]
      outs:
        - work/vision/maps/${key}:
            persist: true
        - work/vision/gallery/${key}.png

  detect:
    desc: Run one detector on a model's clean images and on all its pair sets
    matrix:
      model: ${vision.models}
      detector: ${detect.detectors}
    meta: {heavy: true}
    cmd: >-
      python -m stages.detect ${item.model} ${item.detector}
      work/vision/plans/${item.model} work/vision/clean/${item.model} work/vision/pairs/${item.model}
      work/vision/maps/${item.model}/detectors/${item.detector}.npz
      work/vision/signals/${item.model}/detectors/${item.detector}.npz
      work/vision/scores/${item.model}/${item.detector}.csv
      work/results/vision/detect/${item.model}/${item.detector}.json
    deps:
      - stages/detect.py
      - work/inputs/common/code/detect.json
      - work/inputs/vision/models/${item.model}.json
      - work/inputs/vision/detectors/${item.detector}.json
      - work/vision/plans/${item.model}/images.json
      - work/vision/plans/${item.model}/detectors/${item.detector}.json
      - work/vision/maps/${item.model}/detectors/${item.detector}.npz
      - work/vision/clean/${item.model}
      - work/vision/pairs/${item.model}
    params: [seed, device, "vision.models.${item.model}"]
    outs:
      - work/vision/signals/${item.model}/detectors/${item.detector}.npz:
          persist: true
      - work/vision/scores/${item.model}/${item.detector}.csv
      - work/results/vision/detect/${item.model}/${item.detector}.json

  compare:
    foreach: ${vision.models}
    do:
      desc: Rank the detectors, and train FMD's classifiers on known and mixed attacks
      cmd: >-
        python -m stages.compare ${key}
        work/vision/scores/${key} work/results/vision/detect/${key} work/results/vision/compare/${key}.json
      deps:
        - stages/compare.py
        - work/inputs/common/code/compare.json
        - work/vision/scores/${key}
        - work/results/vision/detect/${key}
      params: [seed, vision.attacks, detect.detectors, detect.fmd_attacks]
      outs:
        - work/results/vision/compare/${key}.json

  study:
    foreach: ${vision.models}
    do:
      desc: Measure Score-CAM with weighted noise by layer and by the share of clean labels kept
      meta: {heavy: true}
      cmd: >-
        python -m stages.study ${key}
        work/vision/plans/${key} work/vision/clean/${key} work/vision/pairs/${key}
        work/vision/maps/${key}/all.npz work/vision/signals/${key}/study.npz work/results/vision/study/${key}.json
      deps:
        - stages/study.py
        - work/inputs/common/code/study.json
        - work/inputs/vision/models/${key}.json
        - work/vision/plans/${key}/images.json
        - work/vision/plans/${key}/study.json
        - work/vision/maps/${key}/all.npz
        - work/vision/clean/${key}
        - work/vision/pairs/${key}
      params: [seed, device, "vision.models.${key}"]
      outs:
        - work/vision/signals/${key}/study.npz:
            persist: true
        - work/results/vision/study/${key}.json

  adaptive:
    desc: Attack one detector with full knowledge of it
    matrix:
      model: ${vision.models}
      detector: ${detect.detectors}
    meta: {heavy: true}
    cmd: >-
      python -m stages.adaptive ${item.model} ${item.detector}
      work/vision/plans/${item.model} work/vision/clean/${item.model} work/vision/pairs/${item.model}
      work/vision/signals/${item.model}/detectors/${item.detector}.npz
      work/vision/adaptive/${item.model}/${item.detector}
      work/results/vision/adaptive/${item.model}/${item.detector}.json
    deps:
      - stages/adaptive.py
      - work/inputs/common/code/adaptive.json
      - work/inputs/vision/models/${item.model}.json
      - work/inputs/vision/detectors/${item.detector}.json
      - work/vision/plans/${item.model}/images.json
      - work/vision/plans/${item.model}/detectors/${item.detector}.json
      - work/vision/plans/${item.model}/adaptive.json
      - work/vision/signals/${item.model}/detectors/${item.detector}.npz
      - work/vision/clean/${item.model}
      - work/vision/pairs/${item.model}
    params: [seed, device, "vision.models.${item.model}"]
    outs:
      - work/vision/adaptive/${item.model}/${item.detector}
      - work/results/vision/adaptive/${item.model}/${item.detector}.json

  tables:
    foreach: [events, vision]
    do:
      desc: Gather a track's results into metrics, tables and plots
      cmd:
        - python -m stages.tables ${item} work/results/${item} metrics/${item} work/tables/${item}
        # The report's own stage needs both tracks. A run of one must not leave its old figures on the page.
        - python -m stages.report work/tables work/events work/vision work/report
      deps:
        - stages/tables.py
        - work/inputs/common/code/tables.json
        - work/settings.json
        - work/results/${item}
      metrics:
        - metrics/${item}.json:
            cache: false
      outs:
        - metrics/${item}:
            cache: false
        - work/tables/${item}

  report:
    desc: Write the HTML report
    cmd: python -m stages.report work/tables work/events work/vision work/report
    deps:
      - stages/report.py
      - work/inputs/common/code/report.json
      - work/settings.json
      - work/tables
      - work/news/crawl
      - work/events
      - work/vision
    outs:
      - work/report

plots:
  - metrics/events/plots/training_curve.csv:
      title: Character F1 on dev during training
      template: perturblab/report/tables/curves.vega.json
      x: step
      y: dev_f1
  - metrics/vision/plots/roc.csv:
      title: Detection against false alarms
      template: perturblab/report/tables/curves.vega.json
      x: fpr
      y: tpr
  - metrics/vision/plots/ospa.csv:
      title: Detection against clean accuracy (OSPA)
      template: perturblab/report/tables/curves.vega.json
      x: ospa
      y: detected
