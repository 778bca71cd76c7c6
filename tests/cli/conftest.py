from tests.formats.conftest import save

__all__ = ["save"]
