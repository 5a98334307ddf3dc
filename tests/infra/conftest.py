from contextlib import nullcontext

import pytest

from tests.infra.templates_of import without_code


@pytest.fixture(autouse=True)
def no_bundle(request):
    with nullcontext() if request.path.name == "test_bundle.py" else without_code():
        yield
