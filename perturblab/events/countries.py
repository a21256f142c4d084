"""The Chinese names of countries and alliances, and their codes: ISO 3166 alpha-3, or an alliance's initials."""

from babel import Locale
from babel.core import get_global

# CLDR also lists withdrawn codes, and territories that field no forces: in this news they are only ever places.
_WITHDRAWN = "BUR DDR FXX TMP YMD ZAR"
_TERRITORIES = """
ABW AIA ALA ASC ASM ATA ATF BES BLM BMU BVT CCK CPT CUW CXR CYM DGA ESH FLK FRO GGY GIB GLP GRL GUF GUM HKG HMD IMN IOT
JEY MAC MAF MNP MSR MTQ MYT NCL NFK PCN PRI PYF QUU REU SGS SHN SJM SPM SXM TAA TCA TKL UMI VGB VIR WLF XAA XBB ZZZ
"""
_PRESS_NAMES = {
    "中华人民共和国": "CHN", "俄联邦": "RUS", "白俄": "BLR", "苏联": "SUN", "南斯拉夫": "YUG", "蒙古国": "MNG",
    "沙特": "SAU", "阿联酋": "ARE", "波黑": "BIH", "马其顿": "MKD", "巴勒斯坦": "PSE", "多米尼加": "DOM",
    "刚果": "COG", "刚果民主共和国": "COD", "刚果(金)": "COD", "北韩": "PRK", "南韩": "KOR", "巴新": "PNG",
    "哈萨克": "KAZ", "乌兹别克": "UZB", "土库曼": "TKM", "印尼": "IDN", "澳洲": "AUS", "孟加拉": "BGD",
    "纽西兰": "NZL", "吉尔吉斯": "KGZ", "塔吉克": "TJK", "中国台湾": "TWN",
}  # fmt: skip

ALLIANCES = {
    "北约": "NATO", "北大西洋公约组织": "NATO", "东盟": "ASEAN", "东南亚国家联盟": "ASEAN", "欧盟": "EU",
    "上合组织": "SCO", "上海合作组织": "SCO", "集安组织": "CSTO", "集体安全条约组织": "CSTO", "独联体": "CIS",
    "非盟": "AU", "海合会": "GCC", "海湾合作委员会": "GCC", "阿盟": "LAS", "华约": "WTO",
}  # fmt: skip

ABBREVIATIONS = {
    "中": "CHN", "华": "CHN", "美": "USA", "俄": "RUS", "日": "JPN", "韩": "KOR", "朝": "PRK", "英": "GBR", "法": "FRA",
    "德": "DEU", "意": "ITA", "印": "IND", "巴": "PAK", "澳": "AUS", "加": "CAN", "菲": "PHL", "越": "VNM", "泰": "THA",
    "新": "SGP", "马": "MYS", "蒙": "MNG", "老": "LAO", "柬": "KHM", "缅": "MMR", "伊": "IRN", "以": "ISR", "土": "TUR",
    "乌": "UKR", "白": "BLR", "哈": "KAZ", "塔": "TJK", "吉": "KGZ", "埃": "EGY", "沙": "SAU", "波": "POL", "台": "TWN",
    "尼": "NPL", "荷": "NLD", "叙": "SYR", "希": "GRC", "挪": "NOR", "芬": "FIN", "委": "VEN", "孟": "BGD", "苏": "SUN",
}  # fmt: skip
"""What one character stands for, as in 美韩, unless the text names another country that begins with it."""


def _cldr_names() -> dict[str, str]:
    left_out = {*_WITHDRAWN.split(), *_TERRITORIES.split()}
    alpha_3 = {
        regions[0]: code
        for code, regions in get_global("territory_aliases").items()
        if len(code) == 3 and code.isalpha() and len(regions) == 1 and code not in left_out
    }
    return {name: alpha_3[region] for region, name in Locale("zh").territories.items() if region in alpha_3}


CODES = _cldr_names() | _PRESS_NAMES
"""The code of each country's name."""
