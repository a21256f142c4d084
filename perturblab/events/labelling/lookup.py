"""Find an article's labels among records that were made earlier, or elsewhere."""

from collections.abc import Sequence

from perturblab.core.duplicates import THRESHOLD, similarity
from perturblab.events.data.records import Record
from perturblab.events.data.spans import without_spaces


class Labels:
    def __init__(self, records: Sequence[Record]) -> None:
        self._records = records
        self._by_text = {without_spaces(record.text): record for record in records}
        self._by_id = {record.id: record for record in records}
        self._found: set[str] = set()

    def find(self, article: Record) -> Record | None:
        """The labels of the same text, or of the same id if its text has changed only a little since."""
        found = self._by_text.get(without_spaces(article.text))
        if found is None:
            found = self._by_id.get(article.id)
            if found is None or similarity(found.text, article.text) < THRESHOLD:
                return None
        self._found.add(found.text)
        return found

    def never_found(self) -> list[Record]:
        return [record for record in self._records if record.text not in self._found]
