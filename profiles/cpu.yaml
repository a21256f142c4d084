# Your own data in data/raw, at sizes for a CPU.
profile: cpu

news:
  corpus_source: data/raw/news.jsonl
  demo_articles: data/none
  sites: {}

labels:
  given: data/none
  downloads: {}
  datasets:
    duee:
      path: data/raw/duee
      schema_file: data/none
      description: DuEE
      label_source: Baidu's annotators
      max_train: null
    fndee:
      path: data/raw/fndee
      schema_file: data/none
      description: CMNEE/FNDEE
      label_source: CMNEE's annotators
      max_train: null
    jsee:
      path: data/raw/jsee
      schema_file: data/none
      description: JsEE files
      label_source: null  # say who made these labels: human, model or rules
      max_train: null

events:
  systems:
    bert_crf: {encoder: bert, checkpoint: google-bert/bert-base-chinese, layers: 3, head: crf}
    nezha_crf: {encoder: nezha, layers: 3, adapt: {steps: 1200}, head: crf}
    roformer_crf: {encoder: roformer, layers: 3, adapt: {steps: 1200}, head: crf}
    roformer_fc: {encoder: roformer, layers: 3, adapt: {steps: 1200}, head: crf, fgm: {epsilon: 0.15}}
    span: {encoder: bert, checkpoint: google-bert/bert-base-chinese, layers: 3, head: span, threshold: 0.25}
  unlabelled: work/news/corpus.jsonl
  training:
    epochs: 3
    max_steps: 1300  # one epoch of DuEE
    batch_size: 8
    max_tokens: 256
    learning_rate: 1.0e-4
    head_learning_rate: 1.0e-3
    crf_learning_rate: 1.0e-2
    freeze_embeddings: true
    evaluations: 3
    checkpoint_steps: 200

vision:
  images: {folder: data/raw/images, labels: data/none, labelled: true, limit: 1200, tuning_share: 0.2}
  models:
    mobilenetv2: {source: mobilenetv2_100.ra_in1k, pairs: 500}
    resnet50: {source: resnet50.a1_in1k, pairs: 50}
    densenet201: {source: densenet201.tv_in1k, pairs: 50}
    inception_v3: {source: inception_v3.tv_in1k, pairs: 50}
  attacks:
    fgsm_linf: {method: fgsm_linf}
    bim_linf: {method: bim_linf}
    pgd_l1: {method: pgd_l1}
    pgd_l2: {method: pgd_l2}
    cw_linf: {method: cw_linf}
    cw_l2: {method: cw_l2}
    pgd_8: {method: pgd_linf, strength: 8/255}  # far stronger than the paper's attacks
  tuning: {success_rate: 0.9, images: 100}
  robustness: {strengths: [0.1/255, 0.25/255, 0.5/255, 1/255], norm: linf, attacks: [apgd, cw_linf], images: 50}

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
    second_opinion: {method: second_opinion, second: vit_small_patch16_224.augreg_in21k_ft_in1k}
  exact_score_cam: false
  draws: 10
  tuning_images: 50
  clean_images: 60
  control_pairs: 20
  edit_images: 50
  study: {models: null, attacks: null, pairs: 50, layers: null, ospa: [0.6, 0.7, 0.8, 0.9, 0.95]}
  adaptive: {models: null, images: 20, steps: 40, restarts: 2, strength: 8/255}
