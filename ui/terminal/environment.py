"""Settings from the environment, or else from `.env` in the working folder. Flags beat both."""

import os

from dotenv import dotenv_values

from backtest import InputError

_TRUTH = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}


def default_population() -> int:
    text = _setting("GA_POPULATION_SIZE") or "100"
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"GA_POPULATION_SIZE must be a whole number, not {text!r}. Check the environment and .env.")
    return int(text)


def default_device() -> str:
    text = _setting("USE_SPECTRE_CUDA") or "true"
    if text.lower() not in _TRUTH:
        raise InputError(f"USE_SPECTRE_CUDA must be true or false, not {text!r}. Check the environment and .env.")
    return "auto" if _TRUTH[text.lower()] else "cpu"


def _setting(name: str) -> str:
    if os.environ.get(name, "").strip():
        return os.environ[name].strip()
    try:
        return (dotenv_values(".env", encoding="utf-8-sig").get(name) or "").strip()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read .env: {error}. Save it as UTF-8 text.") from error
