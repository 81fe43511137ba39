import pytest

from tests.support.databases import TESTED_DIALECTS, open_database


@pytest.fixture(scope="session", params=TESTED_DIALECTS)
def database(request):
    with open_database(request.param) as opened:
        yield opened
