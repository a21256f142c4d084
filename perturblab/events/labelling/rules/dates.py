"""开始时间 and 结束时间: a grammar of dates and ranges, and the words that say which end a date is."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.sentences import Candidate, Sentence

_YEAR = r"(?:(?<!\d)\d{4} ?年|[今去明前]年)"
_MONTH = r"(?:(?<!\d)(?:\d{1,2}|十[一二]?|[一二三四五六七八九]) ?月份?|[本上下这]个?月)"
_DAY = r"(?:(?<![\d-])\d{1,2} ?(?:日|号(?![舰艇机演军])))"
_WRITTEN_DAY = r"(?:[一二三四五六七八九十]{1,3}日)"
_PART = r"(?:[上中下]旬|[年月]?[初底末]|[春夏秋冬][季天]|[早晚]些时候|[上下]半年)"
_HOUR = r"(?:[上下中]午|凌晨|清晨|深夜|晚间?)?"
_WEEK = r"(?:[本上下]周[一二三四五六日末]?|(?<![为期\d一两三])(?:周|星期)[一二三四五六日]|[今昨明][天日])"
DATE = rf"(?:{_YEAR}? ?{_MONTH} ?(?:(?:{_DAY}|{_WRITTEN_DAY}){_HOUR}|{_PART})?|{_YEAR}{_PART}?|{_DAY}{_HOUR}|{_WEEK})"
_DATES = re.compile(
    rf"(?! )(?P<first>{DATE})(?:(?:\d{{1,2}}时|起|开始)?(?:一直)?(?:持续)?[至到～~—－-](?P<last>{DATE}))?"
)

_REPORTED = re.compile(
    "电|讯|消息|.{0,8}(?:报道|表示|宣布|透露|披露|声明|通报|证实|发布|发表|公布|记者会|[说称]$)|举?办?以来|[以之]?前|版|度"
)
_PAST_FACT = re.compile("服役|入列|交付|下水|成立|签署|建造|列装|研制|生效")
_ENDS = re.compile("结束|闭幕|落幕|落下帷幕|收官|为止|完成全部|圆满完成")
_UNTIL = re.compile("(?:持续|进行|延续)[到至]$|截至$")
_STARTS = re.compile("开始|开幕|启动|举行|展开|拉开|打响|开训|^起")


def find_starts(sentence: Sentence) -> Iterator[Candidate]:
    for match in _DATES.finditer(sentence.text):
        if match["last"]:
            yield sentence.span(*match.span("first"), 1.0)
        elif not _is_end(sentence, match) and not _is_aside(sentence, match):
            fit = 0.9 if _STARTS.search(sentence.clause_after(match.end())) else 0.7
            yield sentence.span(*match.span(), fit - 0.1 * match[0].endswith("年"))


def find_ends(sentence: Sentence) -> Iterator[Candidate]:
    for match in _DATES.finditer(sentence.text):
        if match["last"]:
            yield sentence.span(*match.span("last"), 1.0)
        elif _is_end(sentence, match) and not _is_aside(sentence, match):
            yield sentence.span(*match.span(), 0.9)


def _is_end(sentence: Sentence, date: re.Match[str]) -> bool:
    # A date that stands alone before a comma belongs to the next clause.
    clause = sentence.clause_after(date.end()) or sentence.clause_after(date.end() + 1)
    return bool(_UNTIL.search(sentence.clause_before(date.start())) or _ENDS.search(clause))


def _is_aside(sentence: Sentence, date: re.Match[str]) -> bool:
    """The day of the report, or a date in the history of a weapon."""
    clause = sentence.clause_after(date.end())
    if re.search("[将于]$", sentence.clause_before(date.start())):
        return bool(_PAST_FACT.search(clause))
    spoken = not clause and re.search("表示$|宣布$|[说称]$|记者会|发布消息", sentence.clause_after(date.end() + 1))
    return bool(spoken or _REPORTED.match(clause) or _PAST_FACT.search(clause))
