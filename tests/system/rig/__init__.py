"""Simulated nodes in namespaces, reached over real ssh with real sudo and no sysroot. See docs/simulator.md."""

from .cluster import Controller, Rig
from .node import STATE_FOLDER, RigNode, wait_until

__all__ = ["STATE_FOLDER", "Controller", "Rig", "RigNode", "wait_until"]
