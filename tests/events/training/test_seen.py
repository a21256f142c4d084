from perturblab.events.training.seen import Seen

TEXT = "岚西亚海军在银鸥湾举行实弹演习，两艘云杉级护卫舰和P-17巡逻机参加。演习旨在提高远海护航的能力。"
OTHER = "卡维亚空军在北方基地展开夜间训练，十二架重型运输机完成了全部空投课目。演习旨在提高远海护航的能力。"


def test_copies_and_excerpts_are_inherited_through_a_chain_of_models(tmp_path):
    Seen().continued([TEXT, "短句"]).continued(["另一份数据集里的一篇文章"]).write(tmp_path)
    seen = Seen.read(tmp_path).continued([OTHER])
    copies = [TEXT, TEXT.replace("P-17", "ｐ－１７").replace("海军", "海 军"), TEXT[:16], "新华社电：" + TEXT, "短句"]
    assert all(map(seen.inherits, copies))
    assert not any(map(seen.inherits, [OTHER, "长句", ""]))
