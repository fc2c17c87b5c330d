from calibrant.core.judging import Call
from calibrant.core.summary import Spending
from support.texts import AWKWARD


def reply(number, **changes):
    texts = {"account": AWKWARD, "served_model": AWKWARD, "body": AWKWARD, "request": {AWKWARD: [AWKWARD]}}
    counts = {"input_tokens": 3_000_000_000, "output_tokens": 2, "cost": 0.25, "created_at": float(number)}
    return {"id": f"{number:08x}", "key": "k", "origin": "run", "readable": True, **texts, **counts, **changes}


def test_the_newest_readable_reply_is_served_unchanged(store):
    store.replies.add([reply(1, body="old"), reply(2, origin="other"), reply(3, readable=False)])
    assert store.replies.look_up(["k", "unknown"]) == {"k": ("00000002", AWKWARD, AWKWARD)}
    assert store.replies.look_up(["k"], "run") == {"k": ("00000001", "old", AWKWARD)}
    assert store.replies.calls(["00000002", "pruned"]) == {
        "00000002": Call("00000002", {AWKWARD: [AWKWARD]}, AWKWARD, AWKWARD)
    }


def test_more_keys_than_one_query_takes(store):
    store.replies.add([reply(n, key=f"k{n}") for n in range(1200)])
    assert len(store.replies.look_up([f"k{n}" for n in range(1300)])) == 1200


def test_a_reply_stored_again_after_a_broken_connection_is_paid_for_once(store):
    store.replies.add([reply(1)])
    store.replies.add([reply(1), reply(2)])
    assert store.replies.spending("run") == {AWKWARD: Spending(2, 6_000_000_000, 4, 0.5)}


def test_one_unknown_price_makes_the_cost_unknown(store):
    store.replies.add([reply(1, cost=None), reply(2)])
    assert store.replies.spending("run")[AWKWARD].cost is None


def test_pruning(store):
    store.replies.add([reply(1), reply(2, origin="other"), reply(9)])
    assert store.replies.delete_older_than(5, origin="other") == 1
    assert store.replies.delete_older_than(5) == 1
    assert store.replies.spending("run")[AWKWARD].calls == 1


def test_capabilities_replace_those_before(store):
    assert store.replies.learned_capabilities(AWKWARD) == {}
    store.replies.learn_capabilities(AWKWARD, {"thinks": True})
    store.replies.learn_capabilities(AWKWARD, {"top_logprobs": 0})
    assert store.replies.learned_capabilities(AWKWARD) == {"top_logprobs": 0}
