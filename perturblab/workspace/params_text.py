"""Edit params.yaml as text. A YAML round trip would lose the comments that follow a replaced block."""

from dataclasses import dataclass
from textwrap import indent

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

Key = tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """Where one `key: value` stands."""

    start: int
    colon: int
    end: int
    column: int
    is_block: bool
    """Whether its value is a mapping with an entry a line."""


class ParamsText:
    def __init__(self, text: str) -> None:
        self.text = text
        self.entries: dict[Key, Entry] = {}
        self._index(YAML(typ="safe", pure=True).compose(text), ())

    def value(self, key: Key) -> str:
        """From the colon on."""
        return self.text[self.entries[key].colon : self.entries[key].end]

    def line(self, key: Key) -> str:
        """The entry and the comment after it, moved to the margin."""
        entry = self.entries[key]
        rest = self.text[entry.end :].partition("\n")[0]
        whole = self.text[entry.start : entry.end] + (rest if rest.lstrip().startswith("#") else "")
        return whole.replace("\n" + " " * entry.column, "\n")

    def with_value(self, key: Key, value: str) -> "ParamsText":
        return ParamsText(self.text[: self.entries[key].colon] + value + self.text[self.entries[key].end :])

    def with_lines(self, key: Key, lines: list[str]) -> "ParamsText":
        """Add entries to the end of a mapping, which becomes a block; the empty key is the whole file."""
        if not key:
            return ParamsText("\n".join([self.text.rstrip("\n"), *lines, ""]))
        entry, inner = self.entries[key], [one for one in self.entries if one[:-1] == key]
        rest = self.text[entry.end :].partition("\n")[0]
        if entry.is_block:
            head, column = self.text[: entry.end], self.entries[inner[0]].column
        else:
            head, column, lines = self.text[: entry.colon] + ":", entry.column + 2, [*map(self.line, inner), *lines]
        block = indent("\n".join(lines), " " * column)
        return ParamsText(f"{head}{rest}\n{block}{self.text[entry.end + len(rest) :]}")

    def _index(self, node: Node, above: Key) -> None:
        for key, value in node.value if isinstance(node, MappingNode) else ():
            is_block = isinstance(value, MappingNode) and not value.flow_style
            first = key.start_mark
            self.entries[*above, key.value] = Entry(
                first.index, key.end_mark.index, _end(value), first.column, is_block
            )
            self._index(value, (*above, key.value))


def _end(node: Node) -> int:
    """A block ends with its last value; the parser's own end mark lies past the next key's comments."""
    if isinstance(node, MappingNode | SequenceNode) and not node.flow_style:
        return _end(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])
    return node.end_mark.index
