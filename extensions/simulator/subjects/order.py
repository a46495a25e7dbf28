"""Parts that work, but are not those of examples/order.csv."""

from __future__ import annotations

from ..catalogue import fault
from ..node import Node
from .hardware import changed


@fault("order.parts", subject="CPU2", variables={"acceptance_order": "examples/order.csv"})
def cpu_wrong_model(node: Node) -> None:
    """The second CPU is a slower model than was ordered."""
    with changed(node) as parts:
        parts["cpus"]["CPU2"]["model"] = "AMD EPYC 9555 64-Core Processor"
