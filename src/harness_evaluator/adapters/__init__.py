"""How each harness is installed and launched."""

from harness_evaluator.adapters.base import AdapterInfo, AdapterResult, BaseAdapter, Sampling, Session, Toolchain
from harness_evaluator.adapters.registry import create_adapter, get_adapter_class, list_adapters, register_adapter

__all__ = [
    "AdapterInfo",
    "AdapterResult",
    "BaseAdapter",
    "Sampling",
    "Session",
    "Toolchain",
    "create_adapter",
    "get_adapter_class",
    "list_adapters",
    "register_adapter",
]
