from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.measurements import MAX_ROUNDS
from ansible_collections.instinct.acceptance.plugins.module_utils.tools.fabric.pairing import (
    CANNOT_TELL,
    CLEARED,
    NAMED,
    Pairing,
)
from hypothesis import example, given
from hypothesis import strategies as st


def play(count, passes):
    nodes, pairing, rounds, met = [str(number) for number in range(count)], Pairing(), 0, set()
    while rounds < MAX_ROUNDS and (pairs := pairing.next_round(nodes)):
        rounds += 1
        assert len({node for pair in pairs for node in pair}) == 2 * len(pairs)
        assert not met & set(map(frozenset, pairs))
        met |= set(map(frozenset, pairs))
        for pair in pairs:
            pairing.add(pair, passes({int(node) for node in pair}))
    assert set().union(*met) == set(nodes)
    return [pairing.conclusion(node) for node in nodes], rounds


clusters = st.integers(2, 1024).flatmap(lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), max_size=n)))


@given(clusters)
@example((2, set()))
@example((3, {2}))
@example((1023, {1022}))
@example((1024, set(range(0, 1024, 2))))
@example((1024, set(range(0, 1024, 5))))
def test_no_bad_node_is_cleared_and_no_good_one_named(cluster):
    count, bad = cluster
    conclusions, rounds = play(count, lambda pair: not pair & bad)
    for node, conclusion in enumerate(conclusions):
        assert conclusion in (CANNOT_TELL, NAMED if node in bad else CLEARED)
    if 4 * len(bad) + 2 <= count:
        assert CANNOT_TELL not in conclusions and rounds <= 3


def test_any_two_slow_nodes_of_33_are_named_in_three_rounds():
    for bad in ({first, second} for first in range(33) for second in range(first)):
        conclusions, rounds = play(33, bad.isdisjoint)
        assert conclusions == [NAMED if node in bad else CLEARED for node in range(33)] and rounds <= 3


def test_it_cannot_tell_without_two_good_nodes():
    assert play(2, lambda pair: False) == ([CANNOT_TELL] * 2, 1)
    assert play(64, lambda pair: False) == ([CANNOT_TELL] * 64, 3)


def test_a_failure_that_neither_node_repeats_clears_neither():
    assert play(4, lambda pair: pair != {0, 1})[0] == [CANNOT_TELL, CANNOT_TELL, CLEARED, CLEARED]


def test_one_bad_node_of_three_or_four_is_found():
    for count in (3, 4):
        for bad in range(count):
            assert play(count, {bad}.isdisjoint)[0] == [NAMED if node == bad else CLEARED for node in range(count)]
