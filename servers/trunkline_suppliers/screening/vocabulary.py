"""Words that say little about who is meant. All are lower-case ASCII, except the Chinese."""

from cleanco.termdata import terms_by_country, terms_by_type


def cleanco_legal_forms() -> list[str]:
    """The legal forms that cleanco knows, as it writes them."""
    groups = (*terms_by_type.values(), *terms_by_country.values())
    return [form for forms in groups for form in forms]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _pairs(text: str) -> dict[str, str]:
    """From `meaning=word,word`, each word's meaning."""
    groups = (group.split("=") for group in text.split())
    return {word: meaning for meaning, words in groups for word in words.split(",")}


TITLES = _words("""
    mr mrs ms miss dr prof professor sir dame lord lady monsieur madame herr frau senor senora
    president minister general gen colonel col major captain capt lieutenant lt brigadier
    sheikh shaikh shaykh sheik haj hajj haji hajji mullah maulavi mawlawi qari alhaj doctor
    engr lic adv phd esq fop jr sr llc ltd inc sa
""")

PARTICLES = _words("al el ul bin ben ibn bint binti de del della di da dos du la le van von der y")

FILLERS = _words("the of and for de del des du la le les el al y et und der i")

# Legal forms that may be anywhere in a name. cleanco knows those that end one.
LEGAL_FORMS = _words("""
    llc ltd inc co corp company corporation limited incorporated gmbh plc jsc ojsc cjsc pjsc
    ooo oao zao pao ao tov too srl sarl fze fzc fzco fzllc dmcc pty pvt pt sa
    aktiengesellschaft kompaniya compania compagnie cia fgup tnhh messrs
""")
# Those that cleanco lacks, from the Gulf, Turkey, Europe, Asia and Latin America.
LEGAL_ENDINGS = _words("""
    wll spc bsc ksc kscc qsc psc pjs fz fzllc dwc est sti eood ug ek ggmbh gesmbh chp tbk eireli sac
""")
SHORT_FORMS = _pairs("co=company corp=corporation inc=incorporated ltd=limited")
LEGAL_PHRASES = """
    limited liability company, limited liability partnership, limited partnership,
    public limited company, private limited, joint stock company, open joint stock company,
    closed joint stock company, public joint stock company, free zone establishment,
    aktiengesellschaft, kommanditgesellschaft, gesellschaft mit beschrankter haftung,
    societe anonyme, societe a responsabilite limitee, societe par actions simplifiee,
    sociedad anonima, sociedad limitada, sociedad anonima de capital variable,
    sociedad de responsabilidad limitada, s de rl de cv, sa de cv, sociedade anonima,
    societa per azioni, societa a responsabilita limitata, societatea cu raspundere limitata,
    besloten vennootschap, naamloze vennootschap, aktiebolag, anonim sirketi, limited sirketi,
    spolka akcyjna, spolka z ograniczona odpowiedzialnoscia, kabushiki kaisha, sendirian berhad,
    obshchestvo s ogranichennoy otvetstvennostyu, aktsionernoe obshchestvo,
    otkrytoe aktsionernoe obshchestvo, zakrytoe aktsionernoe obshchestvo,
    publichnoe aktsionernoe obshchestvo, tovarystvo z obmezhenoyu vidpovidalnistyu,
    youxian gongsi, cong ty, sapi de cv, sab de cv, sanayi ve ticaret, san ve tic,
    federal state unitary enterprise
"""
LEGAL_WORDS = _words(LEGAL_PHRASES.replace(",", " "))


SYNONYMS = _pairs("""
    international=intl,internacional,internationale  technology=technologies,tech
    industry=industries,industrial,ind  manufacturing=mfg  national=natl,nal,nacional,nationale
    service=services,svcs,servicios  laboratory=laboratories,lab,labs  brothers=bros
    group=grp,gruppe,groupe,grupo,gruppa  holding=holdings,hldgs  trading=trade,trdg
    engineering=eng,engg  pharma=pharmaceutical,pharmaceuticals  bank=banco,banque,banca,bco
    center=centre  organization=organisation,org  association=assn,assoc  department=dept
    university=univ  institute=inst  management=mgmt  development=dev  saint=st
    electronic=electronics  system=systems  enterprise=enterprises  investment=investments
    1=one,first,1st 2=two,second,2nd,ii 3=three,third,3rd,iii 4=four,fourth,4th,iv 5=five,fifth,5th
    6=six,vi 7=seven,vii 8=eight,viii 9=nine,ix 10=ten 11=eleven 12=twelve
    20=twenty 30=thirty 40=forty 50=fifty 60=sixty 70=seventy 80=eighty 90=ninety
""")

GENERIC = _words("""
    access advanced agency agricultural air airline airlines airways alliance alpha associates
    association atlantic atlas auto aviation bank best bio blue brothers building business capital
    cargo center central chemical city commerce commercial communication construction consulting
    continental contracting credit crown data defense delta department design development
    diagnostic diamond digital direct distribution distributor eagle east eastern electric
    electrical electronic energy engineering enterprise equipment estate exchange export express
    factory federal finance financial food foundation freight fund future gas general global gold
    golden government grand great green group health healthcare holding hotel human import
    industry information innovation institute instrument insurance international investment
    laboratory line logistic machinery management manufacturing marine maritime market marketing
    material media medical metal micro mining modern motor national network new north northern
    ocean office oil omega organization oriental overseas pacific partner people petrochemical
    petroleum pharma pharmacy phoenix plant power precision premier prime product production
    project property real research resource royal sale science security securities service
    shipping smart society software solution son south southern standard star state steel summit
    sun supply supplies system technical technology telecom textile tour trading transport travel
    trust union united universal university venture west western wholesale work world worldwide
""")

PLACES = _words("""
    africa america american arab asia australia brazil britain canada china chinese cuba
    deutschland dubai egypt europe european france germany gulf hk hongkong india indonesia iran
    iraq ireland italy japan korea london malaysia mexico moscow netherlands nigeria pakistan
    russia russian schweiz singapore spain suisse switzerland syria taiwan turkey uae uk ukraine
    us usa venezuela vietnam
""")

# Hong Kong is also written as one word, and in Chinese.
USUAL_INITIALS = _pairs("hk=hongkong,xianggang")

CHINESE_PLACES = _words("""
    北京 上海 天津 重庆 深圳 广州 杭州 南京 苏州 武汉 成都 西安 东莞 佛山 宁波 青岛 大连 厦门 无锡
    长沙 郑州 济南 合肥 福州 沈阳 珠海 温州 常州 昆明 哈尔滨 香港 澳门 台湾 广东 广西 江苏 浙江 山东
    山西 河南 河北 湖南 湖北 福建 安徽 江西 四川 贵州 云南 陕西 甘肃 辽宁 吉林 海南 新疆 黑龙江
""")

# With their meanings, so that a Chinese name finds its usual English form.
CHINESE_WORDS = _pairs("""
    china=中国,中國 international=国际,國際 group=集团,集團 holding=控股
    bank=银行,銀行 technology=科技,技术,技術 trading=贸易,貿易,商贸 electronic=电子,電子
    industry=实业,工业,實業,工業 engineering=工程 construction=建设,建筑 investment=投资,投資
    development=发展,开发 service=服务 logistic=物流 machinery=机械
    equipment=设备 chemical=化工 pharma=制药,药业,医药 medical=医疗
    information=信息 network=网络 software=软件 material=材料
    energy=能源 food=食品 manufacturing=制造 consulting=咨询
    management=管理 communication=通信,通讯 electric=电气,电器 shipping=航运,海运
    petroleum=石油 steel=钢铁 precision=精密 export=进出口
    system=系统 textile=纺织
""")

CHINESE_LEGAL_FORMS = "|".join(
    (
        # Legal forms that a narrow field has truncated.
        "(?:股份有|有限[责責]?任?公?|[责責]任公|股份公)$",
        "(?:株式|合同|有限)[会會]社|^株$|주식회사|유한회사|^주$",
        "股份|有限|[责責]任|公司|(?:特殊)?(?:普通)?合[伙夥](?:企[业業])?",
    )
)
