"""装备: phrases that end in a kind of weapon, ship, aircraft or vehicle, and bare designations such as F-35A."""

import re
from collections.abc import Iterator

from perturblab.events.labelling.rules.countries import COUNTRY
from perturblab.events.labelling.rules.phrases import NUMBER, phrase_start
from perturblab.events.labelling.rules.sentences import Candidate, Sentence

_HEAD = re.compile(
    "(?:航空母舰|航母|舰艇|舰船|舰载机|舰炮|舰(?![队长员上空机载])(?<![反岸]舰)|艇(?![员长])|(?<![造飞])船(?![员长厂坞舶只])|[锋击]舟|"
    "(?:战斗|轰炸|攻击|歼击|强击|截击|运输|预警|侦察|巡逻|反潜|加油|直升|无人|教练|旋翼|穿越|战|飞)机(?![场组动])|"
    "导弹|鱼雷|炸弹|火箭弹|拦截弹|干扰弹|炮弹|(?:火箭|榴弹|迫击|加农|高射|高|火|主|岸防)炮|步枪|机枪|坦克|"
    "(?:步?战|装甲|发射|运输|输送|突击|装填|指挥|救护|无人|工程|地形|侦察|保障|抢修|卡)车|雷达|声[呐纳]|潜航器|飞行器|机器[人狗狼]|"
    "(?:武器|防空|防御|反导|通信|作战|激光)?系统)+"
    r"|(?<=[一-鿿”])(?<![代舷型信编口称符一])号(?![^\W和与及将在也等的])"
    r"|(?<![A-Za-z\d-])(?:[A-Z]{1,4}(?:/[A-Z]{1,3})?|[苏米图歼轰运直卡安]|米格|伊尔)-\d{1,3}[A-Z]{0,3}(?![\d-])"
)
_SHIP_NAME = re.compile(
    r"(?!包括|分别|问题)(?:“?[^\W\d的和与及在将为是有对]{1,6}”?(?<![代舷型])号|"
    r"[^\W\d的和与及在将为是有对]{2,3}舰(?![队艇员长])| ?USS [A-Za-z]+)"
)
_OWNER = re.compile(rf".*(?:[海陆空]军|陆战队|自卫队|舰队|部队|军区|公司|某部|[美俄英日韩印]军)|(?:{COUNTRY})")
_DESIGNATION = re.compile(r"[A-Za-z\d号级型式“]")
_COUNTED = re.compile(rf"{NUMBER}[艘架辆枚门套台具]$")
# The weapon only names a unit, a drill or a target.
_QUALIFIES = re.compile(
    "[编部中分小支大联]队|打击群|战斗群|[旅团营兵]|演[习练]|训练|防御|发射场|靶场|基地|攻击|打击|威胁|搜救|技术"
)
_BROAD = {"舰艇", "舰船", "军舰", "飞机", "水面舰艇"}
_GENERIC = {"系统", "导弹", "舰", "艇", "船", "雷达", "号", "武器系统", "作战系统", "该舰", "旗舰", "阅舰"}


def find_equipment(sentence: Sentence) -> Iterator[Candidate]:
    text = sentence.text
    for head in _HEAD.finditer(text):
        start, end = phrase_start(sentence, head.start()), head.end()
        if owner := _OWNER.match(text, start, head.start()):
            start = owner.end()
        if head[0][-1] in "舰艇船母" and (name := _SHIP_NAME.match(text, end)):
            end = name.end()
        phrase = text[start:end]
        if (
            phrase in _GENERIC
            or phrase.startswith(("该", "各"))
            or re.search("敌|目标", text[max(0, start - 3) : start])
        ):
            continue
        if _DESIGNATION.search(phrase) or _COUNTED.search(text[:start]):
            fit = 0.95
        elif head[0] == "系统" or phrase in _BROAD:
            fit = 0.45
        else:
            fit = 0.7
        yield sentence.span(start, end, 0.2 if _QUALIFIES.match(text, end) else fit)
