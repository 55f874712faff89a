import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ctr_infer.layers.sequence.sessions import (
    BidirectionalLSTM,
    SessionEncoder,
    newest_sessions,
    starts_after_pauses,
    starts_of_equal_runs,
)
from ctr_infer.schema import NO_TIME

COUNT, SIZE = 3, 4


def sessions_of(starts, length):
    """Numbers the steps from 1, and lists those that each session keeps."""
    history = torch.arange(1.0, starts.shape[1] + 1).view(1, -1, 1)
    events, present = newest_sessions(history, torch.tensor([length]), starts, COUNT, SIZE)
    assert not events[~present].any()
    return [
        kept
        for row, mask in zip(events[0, :, :, 0], present[0], strict=True)
        if (kept := row[mask].tolist())
    ]


@given(st.lists(st.sampled_from([0, 1, 1799, 1800, 10**6]), max_size=25), st.integers(-1, 30))
def test_sessions_end_at_pauses_and_keep_their_newest_events(gaps, length):
    times = 1_700_000_000 + torch.tensor([gaps], dtype=torch.int64).cumsum(1)
    sessions = []
    for step, gap in enumerate(gaps[: max(0, length)], 1):
        if gap >= 1800 or not sessions:
            sessions.append([])
        sessions[-1].append(step)
    assert sessions_of(starts_after_pauses(times, 1800), length) == [
        each[-SIZE:] for each in sessions[-COUNT:]
    ]


def test_a_missing_time_ends_no_session():
    assert sessions_of(starts_after_pauses(torch.tensor([[5, NO_TIME, 6, 9000]]), 1800), 4) == [
        [1, 2, 3],
        [4],
    ]


def test_without_a_clock_runs_are_counted_back_from_the_newest_event():
    starts = starts_of_equal_runs(torch.tensor([10]), 13, SIZE)
    assert sessions_of(starts, 10) == [[1, 2], [3, 4, 5, 6], [7, 8, 9, 10]]


def test_the_encoder_is_torchs_multi_head_attention_within_each_session():
    encoder, theirs = SessionEncoder(6, COUNT, SIZE, heads=2), nn.MultiheadAttention(6, 2)
    for bias in encoder.session_bias, encoder.position_bias, encoder.unit_bias:
        bias.data.normal_()
    theirs.in_proj_weight, theirs.out_proj = encoder.project.weight, encoder.mix
    events, sizes = torch.randn(1, COUNT, SIZE, 6), [4, 2, 0]
    interests = encoder(events, torch.arange(SIZE) < torch.tensor(sizes).view(1, -1, 1))[0]
    for k, size in enumerate(sizes[:2]):
        x = (
            events[0, k, :size]
            + encoder.session_bias[k]
            + encoder.position_bias[:size]
            + encoder.unit_bias
        )
        x = x + theirs(x, x, x)[0]
        torch.testing.assert_close(interests[k], (x + encoder.feed_forward(x)).mean(0))
    assert not interests[2].any()


def test_the_lstm_is_torchs_bidirectional_lstm_over_real_sessions():
    ours, theirs = BidirectionalLSTM(3), nn.LSTM(3, 3, bidirectional=True)
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        other.data = mine.data
    sequence = torch.randn(1, 5, 3)
    ahead, back = theirs(sequence[0, :3])[0].chunk(2, 1)
    torch.testing.assert_close(ours(sequence, torch.tensor([3]))[0, :3], ahead + back)
