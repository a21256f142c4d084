"""A small run with made-up results, laid out as the pipeline leaves it."""

from dataclasses import replace

import numpy as np
import pytest

from perturblab.core.files import write_csv
from perturblab.core.results import Basis, Row
from perturblab.events.data.formats import write_records
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.exercises import ExerciseTable
from perturblab.news.snapshot import Document, Snapshot, write_snapshot
from perturblab.report.page.articles import Predictions
from perturblab.report.page.render import Sources
from perturblab.report.tables.export import write_tables
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.pair_set import pair_records, shard_path
from perturblab.vision.data.storage import write_header

HOSTILE = "=</script><b>x</b> | [a](b) *c* 50% \\input{d} $_^~#&"
TEXTS = Basis("toy data", "model-labelled", "random", 40)
PHOTOS = Basis("toy photos", "labels.csv", "timm mobilenetv2_100.ra_in1k", 50)
SETTINGS = {"profile": "demo", "seed": 0, "detect": {"wiener_k": 0.1}}
JOINT = "军事-多国联合军演"


def event_rows():
    for system, scores in {"bert_crf": (0.60, 0.62, 0.64), "span": (0.70, 0.71, 0.75)}.items():
        for seed, f1 in enumerate(scores):
            key = {"dataset": "duee", "system": system, "seed": str(seed)}
            values = {"precision": f1, "recall": f1, "f1": f1, "f1_low": f1 - 0.1, "f1_high": f1 + 0.1}
            yield Row("events", key, values, TEXTS)
    pair = {"dataset": "duee", "system": "bert_crf", "against": "span"}
    yield Row("event_pairs", pair, {"difference": -0.1, "p_value": 0.004}, TEXTS)
    yield Row("event_roles", {"role": HOSTILE}, {"f1": 0.5, "gold": 3}, TEXTS)
    yield Row(
        "training_curve", {"dataset": "duee", "system": "span", "seed": "0", "step": "5"}, {"dev_f1": 0.25}, TEXTS
    )
    yield Row("mine", {"name": "x"}, {"step": 0.1 / 255}, TEXTS)


def vision_rows():
    rows = []
    for number in range(9):
        for attack, base in {"bim_linf": 0.55, "patch": 0.05}.items():
            key, caught = {"model": "net", "attack": attack, "detector": f"score_cam_{number}"}, base + number / 20
            values = {"auroc": 0.5 + caught / 2, "false_alarms_5": 0.04, "detected_5": caught, "passes": 3}
            values |= {"detected_5_low": caught - 0.05, "detected_5_high": caught + 0.05}
            rows.append(Row("detectors", key, values, PHOTOS, "L∞ 8/255, 2 × 2 steps"))
            for point, (fpr, tpr) in enumerate([(0, 0), (0.04, caught), (1, 1)] if number < 2 else []):
                rows.append(Row("roc", key | {"point": str(point)}, {"fpr": fpr, "tpr": tpr}, PHOTOS))
    edit = {"model": "net", "edit": "jpeg", "detector": "score_cam_8"}
    rows.append(Row("edits", edit, {"flagged_5": 0.38, "kept_label": 1.0}, PHOTOS))
    rows += [Row("long", {"name": f"row {n}"}, {"size": 10.0 ** (n % 5 - 2)}, PHOTOS) for n in range(70)]
    for rank in range(1, 10):
        values = {"rank": rank, "mean_detected_5": 0.75 - rank / 20, "worst_detected_5": 0.5 - rank / 20}
        values |= {"mean_auroc": 0.9, "false_alarms_5": 0.04, "worst_edit_flagged_5": 0.38, "passes": 3}
        rows.append(Row("ranking", {"model": "net", "detector": f"score_cam_{9 - rank}"}, values, PHOTOS))
    return rows


def news_record(number, countries=("中国", "俄罗斯"), month=3):
    text = f"{countries[0]}与{countries[1]}于{month}月2日在海区{number}举行联合演习。"
    spans = [("国家", countries[0]), ("国家", countries[1]), ("开始时间", f"{month}月2日"), ("地点", f"海区{number}")]
    arguments = tuple(Argument(role, span, text.index(span)) for role, span in spans)
    extra = {"title": f"报道{number}", "date": f"2025-{month:02}-03", "url": f"https://news.invalid/{number}"}
    return Record(f"n{number}", text, (Event(JOINT, "演习", text.index("演习"), arguments),), "rules", extra)


def write_articles(folder):
    text = "😀<b>甲国海军在东湾演习，乙国陆军明天也将演练。"

    def event(trigger, *spans):
        arguments = tuple(Argument(role, span, text.index(span)) for role, span in spans)
        return Event("演习", trigger, text.index(trigger), arguments)

    gold = (
        event("演习", ("部队", "甲国海军"), ("地点", "东湾")),
        event("演练", ("部队", "乙国陆军"), ("时间", "明天")),
    )
    found = (event("演习", ("部队", "甲国海军"), ("国家", "甲国")), event("演练", ("部队", "陆军"), ("时间", "明天")))
    for name, events in (("duee/test.jsonl", gold), ("found.jsonl", found)):
        write_records(folder / name, [Record("0", "无事。"), Record("1", text, events, extra={"title": HOSTILE})])
    return [Predictions("span-duee-0", folder / "duee/test.jsonl", folder / "found.jsonl")]


def write_images(folder):
    clean, pairs = folder / "clean/net", folder / "pairs/net/patch"
    names = {"names": ["a.jpg", "b.jpg", "c.jpg"], "labels": [0, 0, 1], "class_names": ["cat", "dog"]}
    header = {
        "fingerprint": "",
        "model_fingerprint": "",
        "skipped": {},
        "photos": [0, 1, 2],
        "tuning": [],
        "source": {},
    }
    write_header(clean, "clean", header | names)
    np.save(clean / "images.npy", np.zeros((3, 3, 8, 8), np.uint8))
    np.save(clean / "logits.npy", np.zeros((3, 2), np.float32))
    header = {"attempted": 2, "clean_fingerprint": "", "fingerprint": "", "norm": "l2", "strength": 1, "note": ""}
    write_header(pairs, "pairs", header | {"shards": 1, "attack": {"method": "patch", "eight_bit": True}})
    pixels = np.stack([np.full((3, 8, 8), shade, np.float32) for shade in (0.2, 1)])
    np.save(shard_path(pairs, 0), pair_records(CleanSet(clean), np.arange(2), pixels, "l2", True))
    columns = ["kind", "attack", "file", "label", "predicted", "score", "flagged_5"]
    rows = [
        ("clean", "", "a.jpg", 0, 0, 3.5, 1),
        ("clean", "", "b.jpg", 0, 0, -1.0, 0),
        ("clean", "", "c.jpg", 1, 0, 4.0, 1),
        ("adversarial", "patch", "a.jpg", 0, 1, 9.0, 1),
        ("adversarial", "patch", "b.jpg", 0, 1, -0.25, 0),
    ]
    write_csv(folder / "scores/net/score_cam_8.csv", columns, (dict(zip(columns, row, strict=True)) for row in rows))


@pytest.fixture(scope="package")
def sources(tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    for track, rows in {"events": list(event_rows()), "vision": vision_rows()}.items():
        write_tables(rows, track, SETTINGS, work / "metrics" / track, work / "tables" / track)
    news = [news_record(1), news_record(2, ("美国", "日本"), 5), news_record(3, ("美国", "韩国"), 5)]
    news[0] = replace(news[0], extra=news[0].extra | {"url": "javascript:alert(1)"})
    write_records(work / "labelled.jsonl", news)
    ExerciseTable.of(work / "labelled.jsonl").write(work / "exercises")
    documents = [Document(record.id, "", None, None, "a", record.text) for record in news]
    write_snapshot(work / "crawl", Snapshot(documents, {"b": "HTTP 403"}, ["b"], ["n3"]))
    write_images(work / "vision")
    return Sources(work / "tables", work / "crawl", work / "exercises", work / "vision", write_articles(work))
