"""`order.parts`. It needs the whole fleet at once, so `verdict/order.py` judges it."""

from __future__ import annotations

from ...model.checks import Check
from ..comparisons import from_results

ORDER = "order.parts"
WITHOUT_ORDER = "That the parts are those that were ordered: acceptance_order is not set."

CHECKS = [Check(ORDER, "prerequisites", "The parts are those of the packing list", from_results, compares_results=True)]
