# A fictional news site and 20 photos. Needs only the model hub.
profile: demo

news:
  corpus_source: work/news/crawl
  demo_articles: data/demo/articles.jsonl
  sites:  # see docs/crawling.md
    demo:
      lists:
        - url: http://demo.invalid/news/
          more: http://demo.invalid/news/index_{page}.html
      articles: '/news/\w+/\d+\.html$'
      selectors: {title: h1, date: .date, text: .content p}

labels:
  given: data/demo/articles.jsonl
  downloads: {}
  datasets:  # each is split into work/events/data/NAME
    jsee:
      path: work/events/jsee  # a labelled file, a folder with one, or a folder with train, dev and test files
      schema_file: data/none  # data/none: the folder's schema file, or else the types and roles that occur
      description: fictional demo articles  # names the data beside every score
      label_source: null  # who labelled the records that do not say: human, model, rules or your own words
      max_train: null

events:
  systems:
    bert_crf: {encoder: bert, checkpoint: google-bert/bert-base-chinese, layers: 1, head: crf}
    roformer_fc: {encoder: roformer, checkpoint: google-bert/bert-base-chinese, layers: 1, head: crf, fgm: {epsilon: 0.5}}
    span: {encoder: bert, checkpoint: google-bert/bert-base-chinese, layers: 1, head: span, threshold: 0.25}
  unlabelled: data/none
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
    checkpoint_steps: 500

vision:
  images:
    folder: data/none  # class folders, a folder with a labels file, or unlabelled images; data/none: the demo's photos
    labels: data/none  # a table of file names and labels, where it is not labels.csv inside the folder
    labelled: true  # false takes the model's own predictions as labels
    limit: 2000  # a larger folder is sampled at random
    tuning_share: 0.25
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
  exact_score_cam: false
  draws: 1
  tuning_images: 6
  clean_images: 0
  control_pairs: 0
  edit_images: 2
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
    strength: 2/255
