from itertools import pairwise, product

import pytest
import torch

from perturblab.events.models.event_head import EventHead
from perturblab.events.models.head import Task
from perturblab.events.models.span_head import SpanHead
from perturblab.events.models.span_scores import SpanScorer, pick_spans, span_loss
from perturblab.events.models.tag_head import TagHead
from perturblab.events.models.windows import Mention, TokenEvent, TokenSpan, Window
from tests.events.tiny import SCHEMA


def window(length, *events):
    return Window([1] * length, 0, range(length), events)


def test_duees_schema_has_435_tags(real_data):
    from perturblab.events.data.schema import read_schema

    assert TagHead(Task(4, read_schema(real_data / "duee" / "event_schema.json"))).crf.num_tags == 435


def test_bio_keeps_the_shorter_of_overlapping_arguments_and_splits_neighbours():
    head = TagHead(Task(4, SCHEMA))
    country, force, neighbour = (
        Mention(TokenSpan(0, 1), "国家"),
        Mention(TokenSpan(0, 3), "部队"),
        Mention(TokenSpan(2, 2), "国家"),
    )
    tags = head.tags(window(5, TokenEvent("演习", None, [force, country, neighbour])))
    assert tags == [1, 2, 1, 0, 0]
    assert head.events(tags, [1.0] * 5) == [TokenEvent("演习", None, [country, neighbour])]


def test_no_path_takes_an_impossible_transition():
    torch.manual_seed(0)
    for path in TagHead(Task(4, SCHEMA)).crf.decode(100 * torch.randn(20, 30, 11)):
        assert all(tag == 0 or tag % 2 or before in (tag - 1, tag) for before, tag in pairwise([0, *path]))


def test_span_scores_follow_their_formula():
    torch.manual_seed(0)
    scorer, features = SpanScorer(5, labels=3, width=3), torch.randn(1, 6, 5)
    torch.nn.init.normal_(scorer.widths)
    scores = scorer(features, torch.tensor([[False, True, True, True, True, False]]), torch.tensor([[2, 0]]))[0]
    edges, (query, key) = scorer.edges(features[0]), scorer.pair(features[0]).chunk(2, dim=1)
    for (slot, label), first, extent in product(enumerate([2, 0]), range(6), range(3)):
        if first >= 1 and (last := first + extent) <= 4:
            expected = edges[first, 2 * label] + edges[last, 2 * label + 1] + query[first] @ key[last] / 8
            torch.testing.assert_close(scores[slot, first, extent], expected + scorer.widths[extent])
        else:
            assert scores[slot, first, extent] < -1000


def test_span_loss_follows_its_formula():
    scores = torch.tensor([[[[1.0, -2.0]], [[0.5, 3.0]]]])
    e = torch.e
    expected = torch.tensor((1 + e**-2) * (1 + e**-1) * (1 + e**0.5 + e**3)).log()
    torch.testing.assert_close(span_loss(scores, torch.tensor([[0, 0, 0, 0]])), expected)


@pytest.mark.parametrize(
    ("chances", "expected"),
    [
        ({(0, 1): 0.9, (1, 1): 0.8}, {(0, 1): 0.9, (1, 1): 0.8}),  # sure spans may nest
        ({(0, 1): 0.4, (0, 0): 0.35, (3, 3): 0.1}, {(0, 1): 0.75}),  # rival borders are one span
        ({(0, 0): 0.2, (3, 3): 0.15}, {(0, 0): 0.35}),  # so are rival mentions, when none suffices
        ({(0, 0): 0.1, (3, 3): 0.1}, {}),
    ],
)
def test_picking_gathers_split_probability(chances, expected):
    scores = torch.full((1, 1, 4, 2), -50.0)
    for (first, last), chance in chances.items():
        scores[0, 0, first, last - first] = torch.tensor(chance).logit() / 2
    assert {pick.span: pick.chance for pick in pick_spans(scores, [0.3])} == pytest.approx(expected)


@pytest.mark.parametrize("kind", [TagHead, SpanHead, EventHead])
def test_padding_does_not_change_the_loss(kind):
    torch.manual_seed(0)
    head, hidden = kind(Task(8, SCHEMA, 2, 4)).eval(), torch.randn(3, 12, 8)
    place = [Mention(TokenSpan(0, 1), "地点")]
    windows = [
        window(10, TokenEvent("演习", TokenSpan(8, 9), place)),
        window(3, TokenEvent("访问", None, place)),
        window(1),
    ]
    mask = torch.arange(12) < torch.tensor([[12], [5], [3]])
    alone = [
        head.loss(hidden[None, row, mask[row]], mask[None, row, mask[row]], [one]) for row, one in enumerate(windows)
    ]
    torch.testing.assert_close(head.loss(hidden, mask, windows), sum(alone))
    assert sum(alone) < 100
