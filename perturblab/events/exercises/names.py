"""Code names: 环太平洋-2018 is the 2018 edition of 环太平洋, which other articles call 环太."""

import re
import unicodedata
from dataclasses import dataclass

_YEAR = re.compile(r"(?<!\d)((?:19|20)\d\d)(?!\d)年?度?")
_EDITION = re.compile(r"(?<![a-z])[ivx]{1,5}$|\d+")
_GLOSS = re.compile(r"(?<=.)\([^)]*\)")
_KIND = re.compile(r"(?:联合|多国|军事|年度|系列|实兵)*(?:演习|军演|演练)$|号$|[\W\d_]")
_NO_NAME = re.compile(r"第?[\d一二三四五六七八九十]+(?:[场次届轮]|部分|阶段)|.*[：:，,是].*|.*(?:的|军事)|[一-鿿]{15,}")
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx".split()  # noqa: SIM905


@dataclass(frozen=True, slots=True)
class Name:
    text: str
    stem: str
    year: int | None
    edition: int | None
    """Any other number, as in 汉光35 and 雄鹰-Ⅷ."""

    @property
    def key(self) -> tuple[str, int | None, int | None]:
        return self.stem, self.year, self.edition


def read_name(text: str, this_year: int | None = None) -> Name | None:
    """None for what is no name: a count, a quoted clause, or only punctuation and words such as 军演."""
    plain = _GLOSS.sub("", unicodedata.normalize("NFKC", text)).casefold().strip(" “”\"'‘’「」")
    if _NO_NAME.fullmatch(plain):
        return None
    year = int(match[1]) if (match := _YEAR.search(plain)) else None
    plain = _YEAR.sub("", plain)
    edition = None
    if match := _EDITION.search(plain):
        edition = (
            _ROMAN.index(match[0]) + 1 if match[0] in _ROMAN else int(match[0][:9]) if match[0].isdigit() else None
        )
        plain = plain.replace(match[0], "") if edition is not None else plain
    if year is None and this_year and edition and edition > 12 and abs(this_year % 100 - edition) <= 1:
        year, edition = this_year // 100 * 100 + edition, None  # 和平-19
    stem = _KIND.sub("", _KIND.sub("", plain))
    return Name(text.strip(" “”\"'‘’「」"), stem, year, edition) if stem or year or edition else None


def likeness(one: str, other: str) -> float:
    """How alike two stems are: 1 if equal, 0.8 if one shortens the other, else less, by the characters they share."""
    short, long = sorted((one, other), key=len)
    if not short:
        return 0.0
    if short == long:
        return 1.0
    remaining = iter(long)
    if len(short) > 1 and (long.startswith(short) if short.isascii() else all(char in remaining for char in short)):
        return 0.8
    return 0.0 if short.isascii() or len(long) > len(short) + 1 else 0.7 * len(set(short) & set(long)) / len(set(short))
