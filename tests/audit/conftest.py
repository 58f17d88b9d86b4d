from tests.gateway.conftest import provider, rig

__all__ = ["provider", "rig"]
