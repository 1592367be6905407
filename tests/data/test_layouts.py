"""Each kind of export loads with no options."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import openpyxl
import pytest

from backtest import InputError, load_bars
from backtest.data import ReadOptions, read_bars
from backtest.data.read import limits
from tests.data.samples import HEADER, NAMES, assert_same, lines, market, read, text_of, warnings_of

BARS = market()
PLAIN = text_of(BARS)
OHLC = "{o},{h},{l},{c}"
LAYOUTS = {
    "open and close times": (
        "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume",
        "{ms}," + OHLC + ",{v},{ms}9,7,8,9",
    ),
    "close time first": (
        "Close time,Open time,Open,High,Low,Close,Quote asset volume,Volume",
        "{ms}9,{ms}," + OHLC + ",3,{v}",
    ),
    "no header, twelve columns": ("", "{us}," + OHLC + ",{v},{us},1.5,2,3,4,0"),
    "no header, a count last": ("", "{s}," + OHLC + ",{v},12"),
    "no header, date and time": ("", "{t:%Y.%m.%d,%H:%M}," + OHLC + ",{v}"),
    "no header, digits only": ("", "{t:%Y%m%d,%H%M%S}," + OHLC + ",{v}"),
    "no header, a symbol first": ("", "ABC,{t:%Y%m%d}," + OHLC + ",{v}"),
    "no header, semicolons": ("", "{t:%Y%m%d %H%M%S};{o};{h};{l};{c};{v}"),
    "low first": ("datetime,low,high,open,close,volume,change", "{t},{l},{h},{o},{c},{v},-3.0"),
    "a title, two times, two volumes": (
        "https://example.invalid\nunix,date,symbol,open,high,low,close,Volume USDT,Volume ABC,tradecount",
        "{ms},{t:%Y-%m-%d},ABC/USDT," + OHLC + ",77.5,{v},3",
    ),
    "rounded by a spreadsheet": (
        "unix,date,open,high,low,close,volume",
        "{ms:.5E},{t.month}/{t.day}/{t.year} 0:00," + OHLC + ",{v}",
    ),
    "day first": ("Gmt time,Open,High,Low,Close,Volume", "{t:%d.%m.%Y %H:%M:%S}.000," + OHLC + ",{v}"),
    "GMT+0300": ("Local time,Open,High,Low,Close,Volume", "{t:%d.%m.%Y} 03:00:00.000 GMT+0300," + OHLC + ",{v}"),
    "price is the close": (
        '\ufeff"Date","Price","Open","High","Low","Vol.","Change %"',
        '"{t:%m/%d/%Y}","{c:,.2f}","{o:,.2f}","{h:,.2f}","{l:,.2f}","{k:.2f}K","3.3%"',
    ),
    "tick volume": (
        "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>",
        "{t:%Y.%m.%d\t%H:%M:%S}\t{o}\t{h}\t{l}\t{c}\t{v}\t0\t15",
    ),
    "real volume": ("time,open,high,low,close,tick_volume,real_volume", "{t}," + OHLC + ",4,{v}"),
    "a ticker and a period": (
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>",
        "ABC,D,{t:%Y%m%d},000000," + OHLC + ",{v},0",
    ),
    "dollars": ("Date, Close/Last, Volume, Open, High, Low", '{t:%m/%d/%Y}, ${c}, {v}, "${o:,}", ${h}, ${l}'),
    "adjusted close": ("Date,Open,High,Low,Close,Adj Close,Volume", "{t:%Y-%m-%d}," + OHLC + ",{c}e-1,{v}"),
    "three header rows": (
        "Price,Close,High,Low,Open,Volume\nTicker,A,A,A,A,A\nDate,,,,,",
        "{t:%Y-%m-%d},{c},{h},{l},{o},{v}",
    ),
    "an unnamed index": (",ABC.Open,ABC.High,ABC.Low,ABC.Close,ABC.Volume", "{t:%Y-%m-%d}," + OHLC + ",{v}"),
    "row numbers": (",date,open,high,low,close,volume,prev close,open interest", "0,{t}," + OHLC + ",{v},1,2"),
    "month names": (HEADER, '"{t:%b %d, %Y}",' + OHLC + ",{v}"),
    "two-digit years": (HEADER, "{t:%d-%b-%y}," + OHLC + ",{v}"),
    "aligned with spaces": (
        "Date Time   Open High Low Close Volume",
        "{t:%Y-%m-%d %H:%M}  {o:9} {h:9} {l:9} {c:9} {v:9}",
    ),
    "another separator": (HEADER.replace(",", "¦"), "{t}¦{o}¦{h}¦{l}¦{c}¦{v}"),
    "a start among the last": ("ticker,volume,open,close,high,low,window_start", "A,{v},{o},{c},{h},{l},{ns}"),
    "end before start": ("end,start,open,high,low,close,volume", "{t:%F} 23:59:59,{t}," + OHLC + ",{v}"),
    "T before t": ("T,o,h,l,c,v,t", "{s}999," + OHLC + ",{v},{s}"),
    "the first trade's time": (
        "time_open,time_period_start,open,high,low,close,volume",
        "{t:%F} 00:00:07,{t}," + OHLC + ",{v}",
    ),
    "the last trade's time": ("timestamp,date,open,high,low,close,volume", "{s}123,{t}," + OHLC + ",{v}"),
    "another time of day": (HEADER + ",funding_time,@time", "{t:%F}," + OHLC + ",{v},08:00,4"),
    "an index and another date": (",open,high,low,close,volume,ex_date", "{t:%F}," + OHLC + ",{v},2024-03-01"),
    "an index without a cell": ("open,high,low,close,volume", "{t:%F}," + OHLC + ",{v}"),
    "numbered columns": (",0,1,2,3,4,5", "7,{ms}," + OHLC + ",{v}"),
    "whole rows in quotes": (f'"{HEADER}"', '"{t:%F},""{o:,}"",{h},{l},{c},{v}"'),
    "shares and their value": ("Datum;Erster;Hoch;Tief;Schlusskurs;Stuecke;Volumen", "{t};{o};{h};{l};{c};{v};7"),
    "a number of shares": ("Date,Open,High,Low,Close,Number of Shares,Turnover", "{t}," + OHLC + ",{v},7"),
    "names of two words": (
        "Дата,Цена открытия,Максимальная цена,Минимальная цена,Цена закрытия,Объем",
        "{t}," + OHLC + ",{v}",
    ),
    "a weekday after the date": (
        "日付,始値(円),高値(円),安値(円),終値(円),売買高(株)",
        "{t:%Y/%m/%d}(月)," + OHLC + ",{v}",
    ),
    "a note of two lines": (HEADER + ",note", "{t}," + OHLC + ',{v},"one,\ntwo"'),
}


@pytest.mark.parametrize(("header", "row"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout(tmp_path, header, row):
    reading = read(tmp_path, text_of(BARS, row, header=header))
    assert_same(reading.bars, BARS)
    assert warnings_of(reading) == ""


def test_indicators_are_no_prices_or_volume(tmp_path):
    header = "time,open,high,low,close,Plot,Plot,A线1,max,Volume MA,Volume"
    reading = read(tmp_path, text_of(BARS, "{t:%Y-%m-%d}T09:00:00+09:00," + OHLC + ",1,NaN,2,3,4,{v}", header=header))
    assert_same(reading.bars, BARS.assign(**{"a线1": 2.0, "volume ma": 4.0}))
    assert warnings_of(reading) == ""


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("Datum;Eröffnung;Hoch;Tief;Schluss;Volumen", "cp1252"),
        ("Date;Ouv.;Plus Haut;Plus Bas;Dernier;Vol.", "utf-16"),
        ("Fecha;Apertura;Máximo;Mínimo;Último;Vol.", "mac-roman"),
        ("Data;Apertura;Massimo;Minimo;Ultimo;Vol.", "utf-16-be"),
        ("Data;Otwarcie;Najwyższy;Najniższy;Zamknięcie;Wolumen", "cp1250"),
        ("Дата;Откр.;Макс.;Мин.;Цена;Объём", "cp1251"),
        ("Tarih;Açılış;Yüksek;Düşük;Şimdi;Hac.", "cp1254"),  # noqa: RUF001
        ("日期;开盘;最高;最低;收盘;成交量", "gbk"),
        ("日付;始値;高値;安値;終値;出来高", "shift_jis"),
        ("날짜;시가;고가;저가;종가;거래량", "euc-kr"),
    ],
)
def test_a_language_in_its_encoding(tmp_path, header, encoding):
    text = text_of(BARS, "{t:%d/%m/%Y};{o};{h};{l};{c};{k:.2f}K", header="").replace(".", ",")
    assert_same(read(tmp_path, f"{header}\n{text}".encode(encoding)).bars, BARS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ticker", ["BMW", "Nestlé"])
def test_an_encoding_is_found_without_a_header(tmp_path, encoding, ticker):
    text = text_of(BARS, ticker + ",{t:%Y-%m-%d},{o},{h},{l},{c},{v}", header="")
    assert_same(read(tmp_path, text.encode(encoding)).bars, BARS)


def test_a_late_byte_of_another_encoding_matters_only_in_a_column_that_is_used(tmp_path):
    bars = market(15_000, "1h")
    text = text_of(bars, "{t},{o},{h},{l},{c},{v},x", header="time,open,high,low,close,volume,note").rstrip()
    assert len(text) > 2**19
    assert_same(read(tmp_path, f"{text}é".encode("cp1252")).bars, bars)
    in_euros = f"{text.removesuffix(',x')} €,x".encode("cp1252")
    with pytest.raises(InputError, match=r"line 15001.*--encoding"):
        read(tmp_path, in_euros)
    assert_same(read(tmp_path, in_euros, encoding="cp1252").bars, bars)


def test_an_encoding_that_is_not_detected_can_be_given(tmp_path):
    header = "Дата,Открытие,Максимум,Минимум,Закрытие,Объем"
    content = text_of(BARS, "{t},{o},{h},{l},{c},{v}", header=header).encode("cp866")
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, content)
    found = read(tmp_path, content, encoding="cp866")
    assert_same(found.bars, BARS)
    assert found.description["files"][0]["encoding"] == "cp866"
    assert_same(load_bars(tmp_path / "bars.csv", encoding="cp866"), BARS)


@pytest.mark.parametrize("text", [text_of(BARS), BARS.to_json(orient="split", date_format="iso")], ids=["csv", "json"])
def test_a_byte_order_mark_does_not_disturb_a_given_encoding(tmp_path, text):
    assert_same(read(tmp_path, text.encode("utf-8-sig"), encoding="utf-8").bars, BARS)


@pytest.mark.parametrize("name", ["klingon", "", "base64", "utf\0"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match="--encoding takes"):
        ReadOptions(encoding=name)


RECORDS = json.loads(BARS.reset_index().assign(timestamp=BARS.index.astype(str)).to_json(orient="records"))
ARRAYS = [[time.value // 10**6, *bar] for time, *bar in BARS.itertuples()]
DOCUMENTS = {
    "arrays": json.dumps(ARRAYS),
    "arrays of text": json.dumps({"code": 0, "data": {"list": [list(map(str, row)) for row in ARRAYS[::-1]]}}),
    "records": json.dumps(RECORDS),
    "wrapped": json.dumps({"meta": {"a": [1]}, "results": [dict(zip("tohlcv", row, strict=True)) for row in ARRAYS]}),
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "columns": json.dumps({"s": "ok", **dict(zip("tohlcv", zip(*ARRAYS, strict=True), strict=True))}),
    "nested prices": json.dumps(
        [{"time": t, "mid": dict(zip("ohlc", p, strict=True)), "volume": v} for t, *p, v in ARRAYS]
    ),
    "names apart": json.dumps(
        {"dataset": {"column_names": [*NAMES[::-1], "Date"], "data": [row[::-1] for row in ARRAYS]}}
    ),
    "times apart": json.dumps(
        {"result": [{"timestamp": [row[0] for row in ARRAYS], "indicators": {"quote": [BARS.to_dict("list")]}}]}
    ),
    "numbered names": json.dumps(
        {
            "Series": {
                each["timestamp"]: {f"{n}. {name}": each[name] for n, name in enumerate(NAMES)} for each in RECORDS
            }
        }
    ),
    **{orient: BARS.to_json(orient=orient, date_format="iso") for orient in ("split", "index", "columns", "table")},
}


@pytest.mark.parametrize("text", DOCUMENTS.values(), ids=DOCUMENTS)
def test_json(tmp_path, text):
    assert_same(read(tmp_path, text, "bars.json").bars, BARS)


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def test_a_workbook(tmp_path):
    bars = market(freq="7h")
    rows = [[None, time.date(), time.time(), *bar] for time, *bar in bars.itertuples()]
    rows[3][3] = str(rows[3][3]).replace(".", ",")
    sheet = [["An export"], [], [None, "Date", "Time", *NAMES], *rows, [None, "Total", None, 1, 2, 3, 4, 5]]
    reading = read(tmp_path, workbook(notes=[["Read me"]], prices=sheet), "bars.xlsx")
    assert_same(reading.bars, bars)
    assert "1 row of headings, totals or notes (first at row 44)" in warnings_of(reading)
    with pytest.raises(InputError, match=r"2 sheets \(a, b\)"):
        read(tmp_path, workbook(a=sheet, b=sheet), "bars.xlsx")


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return stream.getvalue()


def feather(frame):
    stream = io.BytesIO()
    frame.to_feather(stream)
    return stream.getvalue()


PACKED = {
    "gz": gzip.compress(PLAIN.encode()),
    "bz2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "zip": zipped(b_csv=text_of(BARS[20:]), a_csv_gz=gzip.compress(text_of(BARS[:20]).encode()), a_txt="A report"),
    "parquet": BARS.tz_convert("Asia/Tokyo").to_parquet(),
    "parquet, unnamed index": BARS.rename_axis(None).to_parquet(),
    "feather": feather(BARS.rename_axis("date").reset_index()),
}


@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_the_content_decides_the_format(tmp_path, content):
    assert_same(read(tmp_path, content, "upload").bars, BARS)


def test_a_folder_or_glob_of_months(tmp_path):
    folder = tmp_path / "ABC [1d]"
    folder.mkdir()
    (folder / "2024-01.zip").write_bytes(zipped(a_csv=text_of(BARS[:31], "{t:%d/%m/%Y}," + OHLC + ",{v}")))
    (folder / "2024-01.zip.CHECKSUM").write_text("0")
    (folder / "2024-02.csv").write_text(text_of(BARS[31:], "{t:%d/%m/%Y}," + OHLC + ",{v}"))
    assert_same(load_bars(folder), BARS)
    assert_same(load_bars(str(folder / "2024-*")), BARS)
    with pytest.raises(InputError, match="ambiguous"):  # the days of February alone do not pass the 12th
        load_bars(folder / "*.csv")
    with pytest.raises(InputError, match="no data files"):
        load_bars(folder / "*.json")
    (folder / "other.csv").write_text(text_of(BARS[32:33] * 2))
    with pytest.raises(InputError, match=r"2024-02.csv, line 3: .* also at .*other.csv, line 2"):
        load_bars(folder)


def test_an_upload_is_called_by_its_own_name(tmp_path):
    (tmp_path / "tmp1").write_text(PLAIN + "2025-01-01,x,2,1,1,1\n")
    with pytest.raises(InputError, match=r"^mine.csv, line 42"):
        read_bars(tmp_path / "tmp1", ReadOptions(), name="mine.csv")


def test_lines_keep_their_numbers_from_block_to_block(tmp_path, monkeypatch):
    monkeypatch.setattr("backtest.data.read.formats.delimited._BLOCK_CHARACTERS", 300)
    rows = ["A title", "", HEADER, *lines(BARS)]
    rows[10:10] = ["", "   ", HEADER]
    assert_same(read(tmp_path, "\r\n".join(rows)).bars, BARS)
    rows[40] = rows[40].replace(",", ",x", 1)
    with pytest.raises(InputError, match="line 41: the open"):
        read(tmp_path, "\r".join(rows))


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        *(
            ("MAX_BYTES", len(PLAIN) - 1, content)
            for content in (PLAIN, PACKED["gz"], PACKED["xz"], zipped(a_csv=PLAIN))
        ),
        *(
            ("MAX_ROWS", 39, content)
            for content in (PLAIN, PACKED["zip"], PACKED["parquet"], PACKED["feather"], DOCUMENTS["arrays"])
        ),
        ("MAX_DOCUMENT_BYTES", 1000, DOCUMENTS["arrays"]),
        ("MAX_FILES", 1, PACKED["zip"]),
        ("MAX_NESTING", 1, PACKED["zip"]),
    ],
    ids=lambda each: each if str(each).startswith("MAX") else "",
)
def test_past_a_limit(tmp_path, monkeypatch, limit, value, content):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"past the limit of {value:,}"):
        read(tmp_path, content)


def test_a_huge_file_or_sheet_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(limits.MAX_BYTES + 1)  # sparse: it takes no room
    with pytest.raises(InputError, match="past the limit of 4 GiB"):
        load_bars(tmp_path / "huge.csv")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["CV600000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="cells in a sheet"):
        load_bars(tmp_path / "far.xlsx")


def test_decimal_text_is_the_nearest_float(tmp_path):
    bars = market(300, digits=14, price=71.4)
    assert_same(read(tmp_path, text_of(bars)).bars, bars)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("close_time,open,high,low,close,volume", "{ms}," + OHLC + ",{v}", "the end of each bar"),
        (HEADER + ",timezone", "{t:%F} 09:00," + OHLC + ",{v},Asia/Tokyo", "time zone 'Asia/Tokyo'"),
        ("Time zone: UTC+2\n" + HEADER, "{t:%F} 09:00," + OHLC + ",{v}", "time zone 'UTC+2'"),
        ("ts_event,open,high,low,close,volume", "{ns},2000000000,3000000000,1000000000,2000000000,{v}", "billionths"),
    ],
)
def test_names_that_cast_doubt(tmp_path, header, row, message):
    assert message in warnings_of(read(tmp_path, text_of(BARS, row, header=header)))


def test_a_zone_beside_the_bars_of_a_document(tmp_path):
    bars = {f"{t:%F} 09:30:00": bar for t, bar in BARS.to_dict("index").items()}
    text = json.dumps({"Meta Data": {"6. Time Zone": "US/Eastern"}, "Time Series": bars})
    assert "time zone 'US/Eastern'" in warnings_of(read(tmp_path, text))
    assert warnings_of(read(tmp_path, text, tz="US/Eastern")) == ""


def test_a_volume_of_minus_one_throughout_is_none(tmp_path):
    assert_same(read(tmp_path, text_of(BARS, "{t}," + OHLC + ",-1.0")).bars, BARS[NAMES[:4]])


def test_commas_under_a_korean_header_mark_thousands(tmp_path):
    bars = market(price=71_000, digits=0)[NAMES[:4]]
    text = bars.map("{:,.0f}".format).set_axis(["시가", "고가", "저가", "종가"], axis=1).to_csv()
    assert_same(read(tmp_path, text).bars, bars)
