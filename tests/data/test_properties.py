"""Seeded: bars come back from random dialects, and damage to a file raises nothing but InputError."""

import gzip
import io
import json
import os
import random
import warnings
import zipfile

import pytest

from backtest import InputError
from tests.data.samples import NAMES, assert_same, market, read, text_of

ROUNDS = int(os.environ.get("EVOBACK_TEST_ROUNDS", "1"))  # more, for a longer run
HEADERS = [
    "Date Time Open High Low Close Volume",
    "<DATE> <TIME> <OPEN> <HIGH> <LOW> <CLOSE> <VOL>",
    "Datum Uhrzeit Eröffnung Hoch Tief Schluss Volumen",
    "Fecha Hora Apertura Máximo Mínimo Cierre Volumen",
    "date time open_price high_price low_price last base_volume",
]
DATES = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%m/%d/%y",
]
CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%H:%M:%S%z", "%H:%M:%S GMT%z"]


def time_columns(pick, times):
    """One or two columns of text, and the options that they need."""
    if pick.random() < 0.25:
        units = pick.sample([10**9, 10**6, 10**3, 1], pick.randint(1, 2))
        return [[str(time.value // pick.choice(units)) for time in times]], {}
    zone, date, clock = pick.choice(["UTC", "Europe/Berlin", "Asia/Kolkata"]), pick.choice(DATES), pick.choice(CLOCKS)
    layouts = pick.choice([[date, clock], [f"{date} {clock}"]])
    options = {} if zone == "UTC" or "%z" in clock else {"tz": zone}
    if "%y" in date and len(times.tz_convert(zone).normalize().unique()) == 1:  # then the year could be the day
        options["date_format"] = date
    return [list(times.tz_convert(zone).strftime(layout)) for layout in layouts], options


def in_random_dialect(pick, bars):
    mark, separator = pick.choice(".,"), pick.choice(",;\t|")
    group = pick.choice(["", "", "." if mark == "," else ",", "\u00a0", "'"])
    money = pick.choice(["{}", "{}", "${}", "{} €"])

    def number(value):
        return f"{value:,.6f}".translate({ord(","): group, ord("."): mark})

    times, options = time_columns(pick, bars.index)
    volumes = [pick.choice([number(each), f"{number(each / 1000)}K"]) for each in bars["volume"]]
    columns = [*times, *([money.format(number(each)) for each in bars[name]] for name in NAMES[:4]), volumes]
    case, names = pick.choice([str, str.upper, str.lower]), pick.choice(HEADERS).split()
    has_header = pick.random() < 0.8
    if has_header:
        names = names[: len(times)] + names[2:]
        columns = [[case(name), *column] for name, column in zip(names, columns, strict=True)]
        columns += [["Comment", *(pick.choice(["", "a, b", "7"]) for _ in volumes)]] * pick.randint(0, 1)
        pick.shuffle(columns)
    always, glue, tail = pick.random() < 0.3, separator + pick.choice(["", "", " "]), pick.choice(["", "", separator])
    rows = [
        glue.join(f'"{cell}"' if always or separator in cell else cell for cell in row) + tail
        for row in zip(*columns, strict=True)
    ]
    header, body = rows[:has_header], rows[has_header:][:: pick.choice([1, -1])]
    for _ in range(pick.randint(0, 3)):
        body.insert(pick.randrange(len(body)), pick.choice(["", " ", separator * (len(columns) - 1)]))
    titles = pick.sample(
        ["Historical data", f"Exported{separator}2024-06-01", "", f"sep={separator}"], pick.randint(0, 3)
    )
    text = pick.choice(["\n", "\r\n", "\r"]).join(titles + header + body) + pick.choice(["", "\n"])
    return text.encode(pick.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])), options


def packed(pick, content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("bars.csv"), content, zipfile.ZIP_DEFLATED)
    return pick.choice([content, content, gzip.compress(content, mtime=0), stream.getvalue()])


@pytest.mark.parametrize("seed", range(150 * ROUNDS))
def test_bars_come_back_from_a_random_dialect(tmp_path, seed):
    pick = random.Random(seed)
    start = f"{pick.randint(1995, 2024)}-{pick.randint(4, 7)}-{pick.randint(13, 28)} 09:30"
    price, freq = 10 ** pick.uniform(-2, 5), pick.choice(["1min", "15min", "4h", "1D"])
    bars = market(pick.randint(30, 60), freq, start, seed, price, digits=6)
    content, options = in_random_dialect(pick, bars)
    assert_same(read(tmp_path, packed(pick, content), **options).bars, bars)


@pytest.fixture(scope="module")
def sound_files():
    bars = market(14)
    table = bars.tz_localize(None).reset_index()
    sheet, feather = io.BytesIO(), io.BytesIO()
    table.to_excel(sheet, index=False)
    table.to_feather(feather)
    documents = [
        table.to_json(orient=orient, date_format="iso") for orient in ("records", "split", "values", "columns")
    ]
    texts = [
        text_of(bars),
        text_of(bars, "{ms},{o},{h},{l},{c},{v}", header=""),
        text_of(bars, "{t:%Y%m%d,%H%M},{o},{h},{l},{c}", header=""),
    ]
    dialects = [in_random_dialect(random.Random(seed), bars)[0] for seed in range(6)]
    return [*map(str.encode, documents + texts), *dialects, sheet.getvalue(), feather.getvalue(), bars.to_parquet()]


SPLINTERS = [
    *(bytes([sign]) for sign in b'",;\n\r\t -.:/[]{}\x00\xff0TZK'),
    *(b"null", b"true", b"1e999", b"1e308", b"-0", b"+25:00", b"\\ud800", b"\xc2\xb2", b"\xd9\xa3"),
    *(b"9" * 25, b"9" * 5000, b"[" * 3000, b"open", b"time", b'{"a": [null]}'),
]
OPTIONS = [{}] * 6 + [
    {"tz": "America/Sao_Paulo"},
    {"timeframe": "2d"},
    {"date_format": "%Y-%m-%d"},
    {"date_format": "%Y-%m-%d %H:%M:%S"},
    {"columns": "time,open,high,low,close,adj_close", "adjust": True},
    {"columns": "date=1,time=2,volume=3"},
    {"decimal": ","},
]


def damaged(pick, content):
    if content.startswith(b"PK") and pick.random() < 0.8:  # inside the archive, where no checksum stops it
        stream = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
            for name in old.namelist():
                new.writestr(name, damaged(pick, old.read(name)) if "sheet1" in name else old.read(name))
        return stream.getvalue()
    for _ in range(pick.choice([1, 1, 2, 6])):
        at, splinter = pick.randrange(len(content) + 1), pick.choice(SPLINTERS)
        head, tail = content[:at], content[at:]
        content = pick.choice(
            [
                head + splinter + tail,
                head + splinter + tail[len(splinter) :],
                head + pick.randbytes(1) + tail[1:],
                head + tail[pick.randint(1, 80) :],
                head + head[-pick.randint(1, 80) :] + tail,
                content.replace(tail[:1] or b",", splinter[:30]),
                head,
            ]
        )
    return content


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_a_damaged_file_gives_sound_bars_or_an_input_error(tmp_path, sound_files, seed):
    pick, outcomes = random.Random(seed), set()
    for _ in range(100):
        content = pick.choice(sound_files)
        content = damaged(pick, packed(pick, content)) if pick.random() < 0.1 else damaged(pick, content)
        try:
            with warnings.catch_warnings(action="error"):
                reading = read(tmp_path, content, **pick.choice(OPTIONS))
        except InputError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        bars = reading.bars
        assert (bars.index[1:] > bars.index[:-1]).all()
        assert (bars["high"] == bars[NAMES[:4]].max(axis=1, skipna=False)).all()
        assert json.loads(json.dumps(reading.description, allow_nan=False))["bars"] == len(bars)
    assert outcomes == {"read", "refused"}
