"""The speed and width of a GPU's links, and which of them have fallen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypedDict

from ..base.facts import Gpu

XGMI = "xgmi"


class Link(TypedDict):
    """None stands for a figure that could not be read."""

    speed_gts: float | None
    width: int | None


Links = Mapping[str, Mapping[str, Link]]
"""By the GPU's address, and then by that of each device up to its root port, or XGMI."""


class FallenLink(TypedDict):
    gpu: str
    place: str
    was: Link
    now: Link


def links_of(gpu: Gpu) -> dict[str, Link]:
    links = {hop["address"]: Link(speed_gts=hop["speed_gts"], width=hop["width"]) for hop in gpu["hops"]}
    if metrics := gpu.get("gpu_metrics"):
        links[XGMI] = Link(speed_gts=metrics["xgmi_rate_gbps"], width=metrics["xgmi_width"])
    return links


def is_below(link: Link, other: Link) -> bool:
    """A link that is training, or asleep, shows no figure or 0. That is not a low one."""
    pairs = (link["speed_gts"], other["speed_gts"]), (link["width"], other["width"])
    return any(0 < (figure or 0) < (bar or 0) for figure, bar in pairs)


def fallen(first: Links, now: Links) -> list[FallenLink]:
    return [
        FallenLink(gpu=gpu, place=place, was=first[gpu][place], now=link)
        for gpu, links in now.items()
        for place, link in links.items()
        if place in first.get(gpu, {}) and is_below(link, first[gpu][place])
    ]


def describe_link(link: Link) -> str:
    speed, width = link["speed_gts"], link["width"]
    return " ".join(filter(None, (f"{speed:g} GT/s" if speed else "", f"x{width}" if width else "")))


def name_of_link(gpu: str, place: str) -> str:
    return {XGMI: "xGMI", gpu: "the PCIe link at the GPU"}.get(place, f"the PCIe link at bridge {place}")


def describe_fall(fall: FallenLink) -> str:
    was, now = describe_link(fall["was"]), describe_link(fall["now"])
    return f"{name_of_link(fall['gpu'], fall['place'])} fell from {was} to {now}"
