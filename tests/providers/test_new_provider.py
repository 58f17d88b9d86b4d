"""A provider is one module. This one has an address, a signature and an error of its own."""

import hashlib
import hmac
import json
from dataclasses import replace

import pytest

from harness_evaluator.config import ModelSpec, Provider
from harness_evaluator.gateway import Budget, Gateway
from harness_evaluator.providers import BACKENDS
from harness_evaluator.providers.backend import Backend
from harness_evaluator.providers.client import CallError, ask
from harness_evaluator.providers.errors import ANY, NO_CREDIT
from harness_evaluator.providers.upstream import upstream_for
from harness_evaluator.records import Trace
from harness_evaluator.store import Store
from harness_evaluator.wire import Api
from tests.gateway.rig import FakeProvider
from tests.wire.replies import SONNET, block, close, plain, start, stream

SECRET = "toy-secret-0123456789"


def signature(key, target, body):
    return hmac.new(key.encode(), target.encode() + body, hashlib.sha256).hexdigest()


class Toy(Backend):
    """As some clouds do, it takes the model in the path, and a signature in place of the key."""

    apis = (Api.MESSAGES,)
    default_key_variable = "TOY_SECRET"
    errors = ((ANY, r"PiggyBankEmpty", NO_CREDIT),)

    async def prepare(self, request):
        document = json.loads(request.body)
        request = replace(request, target=f"/invoke/{document.pop('model')}", body=plain(document))
        return request.with_headers([("x-toy-signature", signature(self.key, request.target, request.body))])


@pytest.fixture
async def server(monkeypatch):
    name = str.__new__(Provider, "toy")  # An enum cannot be extended, so this stands in for its line in `Provider`.
    name._name_, name._value_ = "TOY", "toy"
    monkeypatch.setitem(Provider._member_map_, "TOY", name)
    monkeypatch.setattr(Provider, "_member_names_", [*Provider._member_names_, "TOY"])
    monkeypatch.setitem(BACKENDS, name, Toy)
    monkeypatch.setenv("TOY_SECRET", SECRET)
    async with FakeProvider() as fake:
        monkeypatch.setattr(Toy, "url", fake.url)
        yield fake


async def call_through_gateway(db, budget):
    upstream = upstream_for(ModelSpec(name=SONNET, provider="toy"))
    with Store.open(db, create=True) as store:
        async with (
            Gateway(store.calls, budget) as gateway,
            gateway.lease(Trace("r", "c", 1, "work"), upstream) as lease,
        ):
            try:
                answer = (await ask(gateway.as_upstream(lease), "Hi", 100)).text
            except CallError as error:
                answer = str(error)
        (call,) = store.calls.select()
        return answer, call, store.calls.capture(call.id), lease


async def test_its_call_is_addressed_signed_and_metered(server, tmp_path):
    server.says(
        stream(start(input_tokens=1000), block(type="text", text=f"Hello, {SECRET}."), *close(output_tokens=100))
    )
    budget = Budget(10)
    answer, call, capture, lease = await call_through_gateway(tmp_path / "calls.db", budget)
    (seen,) = server.seen
    assert (seen.target, "model" in json.loads(seen.body)) == (f"/invoke/{SONNET}", False)
    assert seen.headers["x-toy-signature"] == signature(SECRET, seen.target, seen.body)
    assert SECRET not in repr((seen, capture)) and lease.token not in repr(seen)
    assert answer == f"Hello, {'*' * len(SECRET)}."
    assert (call.provider, call.state, call.cost_usd) == ("toy", "complete", pytest.approx(0.003))
    assert budget.spent_usd == call.cost_usd


async def test_its_own_error_is_classified(server, tmp_path):
    server.says(plain({"message": "PiggyBankEmpty"}), status=400)
    _, call, _, lease = await call_through_gateway(tmp_path / "calls.db", Budget(10))
    assert (call.fault, lease.stop[0]) == ("account_stopped", "account_stopped")
    assert "Add credit" in lease.stop[1]
