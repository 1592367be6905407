"""The Device page: what `check-device` says."""

from typing import Any

import streamlit as st

from backtest.diagnosis import usable_cores
from ui.sections.model import Banner, Code, Facts, Section, Table
from ui.web import show
from ui.web.loading import Workbench
from ui.web.searching.supervisor import diagnose_device


def page(bench: Workbench) -> None:
    show.title("Device", "Whether a GPU works here, and gives the CPU's numbers bit for bit.")
    found = _diagnosis(st.session_state.get("benchmark", False))
    if found["problem"] is None:
        show.part(Banner("edge", "The GPU works"))
    elif found["cards"]:
        show.part(Banner("error", "The GPU failed a check", [found["problem"]]))
    else:
        show.part(Banner("info", "Everything runs on the CPU", [f"No GPU can be used. {found['problem']}"]))
    show.sections(_sections(found))
    with st.container(horizontal=True):
        st.button("Check again", icon=":material/refresh:", on_click=_again, args=(False,))
        why_not = "There is no working GPU to time against the CPU." if found["problem"] else None
        show.button("Time each mode", "speed", why_not=why_not, on_click=_again, args=(True,))


def _sections(found: dict[str, Any]) -> list[Section]:
    machine = [
        ("System", found["system"]),
        ("Usable cores", usable_cores()),
        ("NVIDIA driver", f"supports CUDA {found['driver']}" if found["driver"] else "none found"),
        ("CuPy", f"{found['cupy']}, for CUDA {found['cuda_runtime']}" if found["cupy"] else "not available"),
    ]
    for card in found["cards"]:
        memory = f"{card['free_bytes'] / 2**30:.1f} of {card['total_bytes'] / 2**30:.1f} GiB free"
        machine.append((f"GPU {card['index']}", f"{card['name']}, compute capability {card['capability']}, {memory}"))
    sections = [Section("This machine", "", [Facts(machine)])]
    if found["install"]:
        sections.append(Section("To install CuPy", "It needs an NVIDIA card and its driver.", [Code(found["install"])]))
    if checks := [[each["name"], "ok" if each["passed"] else "FAILED", each["detail"]] for each in found["checks"]]:
        sections.append(Section("Checks", "", [Table(("Check", "Result", "Detail"), checks, left=3)]))
    if timings := found["timings"]:
        rows = [
            [
                each["workload"],
                each["engine"],
                f"{each['candidate_bars_per_second'] / 1e6:,.0f}",
                f"{each['gain']:.2f}x",
            ]
            for each in timings
        ]
        headers = "Work", "Mode", "Million candidate-bars a second", "Gain"
        sections.append(Section("Speed", "", [Table(headers, rows, left=2)]))
    return sections


def _again(benchmark: bool) -> None:
    st.session_state["benchmark"] = benchmark
    _diagnosis.clear()


@st.cache_resource(show_spinner="Checking the device")
def _diagnosis(benchmark: bool) -> dict[str, Any]:
    return diagnose_device(benchmark=benchmark)
