"""国家: full names from a gazetteer, and runs of one-character abbreviations such as 美韩."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.sentences import Candidate, Sentence

_NAMES = """
中国 美国 俄罗斯 日本 韩国 朝鲜 蒙古国 蒙古 印度 巴基斯坦 孟加拉国 斯里兰卡 尼泊尔 不丹 马尔代夫 阿富汗 越南 老挝
柬埔寨 泰国 缅甸 马来西亚 新加坡 印度尼西亚 印尼 菲律宾 文莱 东帝汶 哈萨克斯坦 吉尔吉斯斯坦 塔吉克斯坦 乌兹别克斯坦
土库曼斯坦 伊朗 伊拉克 叙利亚 约旦 黎巴嫩 以色列 巴勒斯坦 沙特阿拉伯 沙特 也门 阿曼 阿联酋 卡塔尔 巴林 科威特 土耳其
塞浦路斯 格鲁吉亚 亚美尼亚 阿塞拜疆 英国 法国 德国 意大利 西班牙 葡萄牙 荷兰 比利时 卢森堡 爱尔兰 冰岛 丹麦 挪威
瑞典 芬兰 爱沙尼亚 拉脱维亚 立陶宛 波兰 捷克 斯洛伐克 匈牙利 奥地利 瑞士 斯洛文尼亚 克罗地亚 波黑 塞尔维亚 黑山
北马其顿 马其顿 阿尔巴尼亚 希腊 保加利亚 罗马尼亚 摩尔多瓦 乌克兰 白俄罗斯 马耳他 苏联 埃及 利比亚 突尼斯 阿尔及利亚
摩洛哥 毛里塔尼亚 苏丹 南苏丹 埃塞俄比亚 厄立特里亚 吉布提 索马里 肯尼亚 乌干达 坦桑尼亚 卢旺达 莫桑比克 马达加斯加
塞舌尔 毛里求斯 南非 纳米比亚 博茨瓦纳 津巴布韦 赞比亚 安哥拉 刚果 加蓬 喀麦隆 尼日利亚 尼日尔 乍得 马里 加纳
科特迪瓦 塞内加尔 加拿大 墨西哥 古巴 牙买加 多米尼加 危地马拉 洪都拉斯 萨尔瓦多 尼加拉瓜 巴拿马 哥伦比亚 委内瑞拉
圭亚那 厄瓜多尔 秘鲁 玻利维亚 巴西 智利 阿根廷 乌拉圭 巴拉圭 澳大利亚 新西兰 巴布亚新几内亚 斐济 汤加
"""
_SHORT = "印尼|[中美俄日韩朝英法德意印巴澳加菲越泰新马蒙老柬缅伊以土乌白哈塔吉埃沙波]"
COUNTRY = "|".join(sorted(_NAMES.split(), key=len, reverse=True))

# 印度洋 and 日本海 are seas, but 日本海军 and 日本海上自卫队 are Japan's.
_FULL = re.compile(rf"(?<![内南])(?:{COUNTRY})(?!洋|-太|湾|半岛|海(?![军上岸警])|亚纳|兰)")
_RUN = re.compile(
    rf"(?<![\d近今昨明次当每节其习练训程动参增])(?:{_SHORT})(?:[-、]?(?:{_SHORT})){{1,4}}"
    r"(?=[两三四五][国军]|双[方边]|三[方边]|联合|[海空陆]军|军[队演事方]|举行|正在|将|年度|参[演训]|官兵|舰|第|“|首次|在)"
)


def find_countries(sentence: Sentence) -> Iterator[Candidate]:
    text = sentence.text
    full = list(_FULL.finditer(text))
    for match in full:
        yield sentence.span(*match.span(), _fit(text[: match.start()], text[match.end() :]))
    for run in _RUN.finditer(text):
        if not any(name.start() < run.end() and run.start() < name.end() and name[0] != "印尼" for name in full):
            parts = list(re.compile(_SHORT).finditer(text, *run.span()))
            if len(parts) > 1:
                yield from (sentence.span(*part.span(), 0.85) for part in parts)


def is_country(text: str) -> bool:
    return text != "印尼" and bool(_FULL.fullmatch(text))


def _fit(before: str, after: str) -> float:
    """A country that is a place, a source or an adversary takes no part; one in a list usually does."""
    if re.search("(?:在|位于|赴|据|针对|驻|抵达|前往|访问|至|到|向|对|应对|阻止)$", before[-2:]):
        return 0.15
    if re.match("《|媒体|.{0,4}(?:公司|网站|通讯社|报)|[东西南北中]部|附近|境内|以[东西南北]|沿海|海域", after):
        return 0.15
    if "访问" in after.partition("，")[0]:
        return 0.3
    if re.match("[、和与及同]|以及|等|[两三四五]国", after) or re.search("[、和与及同]$", before[-1:]):
        return 0.9
    return 0.6
