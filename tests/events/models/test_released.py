"""Models that version 0.1.0 trained and wrote, and the events that it found with them."""

import tarfile
from pathlib import Path

import pytest

from perturblab.events.data.formats import read_records
from perturblab.events.models.extractor import Extractor
from perturblab.events.training.seen import Seen

RELEASED = Path(__file__).parents[2] / "released" / "models"


def flat(records):
    """The spans, and then their confidences."""
    events = [event for record in records for event in record.events]
    spans = [(e.type, e.trigger, e.trigger_start, [(a.role, a.text, a.start) for a in e.arguments]) for e in events]
    return spans, [one.confidence for event in events for one in (event, *event.arguments)]


@pytest.mark.parametrize("head", ["crf", "span"])
def test_a_released_model_finds_the_same_events(tmp_path, head):
    with tarfile.open(RELEASED / f"{head}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    then = list(read_records(RELEASED / f"{head}.jsonl"))
    spans, confidences = flat(Extractor.load(tmp_path, "cpu").extract_records(then))
    assert spans == flat(then)[0]
    assert confidences == pytest.approx(flat(then)[1], abs=2e-4)
    assert len(confidences) > 30
    assert Seen.read(tmp_path).own
