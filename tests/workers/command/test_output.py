import hashlib

import pytest

from fleet.workers.command import output
from fleet.workers.command.output import ProgramOutput, SlowPattern, parse_rate

RATE, WEIGHTS = r"tokens/s: (\S+)", r"weights: (\S+)"


def read(*pieces, value=RATE, checksum=WEIGHTS):
    found = ProgramOutput(value, checksum)
    for piece in (*pieces, b""):
        found.add(*piece if isinstance(piece, tuple) else (1, piece))
    return found


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        *(
            (text, 1234.5)
            for text in ("1234.5", "1,234.5", "1234,5", "1.234,5", "1.2345e3", "1234.5,", "1_234.5")
        ),
        ("1,234", 1234),
        ("0,234", 0.234),
        ("12,345,678", 12_345_678),
        ("1.5k", 1500),
        ("0", None),
        *((text, None) for text in ("nan", "inf", "-3", "1e999", "n/a", "", "k", "1,2,3", "12%")),
    ],
)
def test_a_rate_is_read_as_programs_print_it(text, rate):
    assert parse_rate(text) == rate


@pytest.mark.parametrize(
    ("rates", "rate"), [([7], 7), ([1, 900], 900), ([1, 2, 100, 101, 99, 3], 99), (["nan", 5], 5)]
)
def test_of_several_rates_neither_the_warm_up_nor_one_odd_step_counts(rates, rate):
    assert read(*(f"tokens/s: {one}\n".encode() for one in rates)).rate == rate


def test_any_number_of_rates_takes_little_memory(monkeypatch):
    monkeypatch.setattr(output, "_MOST_RATES", 100)
    found = read(b"".join(b"tokens/s: %d\n" % number for number in range(2000)))
    assert found.rate == pytest.approx(1500, rel=0.02)
    assert len(found._rates) <= 100


def test_the_last_checksum_counts_even_without_a_line_end():
    assert read(b"weights: aa\nweights: bb weigh", b"ts: cc").checksum == "cc"


def test_a_line_on_the_other_stream_does_not_land_inside_a_checksum():
    assert read((1, b"weights: ab"), (2, b"warning\n"), (1, b"cd\n")).checksum == "abcd"


def test_long_checksums_that_differ_at_their_end_stay_different():
    assert read(b"weights: " + b"a" * 99 + b"b").checksum == hashlib.sha256(b"a" * 99 + b"b").hexdigest()


def test_colours_are_dropped_and_other_control_characters_are_spelled_out():
    found = read(
        b"\x1b[1;32mtokens/s: \x1b[0m12\x1b[0m\r\n", b"\x1b]0;title\x07a\x1bc\x00\xff\tb\xe2\x80\xae\n"
    )
    assert (found.rate, found.tail) == (12, "tokens/s: 12\na\\x1bc\\x00\ufffd   b\\u202e")


def test_a_progress_bar_keeps_only_its_latest_state():
    found = read(b"start\r", b"\n", *(b"\r%d%% tokens/s: %d" % (n, n) for n in range(100)), b"\ndone\n")
    assert found.tail.split("\n") == ["start", "98% tokens/s: 98", "99% tokens/s: 99", "done"]
    assert found.rate == 74.5


@pytest.mark.parametrize("filler", [b"x", b"\x00", b"\r", b"line\n"])
def test_only_the_end_of_a_huge_output_is_kept(filler):
    found = read(*[filler * 20_000] * 3, b"\nweights: abc\n")
    assert (found.checksum, found.tail[-12:]) == ("abc", "weights: abc")
    assert len(found.tail) <= 4000 and found.tail.count("\n") < 40


def test_a_pattern_that_would_never_end_is_interrupted(monkeypatch):
    monkeypatch.setattr(output, "SEARCH_S", 0.02)
    with pytest.raises(SlowPattern, match="checksum"):
        read(b"a" * 60 + b"!\n", checksum=r"((?:a+)+)$")


def test_many_quick_searches_are_not_taken_for_a_slow_one(monkeypatch):
    monkeypatch.setattr(output, "SEARCH_S", 0.02)
    assert read(b"tokens/s: 5\n" * 12_000).rate == 5
