# The papers' data, checkpoints and sizes. Needs a GPU and the internet.
profile: paper

news:
  corpus_source: work/news/crawl
  demo_articles: data/none
  sites:  # not tried against the live sites; see docs/crawling.md
    xinhua:
      lists:
        - url: https://www.news.cn/milpro/
      articles: '/milpro/\d{8}/[0-9a-f]{32}/c\.html$'
      selectors:
        title: h1 .title
        date: meta[name=publishdate]
        text: '#detailContent p'
    people:
      lists:
        - url: http://military.people.com.cn/GB/172467/index1.html
          more: http://military.people.com.cn/GB/172467/index{page}.html
        - url: http://www.people.com.cn/rss/military.xml
          format: feed
      articles: '/n1/\d{4}/\d{4}/c1011-\d+\.html$'
      selectors:
        title: h1
        date: meta[name=publishdate]
        text: '.rm_txt_con, #rwb_zw'
        drop: .edit, .paper_num, .zdfy
    netease:
      lists:
        - url: https://war.163.com/
          links: div.hidden a
        - url: https://temp.163.com/special/00804KVA/cm_war.js
          more: https://temp.163.com/special/00804KVA/cm_war_{page:02}.js
          format: script
      hosts: [www.163.com]
      articles: '/dy/article/\w+\.html$'
      selectors:
        title: h1.post_title
        date: .post_info
        text: .post_body
        drop: .otitle, .ep-source

labels:
  given: data/none
  downloads:
    duee:  # for non-commercial research and teaching only
      url: https://dataset-bj.cdn.bcebos.com/qianyan/DuEE_1_0.zip
      sha256: 15c45b64cdbc2da61386993db2567fb4004ad76a490a00d0e880b9d16ad599dd
  datasets:
    duee:
      path: work/events/downloads/duee
      schema_file: data/none
      description: DuEE 1.0
      label_source: Baidu's annotators
      max_train: null
    cmnee:
      path: data/raw/cmnee  # train.json, valid.json and test.json from github.com/Mzzzhu/CMNEE
      schema_file: data/none
      description: CMNEE
      label_source: CMNEE's annotators
      max_train: null
    jsee:
      path: work/events/jsee
      schema_file: data/none
      description: JsEE from the crawl
      label_source: null
      max_train: null

events:
  systems:
    bert_crf: {encoder: bert, checkpoint: google-bert/bert-base-chinese, head: crf}
    nezha_crf: {encoder: nezha, checkpoint: sijunhe/nezha-cn-base, head: crf}
    roformer_crf: {encoder: roformer, checkpoint: junnyu/roformer_chinese_base, head: crf}
    roformer_fc: {encoder: roformer, checkpoint: junnyu/roformer_chinese_base, head: crf, fgm: {epsilon: 0.5}}
    span: {encoder: bert, checkpoint: google-bert/bert-base-chinese, head: span, fgm: {epsilon: 0.5}, threshold: 0.25}
  unlabelled: data/none
  training:
    epochs: 20
    batch_size: 2
    max_tokens: 600
    learning_rate: 2.0e-5
    head_learning_rate: 3.0e-4
    crf_learning_rate: 2.0e-3
    evaluations: 20
    checkpoint_steps: 2000

vision:
  images: {folder: data/raw/imagenet, labels: data/none, labelled: true, limit: 2500, tuning_share: 0.2}
  models:
    resnet50: {source: resnet50.tv_in1k, pairs: 500}
    resnet101: {source: resnet101.tv_in1k, pairs: 500}
    densenet201: {source: densenet201.tv_in1k, pairs: 500}
    xception: {source: legacy_xception.tf_in1k, pairs: 500}
    inception_v3: {source: inception_v3.tv_in1k, pairs: 500}
    mobilenet: {source: mobilenetv1_100.ra4_e3600_r224_in1k, pairs: 500}
  attacks:
    fgsm_linf: {method: fgsm_linf}
    bim_linf: {method: bim_linf}
    pgd_l1: {method: pgd_l1}
    pgd_l2: {method: pgd_l2}
    cw_linf: {method: cw_linf_original}
    cw_l2: {method: cw_l2_original}
    pgd_8: {method: pgd_linf, strength: 8/255}  # far stronger than the paper's attacks
  tuning: {success_rate: 0.9, images: 300}
  robustness: {strengths: [0.1/255, 0.25/255, 0.5/255, 1/255], norm: linf, attacks: [autoattack], images: 500}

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
  exact_score_cam: true
  draws: 10
  tuning_images: 200
  clean_images: 500
  control_pairs: 200
  edit_images: 200
  study: {models: [resnet101], attacks: null, pairs: 500, layers: null, ospa: [0.6, 0.7, 0.8, 0.9, 0.95]}
  adaptive: {models: [resnet50], images: 200, steps: 100, restarts: 2, strength: 8/255}
