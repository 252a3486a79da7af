"""How people shorten a Chinese company name: place, distinctive part, trade and legal form."""

import re
from collections.abc import Iterable, Iterator

from trunkline_suppliers.screening import vocabulary

# The other provinces and prefectures, and the county-level cities with the most industry.
_MORE_PLACES = """
    中国 中國 内蒙古 宁夏 青海 西藏 石家庄 唐山 秦皇岛 邯郸 邢台 保定 张家口 承德 沧州 廊坊 衡水
    太原 大同 阳泉 长治 晋城 朔州 晋中 运城 忻州 临汾 吕梁 呼和浩特 包头 乌海 赤峰 通辽 鄂尔多斯
    鞍山 抚顺 本溪 丹东 锦州 营口 阜新 辽阳 盘锦 铁岭 朝阳 葫芦岛 长春 四平 辽源 通化 白山 松原
    白城 延边 齐齐哈尔 鸡西 鹤岗 大庆 伊春 佳木斯 牡丹江 黑河 绥化 徐州 南通 连云港 淮安 盐城 扬州
    镇江 泰州 宿迁 嘉兴 湖州 绍兴 金华 衢州 舟山 台州 丽水 芜湖 蚌埠 淮南 马鞍山 淮北 铜陵 安庆
    黄山 滁州 阜阳 宿州 六安 亳州 池州 宣城 莆田 三明 泉州 漳州 南平 龙岩 宁德 南昌 景德镇 萍乡
    九江 新余 鹰潭 赣州 吉安 宜春 抚州 上饶 淄博 枣庄 东营 烟台 潍坊 济宁 泰安 威海 日照 临沂 德州
    聊城 滨州 菏泽 开封 洛阳 平顶山 安阳 鹤壁 新乡 焦作 濮阳 许昌 漯河 三门峡 南阳 商丘 信阳 周口
    驻马店 黄石 十堰 宜昌 襄阳 鄂州 荆门 孝感 荆州 黄冈 咸宁 随州 株洲 湘潭 衡阳 邵阳 岳阳 常德
    张家界 益阳 郴州 永州 怀化 娄底 韶关 汕头 江门 湛江 茂名 肇庆 惠州 梅州 汕尾 河源 阳江 清远
    中山 潮州 揭阳 云浮 南宁 柳州 桂林 梧州 北海 防城港 钦州 贵港 玉林 百色 贺州 河池 来宾 崇左
    海口 三亚 自贡 攀枝花 泸州 德阳 绵阳 广元 遂宁 内江 乐山 南充 眉山 宜宾 广安 达州 雅安 巴中
    资阳 贵阳 六盘水 遵义 安顺 毕节 铜仁 曲靖 玉溪 保山 昭通 丽江 普洱 大理 拉萨 铜川 宝鸡 咸阳
    渭南 延安 汉中 榆林 安康 商洛 兰州 嘉峪关 金昌 白银 天水 武威 张掖 平凉 酒泉 庆阳 西宁 银川
    石嘴山 吴忠 乌鲁木齐 克拉玛依 哈密 喀什 台北 新北 桃园 新竹 台中 台南 高雄 昆山 江阴 张家港
    常熟 太仓 宜兴 丹阳 义乌 慈溪 余姚 诸暨 海宁 桐乡 乐清 瑞安 温岭 永康 晋江 石狮 南安 顺德
"""
PLACES = vocabulary.CHINESE_PLACES | frozenset(_MORE_PLACES.split())
_MORE_TRADES = """
    包装 印刷 汽车 五金 塑料 塑胶 橡胶 模具 建材 服装 家具 化学 生物 电力 仪器 仪表 运输 货运 商务
    供应链 自动化 新材料 新能源 房地产
"""


def _any_of(words: Iterable[str]) -> str:
    return "|".join(sorted(words, key=lambda word: (-len(word), word)))


_PLACE = re.compile(f"({_any_of(PLACES)})(?:省|市|自治区)?|(.{{2,3}}?)[省市县区](?=..)(?!场)")
_TRADE = re.compile(_any_of([*vocabulary.CHINESE_WORDS, *_MORE_TRADES.split()]))


def shorten(core: str) -> Iterator[str]:
    """Yield the short forms of a name that has no legal form. Each has its distinctive part."""
    places: list[str] = []
    at = 0
    while (found := _PLACE.match(core, at)) and len(core) - found.end() >= 2:
        place = found[1] or found[2]
        places += [core[: found.end()], place, f"{place}市", found[0]]
        at = found.end()
    rest = core[at:]
    # In 上海电气, the place is all that distinguishes the name.
    starts = places if _TRADE.match(rest) else ["", *places]
    for end in _find_word_ends(rest):
        yield from (start + rest[:end] for start in dict.fromkeys(starts))


def _find_word_ends(name: str) -> list[int]:
    """Most words that are not known have two characters. The first may have three."""
    ends, start = {len(name)}, 0
    for stop, after in [*(each.span() for each in _TRADE.finditer(name)), (len(name), len(name))]:
        ends.update(range(stop, start + 1, -2), [after])
        if start == 0 and stop > 4:
            ends.update((2, 3))
        start = after
    return sorted(end for end in ends if end >= 2)
