import pytest

from tests.tasks.mirror.index import Index


@pytest.fixture
async def index():
    async with Index().serving() as served:
        yield served
