import pytest

from perturblab.events.countries import ABBREVIATIONS, CODES
from perturblab.events.exercises import ExerciseTable, exercises
from tests.events.exercises.marked import article, mention


@pytest.mark.parametrize(
    ("marked", "codes"),
    [
        ("[C:中]、[C:中国]与[C:白俄罗斯]联合[T:演习]。", "BLR CHN"),
        ("[C:美韩]联合[T:演习]。", "KOR USA"),
        ("[C:印尼]、[C:缅甸]、[C:德国]、[C:也门]和[C:东帝汶]联合[T:演习]。", "DEU IDN MMR TLS YEM"),
        ("[C:中][C:巴]联合[T:演习]。", "CHN PAK"),
        ("[C:中][C:巴]联合[T:演习]在巴西开幕。", "BRA CHN"),
        ("[U:驻韩美军]与[U:澳海军]联合[T:演习]。", "AUS USA"),
        ("[U:陆上自卫队]与[U:法国陆军第二团]联合[T:演习]。", "FRA JPN"),
        ("[U:美国印度-太平洋司令部]、[U:空中国民警卫队]与[C:泰国]联合[T:演习]。", "THA USA"),
        ("[W:英国“肯特”号护卫舰]与挪威海军的[W:“南森”号]联合[T:演习]。", "GBR NOR"),
        ("[C:埃及]的[W:美制坦克]与[C:约旦]联合[T:演习]。", "EGY JOR"),
        ("[C:波兰]参加北约[T:演习]。", "NATO POL"),
        ("[C:俄][C:白]针对北约举行联合[T:演习]。", "BLR RUS"),
        ("上海合作组织成员国举行[T:演习]。", "SCO"),
    ],
)
def test_who_takes_part_in_a_joint_exercise(marked, codes):
    assert mention(marked, joint=True)["countries"] == codes.split()


@pytest.mark.parametrize(
    ("marked", "code"),
    [
        ("[U:俄罗斯驻亚美尼亚基地]举行[T:演习]。", "RUS"),
        ("[U:北方舰队]举行[T:演习]，北约表示关注。", "RUS"),
        ("[U:陆军某合成旅]举行[T:演习]。", "CHN"),
        ("[C:塞尔维亚]用中国[W:防空导弹]举行[T:演习]。", "SRB"),
        ("[C:哈萨克斯坦][U:南部军区]举行[T:演习]。", "KAZ"),
        ("韩军发言人介绍了情况。[U:海警]举行了[T:演习]。", "KOR"),
    ],
)
def test_a_national_exercise_has_one_country(marked, code):
    assert mention(marked)["countries"] == [code]


def test_places_are_no_countries_and_abbreviations_have_names():
    assert not {"关岛", "南极洲", "欧洲", "联合国"} & set(CODES)
    assert set(ABBREVIATIONS.values()) <= set(CODES.values())


def test_a_country_without_a_code_is_reported_and_not_guessed():
    table = ExerciseTable.of([article("美军注意到，[C:岚西亚]举行[T:演习]。")])
    assert table.lines[0]["countries"] == []
    assert table.summary["countries_without_code"] == {"岚西亚": 1}


def test_the_rules_do_not_pair_a_country_with_the_rival_that_watches():
    text = "美国和波兰5月8日在波罗的海举行联合军事演习。俄罗斯海军对此次演习进行了监视。"
    (line,) = exercises([{"text": text, "date": "2023-05-10"}], rules=True)
    assert (line["start"], line["countries"]) == ("2023-05-08", ["POL", "USA"])
