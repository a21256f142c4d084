"""Merge the mentions of one real exercise.

Mentions are taken in the order of their reports. Each joins the likeliest exercise so far or founds a new one, and
no choice is ever revised: that is why later articles change no id. Only the exercises that were last mentioned under
the same name, or with the same country in the same month, are compared, which keeps the time linear.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from datetime import date
from itertools import count

from perturblab.core.fingerprints import fingerprint
from perturblab.events.exercises.exercise import Exercise
from perturblab.events.exercises.matching import Group, Traits, evidence
from perturblab.events.exercises.mentions import Mention

_REMEMBERED = 24  # exercises for each key
_ID_LENGTH = 12


def merge(mentions: Iterable[Mention]) -> list[Exercise]:
    """The exercises in the order of their first reports. Undated articles come last, and so disturb no other."""
    groups: dict[str, Group] = {}
    recent: defaultdict[Hashable, deque[Group]] = defaultdict(lambda: deque(maxlen=_REMEMBERED))
    for mention in sorted(mentions, key=lambda one: (one.reported or date.max, one.article)):
        traits = Traits.of(mention)
        keys = list(_keys(traits))
        candidates = dict.fromkeys(group for key in keys for group in reversed(recent.get(key, ())))
        weight, group = max(
            ((evidence(traits, one), one) for one in candidates), key=lambda pair: pair[0], default=(0.0, None)
        )
        if group is None or weight < 1:
            group = groups[next(one for one in _ids(mention) if one not in groups)] = Group()
        group.add(traits)
        for key in keys:
            if group in recent[key]:
                recent[key].remove(group)
            recent[key].append(group)
    return [Exercise(name, tuple(group.mentions)) for name, group in groups.items()]


def _keys(traits: Traits) -> Iterator[Hashable]:
    mention = traits.mention
    if mention.name:
        yield mention.name.stem
        yield mention.name.stem, traits.year
    yield mention.sentence
    for country in sorted(mention.countries) or [""]:
        yield from ((country, month) for month in traits.months())
        if mention.start:
            yield country, mention.start.iso
        if mention.name:
            yield country, traits.year or (mention.reported and mention.reported.year)


def _ids(founder: Mention) -> Iterator[str]:
    """A name and the day of its first report outlast even another article of that day, or a new extractor."""
    if founder.name and founder.reported:
        yield fingerprint(founder.name.stem, founder.reported.isoformat())[:_ID_LENGTH]
    yield from (fingerprint(founder.article, number)[:_ID_LENGTH] for number in count())
