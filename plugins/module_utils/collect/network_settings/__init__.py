from .adapters import collect_network

__all__ = ["collect_network"]
