import time

from calibrant.store.ledger import Hold


def test_a_dead_holders_calls_count_as_spent_and_a_repeated_settlement_does_not(store):
    ledger = store.ledger
    first, second, third = (Hold(name, "account", 4, time.time() + 60, name) for name in "abc")
    assert [ledger.hold(each, cap=10) for each in (first, first, second)] == [None] * 3
    assert ledger.hold(third, cap=10).held == 8
    ledger.settle(first, 3)
    ledger.settle(first, 3)
    ledger.expire_holds(living=["a"])
    refusal = ledger.hold(third, cap=10)
    assert (refusal.spent, refusal.held, ledger.balance("account").has_reached(10)) == (7, 0, True)
