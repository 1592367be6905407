"""What a column's name says that it holds."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from backtest.data.bars import PRICES, STANDARD

RESERVED = (*STANDARD, "time", "timestamp", "@time")  # no extra column has one of these names

# `last` is a close only where no column is called that. Words are written without their accents.
_DECIMAL_POINT_LANGUAGES = {
    "time": "time date datetime timestamp unix epoch ts dt day hour t dtyyyymmdd "
    "日期 时间 時間 日付 日時 時刻 日付け 年月日 交易日期 날짜 일자 시간",
    "open": "open opening o 开盘 开盘价 開盤 開盤價 開市 始値 시가",
    "high": "high highest hi max maximum h 高 最高 最高价 最高價 高値 고가",
    "low": "low lowest lo min minimum l 低 最低 最低价 最低價 安値 저가",
    "close": "close closing c 收盘 收盘价 收盤 收盤價 收市 終値 종가",
    "last": "last latest ltp settle settlement",
    "volume": "volume vol v volumefrom 成交量 交易量 成交股數 总手 出来高 売買高 거래량",
    "symbol": "symbol ticker pair instrument",
}
_DECIMAL_COMMA_LANGUAGES = {
    "time": "datum zeit uhrzeit zeitstempel fecha hora data ora orario heure horodatage tijd czas godzina tarih saat "
    "tid tanggal дата время",
    "open": "eroffnung eroffnungskurs eroeffnung erster apertura abertura ouverture ouv openingskoers otwarcie acilis "
    "oppning pembukaan открытие открытия откр",
    "high": "hoch hochst hochstkurs tageshoch maximo maxima massimo alto haut hoog hoogste najwyzszy maks yuksek "
    "hogsta tertinggi максимум максимальная макс",
    "low": "tief tiefst tiefstkurs tagestief minimo minima bajo basso bas laag laagste najnizszy dusuk lagsta "
    "terendah минимум минимальная мин",
    "close": "schluss schlusskurs cierre chiusura fechamento fecho cloture clot fermeture slot slotkoers zamkniecie "
    "kapanis stangning penutupan закрытие закрытия",
    "last": "zuletzt letzter ultimo dernier laatste ostatnio simdi senaste terakhir",
    "volume": "volumen volumi stuck stucke stuecke wolumen hacim hac volym объем обьем",
}
_FILLERS = frozenset(re.findall(r"\w+", "price px kurs prix precio prezzo preco cours plus de di цена"))
_ADJUSTED = frozenset(re.findall(r"\w+", "adj adjusted ajustado aggiustata ajustee bereinigt"))
# What vendors write beside their bars. A qualifier says so only beside another known word: `buy` may be a signal.
_BOOKKEEPING = (
    "ignore ignored unused unnamed index id rtype conid token confirm complete otc per period interval timeframe "
    "resolution granularity exchange code isin currency count trades tradecount barcount transactions gmtoffset "
    "adjustflag n q ticks tick turnover amount notional quote taker maker qav tbbav tbqav volumeto vwap vw wap "
    "average spread openint openinterest adj change changes chg pctchg var % bid ask mid prev previous preclose "
    "dividend dividends div split splits gains factor deliverable deliverble umsatz veranderung variation variacion "
    "variazione variacao zmiana fark perubahan изм изменение оборот 成交额 成交額 成交金额 成交金額 成交笔数 振幅 "
    "涨跌 涨跌幅 涨幅 金额 涨跌额 漲跌 漲跌幅 换手率 前收盘 昨收 持仓量 代码 股票代码 前日比 変化率 売買代金 "
    "調整後終値 銘柄コード コード 변동 등락률 전일비 거래대금"
)
_QUALIFIERS = (
    "of no num number total base asset real candle acc buy sell up down to from start end begin event unix ms us ns "
    "utc gmt local interest int pct percent ratio coefficient cash stock capital ex value qty quantity ccy usd usdt "
    "bar trade traded share shares weighted avg pre publisher hd in over un unadjusted is has gaps 0 24h"
)
# Names that are written as one word.
_COMPOUND = re.compile(r"^(adj|adjusted|bid|ask|mid|tick|real|open|close)(open|high|low|close|vol|volume|time|price)$")


class Name(NamedTuple):
    """`Bid Open` is an open whose other words are ("bid",)."""

    role: str | None
    others: tuple[str, ...]
    from_decimal_comma_language: bool = False


_PHRASES = {
    "price": Name("last", ()),
    "trade price": Name("last", ()),
    "цена": Name("last", (), from_decimal_comma_language=True),
    "umsatz in stuck": Name("volume", (), from_decimal_comma_language=True),
    **dict.fromkeys(("number of shares", "no of shares", "shares traded"), Name("volume", ())),
    **dict.fromkeys(("total traded quantity", "tottrdqty", "ttl trd qnty"), Name("volume", ())),
}


def words(label: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label[:200])
    letters = unicodedata.normalize("NFKD", spaced.replace("\u0131", "i").casefold())
    plain = unicodedata.normalize("NFC", "".join(letter for letter in letters if not unicodedata.combining(letter)))
    found: list[str] = re.findall(r"[^\W_]+|%", plain)
    return [part for word in found for part in _COMPOUND.sub(r"\1 \2", word).split()]


_ROLES = {
    word: (role, language is _DECIMAL_COMMA_LANGUAGES)
    for language in (_DECIMAL_POINT_LANGUAGES, _DECIMAL_COMMA_LANGUAGES)
    for role, names in language.items()
    for name in names.split()
    for word in words(name)
}


@lru_cache(maxsize=4096)
def meaning(label: str) -> Name:
    """Whole words count, never parts of them, so that `close_time` is no close."""
    found = words(re.sub(r"^\s*\d+[a-z]?\.\s", "", label))  # "1. open"
    if phrase := _PHRASES.get(" ".join(found)):
        return phrase
    found = ["adj" if word in _ADJUSTED else word for word in found if word not in _FILLERS]
    known = [word for word in found if word in _ROLES]
    known = [word for word in known if len(word) > 1] or known[-1:]  # C is also a ticker
    if not known:
        return Name(None, tuple(found))
    roles = {_ROLES[word][0] for word in known}
    role = next(each for each in ("time", "volume", *PRICES, "last", "symbol") if each in roles)
    same = {role, "last"} if role == "close" else {role}
    others = tuple(word for word in found if word not in known or _ROLES[word][0] not in same)
    return Name(role, others, any(_ROLES[word][1] for word in known))


_BOOKKEEPING_WORDS, _QUALIFIER_WORDS = (
    {word for name in names.split() for word in words(name)} for names in (_BOOKKEEPING, _QUALIFIERS)
)


def is_bookkeeping(label: str, of_prices: tuple[str, ...]) -> bool:
    """Whether a name has only a vendor's words, and those of the four prices, such as a ticker: `vix_close` has not."""
    name = meaning(label)
    telling = {word for word in name.others if word in _BOOKKEEPING_WORDS or word in _ROLES}
    return bool(name.role or telling) and set(name.others) <= {*telling, *_QUALIFIER_WORDS, *of_prices}


def is_east_asian(label: str) -> bool:
    return any(unicodedata.east_asian_width(letter) == "W" for letter in label)


def prices_named(row: list[str]) -> int:
    """How many of the four prices a row of text names."""
    roles = {meaning(cell).role for cell in row if not cell.lstrip()[-1:].isdigit()}
    return len({"close" if role == "last" else role for role in roles} & set(PRICES))
