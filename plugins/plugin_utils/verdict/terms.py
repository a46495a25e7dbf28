"""All that a verdict depends on besides the evidence. A sign-off stores it, so that no inventory is needed later."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypedDict

from ..config.order import Order
from ..config.settings import NodeSettings
from ..records.archive import Archive
from ..records.run import Run, StoredSettings, read_settings, stored_settings
from .fleet import Fleet, judge_fleet
from .order import review_order
from .service import settle_service


class FleetTerms(TypedDict):
    today: str
    """Decides which waivers have expired."""
    retired: list[str]
    excluded: list[str]
    expected: list[str]
    order: Order | None


class StoredTerms(FleetTerms, StoredSettings):
    """criteria.json."""


@dataclass(frozen=True)
class Terms:
    settings: dict[str, NodeSettings]
    fleet: FleetTerms

    @classmethod
    def read(cls, stored: StoredTerms) -> Terms:
        return cls(read_settings(stored), stored)

    def stored(self) -> StoredTerms:
        return {**self.fleet, **stored_settings(self.settings)}

    def judge(self, archive: Archive, runs: list[Run] | None = None) -> Fleet:
        """By default every run is judged, whatever a cache says."""
        terms, is_excluded = self.fleet, set(self.fleet["excluded"]).__contains__
        runs = runs or archive.runs()
        fleet = judge_fleet(
            archive, runs, self.settings, terms["retired"], is_excluded, terms["expected"], terms["today"]
        )
        review_order(fleet, terms["order"])
        settle_service(fleet.runs, fleet.nodes, fleet.cluster)
        return fleet
