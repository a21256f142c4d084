"""Record nezha_reference.json from the last transformers that had NEZHA.

pip install --no-deps --target old transformers==4.57.6 "huggingface_hub<1" tokenizers==0.22.1
PYTHONPATH=old:. python tests/events/encoders/record_nezha.py
"""

import json
import tempfile
from pathlib import Path

import transformers

from tests.events.tiny import sample_inputs, write_checkpoint

with tempfile.TemporaryDirectory() as folder:
    write_checkpoint(Path(folder), "nezha", "nezha.")
    model = transformers.NezhaModel.from_pretrained(folder, add_pooling_layer=False).eval()
ids, mask = sample_inputs()
hidden = model(ids, attention_mask=mask).last_hidden_state[mask][::8]
reference = {"transformers": transformers.__version__, "every_eighth_token": hidden.double().round(decimals=6).tolist()}
Path(__file__).with_name("nezha_reference.json").write_text(json.dumps(reference) + "\n")
