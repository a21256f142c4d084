# The live settings. `perturblab profile NAME` sets the keys that profiles/NAME.yaml lists; the entries that you added stay.
# A path of data/none means "no file".
profile: demo  # the profile last applied
seed: 0  # for splits, image order, attacks and detectors; events.seeds is for training
device: auto  # auto takes CUDA, then MPS, then the CPU; or name cpu, mps, cuda or cuda:N

news:
  corpus_source: work/news/crawl  # the crawl, or your own file of {"text": ...} records
  duplicate_threshold: 0.8  # articles at least this similar are merged into the earliest
  as_of: "first"  # names the crawl: put something new between the quotes to fetch what is new
  articles_per_crawl: 10000  # the most new pages for one value of as_of
  demo_articles: data/demo/articles.jsonl  # served on loopback as demo.invalid
  fetch:
    user_agent: perturblab/0.1 (research news crawler)  # add a way to reach you
    delay: 1.0  # seconds between requests to one host; the demo site needs none
    connections: 4  # requests in flight to one host
    timeout: 30.0  # seconds for one whole response
    max_bytes: 10000000  # for one response, decompressed
    retries: 4  # after a time-out, a broken connection, 408, 429 or 5xx
    backoff: 1.0  # seconds before the first retry, doubled for each later one
  sites:  # see docs/crawling.md
    demo:
      lists:
        - url: http://demo.invalid/news/
          more: http://demo.invalid/news/index_{page}.html
      articles: '/news/\w+/\d+\.html$'
      selectors: {title: h1, date: .date, text: .content p}

labels:
  schema_file: data/schemas/jsee.jsonl  # JsEE's event types and roles
  prelabel_model: data/none  # a trained model's folder to prelabel with, copied out of work/; data/none: the rules
  given: data/demo/articles.jsonl  # existing labels for the corpus's articles, joined by text; or data/none
  corrections: data/corrections  # Label Studio exports; these win over all other labels
  keep_machine_labels: true  # false: JsEE holds only corrected and given articles
  downloads: {}  # NAME: {url, sha256} of a zip archive, unpacked to work/events/downloads/NAME
  # A data set may also have `by_date: {test: N, dev: N}`, to hold out the newest, and `corrected: true`.
  datasets:  # each is split into work/events/data/NAME
    jsee:
      path: work/events/jsee  # a labelled file, a folder with one, or a folder with train, dev and test files
      schema_file: data/none  # data/none: the folder's schema file, or else the types and roles that occur
      description: fictional demo articles  # names the data beside every score
      label_source: null  # who labelled the records that do not say: human, model, rules or your own words
      max_train: null  # train on a seeded sample of at most this many documents
  split:
    shares: [8, 1, 1]  # train, dev and test, for data without official splits
    dev_slice: 0.05  # the part of train that becomes dev, where only one other split has labels

events:
  # Each system is trained on each of labels.datasets with each seed. The paper's other two, nezha_crf and
  # roformer_crf, are in the cpu and paper profiles.
  #   encoder: auto, bert, nezha, roformer or module:Class; from a BERT checkpoint nezha and roformer are derived
  #   checkpoint: a model hub name, or a folder under `checkpoints`
  #   layers: keep only the first layers; null keeps all
  #   adapt: {steps: 1200} first teaches a derived encoder to match its BERT, on `unlabelled`
  #   head: crf (BIO tags); span, event or exercise (triggers, overlapping arguments, separate events); or module:Class
  #   fgm: null, {epsilon: 0.5, step: l2 or sign, clean_loss: false}, or a list of these to choose from on dev
  #   threshold: the lowest confidence that is reported, or dev to choose it there
  #   training: this system's own values for keys of `training`. docs/event-models.md has the other keys.
  systems:
    bert_crf: {encoder: bert, checkpoint: google-bert/bert-base-chinese, layers: 1, head: crf}
    roformer_fc: {encoder: roformer, checkpoint: google-bert/bert-base-chinese, layers: 1, head: crf, fgm: {epsilon: 0.5}}
    span: {encoder: bert, checkpoint: google-bert/bert-base-chinese, layers: 1, head: span, threshold: 0.25}
  seeds: [0]  # one training run for each
  checkpoints: data/none  # the folder that holds your own checkpoints, if any
  unlabelled: data/none  # texts for adapt and for teachers, such as work/news/corpus.jsonl
  plugins: []  # heads and encoders, as module:Class, that models trained elsewhere may run
  training:
    epochs: 2
    max_steps: null  # stop earlier than `epochs` on a large data set
    batch_size: 2  # windows in an optimiser step, over all processes
    accumulation: 1  # passes that each process splits its share into, to save memory
    max_tokens: 128  # longer texts are read in overlapping windows
    learning_rate: 2.0e-4  # of the encoder
    head_learning_rate: 1.5e-3
    crf_learning_rate: 1.0e-2  # of the CRF's transitions
    weight_decay: 0.01
    warmup: 0.1  # share of the steps
    freeze_embeddings: true  # faster on a CPU
    mixed_precision: true  # bfloat16 on GPUs and CPUs that have it
    evaluations: 4  # dev scores over the run; the best weights are kept
    checkpoint_steps: 500  # a killed run goes on from the last multiple of this
  launcher: python  # for several GPUs: accelerate launch --multi_gpu
  # Start from a model of another data set, for example
  #   span_from_fndee: {system: span, dataset: jsee, start: work/events/models/span-fndee-0, seed: 0}
  # With `by: labels`, that model is a teacher instead, which labels `unlabelled` for this one.
  transfers: {}
  resamples: 1000  # bootstrap draws for the intervals
  extractions:  # each makes a table of the corpus's events, work/events/extracted/NAME.{jsonl,csv}; also: threshold, int8
    exercises: {model: work/events/models/span-jsee-0}

exercises:  # the table of real exercises, work/events/exercises; see docs/exercises.md
  # JsEE has the best labels of each article: corrected, else given, else the machine's. Or name the rules' alone,
  # work/events/prelabel/labelled.jsonl, a model's, work/events/extracted/NAME.articles.jsonl, or a file of your own.
  labels: work/events/jsee/labelled.jsonl

vision:
  images:
    folder: data/none  # class folders, a folder with a labels file, or unlabelled images; data/none: the demo's photos
    labels: data/none  # a table of file names and labels, where it is not labels.csv inside the folder
    labelled: true  # false takes the model's own predictions as labels
    limit: 2000  # a larger folder is sampled at random
    tuning_share: 0.25  # photos kept apart for tuning, never in pairs
  models:  # source: a timm name, a torchvision name or module:callable; files: the folder of your own code and weights
    mobilenetv2: {source: mobilenetv2_100.ra_in1k, pairs: 16}
  attacks:  # method: see docs/attacks.md; add strength (such as 8/255) to fix it, or eight_bit: true for PNG-proof sets
    fgsm_linf: {method: fgsm_linf}
    bim_linf: {method: bim_linf}
    cw_l2: {method: cw_l2}
  tuning:
    success_rate: 0.9  # each attack gets the weakest strength that reaches this
    images: 20  # the most images that it is measured on
  robustness:  # accuracy under the worst of these attacks, at each strength; no strengths: not measured
    strengths: [0.1/255, 0.3/255]
    norm: linf
    attacks: [fgsm_linf, cw_linf]
    images: 8

detect:
  detectors:  # see docs/detectors.md
    score_cam_wn: {method: cam, cam: score_cam, edit: wn}
    score_cam_ei: {method: cam, cam: score_cam, edit: ei}
    grad_cam_wn: {method: cam, cam: grad_cam, edit: wn}
    grad_cam_ei: {method: cam, cam: grad_cam, edit: ei}
    plain_noise: {method: cam, cam: uniform, edit: wn}
    fmd_median: {method: fmd, filter: median}
    fmd_wiener: {method: fmd, filter: wiener}
    fmd_wiener_colour: {method: fmd, filter: wiener_colour}
    squeezing: {method: squeezing}
    fusion: {method: fusion}
  layers: {}  # the CAM layer by model; a model that is not listed gets its middle layer
  exact_score_cam: false  # true passes every channel of a wide layer through the model
  ospa: 0.9  # an edit is tuned until this share of clean images keeps its label
  draws: 1  # draws of the weighted noise; the paper has 10
  wiener_k: 1.0  # K of the Wiener filter; higher is smoother
  fmd_attacks: null  # attacks that FMD's classifiers are trained on; null: FGSM and BIM
  tuning_images: 6  # the most correctly classified images that edits are tuned on
  clean_images: 0  # the fewest correctly classified images that false alarms are measured on; never fewer than the pairs
  control_pairs: 0  # pairs that get a twin with random noise of the same size
  edit_images: 2  # clean images that get each harmless edit, such as JPEG or blur
  study:  # Score-CAM with weighted noise, by layer and by OSPA
    models: null  # null: the first model
    attacks: null  # null: BIM and L2 PGD
    pairs: 4
    layers: [2, 3]  # names, or n for the model's n-th resolution; null: every resolution
    ospa: [0.6, 0.8]
  adaptive:  # the attack that knows the detector
    models: null  # null: the first model
    images: 2
    steps: 2
    restarts: 0  # further descents from random starts
    strength: 2/255  # the largest budget, in the L-infinity norm

schedule:
  news: 0 6 * * *  # cron for the news refresh; null: only on demand
  full: 0 2 * * 0  # cron for the full run
  timezone: UTC
  port: 4200  # of the Prefect UI, on loopback
  jobs: 1  # stages side by side, sharing the cores and GPUs
  retries: 1  # of a failed stage
  cluster_cores: 2  # that a heavy stage asks Ray for
  cluster_gpus: 0
