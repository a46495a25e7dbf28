"""Simulated AMD Instinct nodes: folders of plain files and stand-in programs. See docs/simulator.md."""
