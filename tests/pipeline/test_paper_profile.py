"""The paper profile's whole graph, with its sites, download and model hub replaced and its sizes cut."""

import hashlib
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from ruamel.yaml import YAML
from safetensors.torch import save_file

from benchmarks import news_mocks
from perturblab.core.files import write_json, write_json_lines
from perturblab.events.data.formats import read_records, to_duee
from perturblab.news.crawler.loopback import QuietHandler, serve
from perturblab.news.pages.article import Article
from perturblab.workspace.create import init_workspace
from perturblab.workspace.profiles import apply_profile
from tests.events.tiny import VOCABULARY, toy_records, write_checkpoint

ARTICLES = list(read_records(Path(__file__).parents[2] / "data/demo/articles.jsonl"))
SIDE, PHOTOS = 75, 12  # InceptionV3 takes nothing smaller


def hub_folder(cache, name):
    """Where the hub's client keeps a model that it has downloaded."""
    root, commit = cache / f"models--{name.replace('/', '--')}", "0" * 40
    (root / "refs").mkdir(parents=True)
    (root / "refs/main").write_text(commit)
    (folder := root / "snapshots" / commit).mkdir(parents=True)
    return folder


def publish_encoder(cache, name, architecture):
    characters = sorted({character for record in ARTICLES for character in record.text.lower() if character.strip()})
    vocabulary = list(dict.fromkeys([*VOCABULARY, *characters, *["演习", "海军"] * (architecture == "roformer")]))
    folder = hub_folder(cache, name)
    weights = write_checkpoint(folder, architecture, f"{architecture}.", vocabulary, max_position_embeddings=512)
    if architecture != "bert":
        torch.save(weights, folder / "pytorch_model.bin")
        (folder / "model.safetensors").unlink()


@torch.no_grad()
def publish_classifier(cache, name, photos):
    """Random weights, with the first class lifted just enough to win on every photo."""
    network = timm.create_model(name)
    config = timm.data.resolve_model_data_config(network)
    mean, std = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))
    inputs = (torch.from_numpy(photos).permute(0, 3, 1, 2) / 255 - mean) / std
    torch.optim.swa_utils.update_bn([inputs], network)
    logits = network.eval()(inputs)
    network.get_classifier().bias[0] += (logits[:, 1:].amax(1) - logits[:, 0]).max() + 0.01
    if repository := network.pretrained_cfg.get("hf_hub_id"):
        save_file(network.state_dict(), hub_folder(cache, repository) / "model.safetensors")
    else:  # timm fetches Xception by its address, into torch's own cache
        (folder := cache / "hub/checkpoints").mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), folder / Path(network.pretrained_cfg["url"]).name)
    return network


def write_imagenet(folder, photos):
    folder.mkdir(parents=True)
    rows = ["ImageId,PredictionString"]
    for number, photo in enumerate(photos, 1):
        Image.fromarray(photo).save(folder / f"ILSVRC2012_val_{number:08}.JPEG", "PNG")  # lossless, so labels hold
        rows.append(f"ILSVRC2012_val_{number:08},n01440764 1 2 30 40")
    (folder / "LOC_val_solution.csv").write_text("\n".join(rows))


def write_cmnee(folder):
    def span(text, start):
        return {"text": text, "offset": [start, start + len(text)]}

    def as_cmnee(event):
        arguments = [{"role": one.role} | span(one.text, one.start) for one in event.arguments]
        return {"event_type": event.type, "trigger": span(event.trigger, event.trigger_start), "arguments": arguments}

    for seed, split in enumerate(("train", "valid", "test")):
        records = toy_records(20, seed)
        rows = [{"id": one.id, "text": one.text, "event_list": list(map(as_cmnee, one.events))} for one in records]
        write_json(folder / f"{split}.json", rows)


def zipped_duee(scratch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for split, records in (("train", toy_records(200)), ("dev", toy_records(10, 1))):
            write_json_lines(scratch / "split", map(to_duee, records))
            zipped.write(scratch / "split", f"DuEE_1_0/{split}.json")
        zipped.writestr("DuEE_1_0/test.json", json.dumps({"id": "1", "text": "今天晴。"}))
    return archive.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("models", ["first_classifier", "all_classifiers"])
def test_every_stage_runs(models, tmp_path, monkeypatch):
    workspace, cache = tmp_path / "paper", tmp_path / "hub"
    init_workspace(workspace)
    apply_profile("paper", workspace)
    params = YAML(typ="safe").load(workspace / "params.yaml")
    events, vision, detect = params["events"], params["vision"], params["detect"]
    if models == "first_classifier":
        vision["models"] = dict([next(iter(vision["models"].items()))])
        detect["study"]["models"] = None

    torch.manual_seed(0)
    photos = np.random.default_rng(0).integers(256, size=(PHOTOS, 5, 5, 3), dtype=np.uint8).repeat(15, 1).repeat(15, 2)
    for name, architecture in {one["checkpoint"]: one["encoder"] for one in events["systems"].values()}.items():
        publish_encoder(cache, name, architecture)
    detect["layers"] = {}
    for name, model in vision["models"].items():
        layers = publish_classifier(cache, model["source"], photos).named_modules()
        # Exact Score-CAM takes a pass a channel, and the first convolution has the fewest.
        detect["layers"][name] = next(path for path, layer in layers if isinstance(layer, torch.nn.Conv2d))
        model |= {"pairs": 1, "input_size": SIDE}
    del detect["detectors"]["second_opinion"]  # not the papers', and its second model takes no small images
    write_imagenet(workspace / vision["images"]["folder"], photos)
    write_cmnee(workspace / params["labels"]["datasets"]["cmnee"]["path"])
    duee = zipped_duee(tmp_path)

    class Download(QuietHandler):
        def do_GET(self):
            self.reply(200, duee)

    events["training"] |= {"max_steps": 2, "evaluations": 1}
    vision["tuning"]["images"] = 1
    brief_l2 = {"binary_search_steps": 1, "max_iter": 10, "initial_const": 100, "learning_rate": 0.02}
    brief_linf = {"max_iter": 5, "initial_const": 10.0, "decrease_factor": 0.2}
    vision["attacks"]["cw_l2"] |= {"strength": 50, "options": brief_l2}
    vision["attacks"]["cw_linf"] |= {"strength": 0.5, "options": brief_linf}
    detect |= {"draws": 1, "tuning_images": 1, "clean_images": 3, "control_pairs": 1, "edit_images": 1}
    vision["robustness"] |= {"strengths": ["1/255"], "attacks": ["bim_linf"], "images": 1}
    detect["study"] |= {"pairs": 1, "layers": [1], "ospa": [0.9]}
    detect["adaptive"] |= {"images": 1, "steps": 2, "restarts": 0, "strength": "2/255"}
    monkeypatch.setattr(news_mocks, "made_up_article", lambda n: Article(f"新闻{n}", "2025-01-01", ARTICLES[n].text))
    with news_mocks.mock_sites(60) as sites, serve(Download) as origin:
        params["news"] |= sites.params()
        params["labels"]["downloads"]["duee"] = {"url": f"{origin}/d.zip", "sha256": hashlib.sha256(duee).hexdigest()}
        write_json(workspace / "params.yaml", params)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        caches = dict.fromkeys(("HF_HUB_CACHE", "TORCH_HOME"), str(cache))
        offline = os.environ | caches | {"PATH": path, "HF_HUB_OFFLINE": "1"}
        subprocess.run([sys.executable, "-m", "dvc", "repro", "--keep-going"], cwd=workspace, env=offline, check=True)

    metrics = {track: json.loads((workspace / f"metrics/{track}.json").read_bytes()) for track in ("events", "vision")}
    for dataset in params["labels"]["datasets"]:
        assert metrics["events"]["events"][dataset].keys() == events["systems"].keys()
    for model in vision["models"]:
        assert metrics["vision"]["detectors"][model].keys() == vision["attacks"].keys()
    assert (workspace / "work/report/index.html").is_file()
