import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causerie.data.batching import BatchPlan, Packing, Stream, sweep
from causerie.data.ragged import Ragged, offsets_of


def packing(sizes):
    tokens = np.random.default_rng(0).integers(1, 40, len(sizes))
    return Packing(Ragged(np.arange(sum(sizes)), offsets_of(np.array(sizes))), tokens, tokens)


def stream(tasks, weights=None, **plan):
    plan = BatchPlan(**{"shuffle": True, "sort_by_length": True, **plan})
    return Stream([packing(sizes) for sizes in tasks], weights or [1] * len(tasks), plan)


def rows(batches):
    return [row for batch in batches for group in batch for row in group]


def take(batches, examples):
    taken = []
    while len(taken) < examples:
        taken += rows([next(batches)])
    return taken


group_sizes = st.builds(list.__mul__, st.lists(st.integers(1, 6), min_size=1, max_size=6), st.integers(1, 30))


@given(group_sizes, st.integers(1, 9), st.none() | st.integers(10, 200))
def test_each_epoch_visits_each_row_once(sizes, examples, tokens):
    batches = stream([sizes], examples=examples, tokens=tokens)
    for _ in range(2):
        assert sorted(row.number for row in take(batches, sum(sizes))) == list(range(sum(sizes)))


def test_single_rows_make_full_batches_in_an_order_set_by_seed_and_epoch():
    first, again, other = (list(islice(stream([[1] * 700], examples=7, seed=seed), 200)) for seed in (1, 1, 2))
    assert set(map(len, first)) == {7}
    assert first == again != other
    assert first[:100] != first[100:]


def test_an_ordered_stream_keeps_the_order():
    assert [row.number for row in take(stream([[1] * 50], examples=4, shuffle=False), 100)] == [*range(50)] * 2


def test_sorting_saves_padding():
    lengths = packing([1] * 1024).tokens

    def padded(sort):
        batches = islice(stream([[1] * 1024], examples=8, sort_by_length=sort), 128)
        return sum(8 * max(lengths[row.number] for row in rows([batch])) for batch in batches)

    assert padded(True) < 1.1 * lengths.sum() < 0.75 * padded(False)


@given(st.lists(group_sizes, min_size=1, max_size=2), st.integers(1, 9), st.integers(0, 40))
def test_a_resumed_stream_goes_on_in_the_same_order(tasks, examples, served):
    unbroken, resumed = (stream(tasks, [1, 3][: len(tasks)], examples=examples) for _ in range(2))
    list(islice(unbroken, served))
    state = json.loads(json.dumps(unbroken.state_dict()))
    expected = list(islice(unbroken, 20))
    # Twice, because going on must leave the saved state as it was.
    for _ in range(2):
        resumed.load_state_dict(state)
        assert list(islice(resumed, 20)) == expected


@given(group_sizes, st.integers(1, 9), st.integers(1, 9), st.floats(0, 1))
def test_a_new_batch_size_loses_and_repeats_nothing(sizes, before, after, share):
    old, new = stream([sizes], examples=before), stream([sizes], examples=after)
    seen = take(old, share * sum(sizes))
    assert new.fits(old.state_dict())
    new.load_state_dict(old.state_dict())
    seen += take(new, sum(sizes) - len(seen))
    assert sorted(row.number for row in seen) == list(range(sum(sizes)))


def test_a_position_does_not_fit_other_groups():
    assert not stream([[1] * 6]).fits(stream([[2] * 3]).state_dict())


@pytest.mark.parametrize("weights", [[1, 3], [3, 1], [1, 1], [0, 1]])
def test_shares_count_examples_however_long_the_episodes(weights):
    seen = take(stream([[40] * 30, [1] * 500], weights, examples=16), 8000)
    assert sum(row.task == 0 for row in seen) / len(seen) == pytest.approx(weights[0] / sum(weights), abs=0.02)
    visits = Counter(row.number for row in seen if row.task == 1)
    assert len(visits) == 500
    assert max(visits.values()) - min(visits.values()) <= 2


@given(st.lists(group_sizes, min_size=1, max_size=2), st.integers(1, 9), st.none() | st.integers(1, 50), st.booleans())
def test_a_sweep_covers_the_same_rows_at_any_batch_size(tasks, examples, limit, mix):
    plan = BatchPlan(examples=examples, limit=limit, shuffle=mix, sort_by_length=mix)
    seen = rows(sweep([packing(sizes) for sizes in tasks], plan))
    expected = [(task, row) for task, sizes in enumerate(tasks) for row in range(sum(sizes))[:limit]]
    assert (sorted(seen) if mix else seen) == expected
