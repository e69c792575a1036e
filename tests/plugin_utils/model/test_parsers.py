"""Properties of the parsers that we wrote."""

import contextlib
import json
import re

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.judging import text
from ansible_collections.podplay.tpu.plugins.module_utils.protocol import wire
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import peers
from ansible_collections.podplay.tpu.plugins.module_utils.system import files
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import masking
from ansible_collections.podplay.tpu.plugins.plugin_utils.ansible_api import env_file
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import accelerators
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.choosing import parse_ranges
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import lines
from hypothesis import given
from hypothesis import strategies as st

JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["cancel", "x"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["stop", "kind", "grace", "beat"]), inner),
    max_leaves=6,
)


def cut(data, places):
    edges = [0, *sorted(place % (len(data) + 1) for place in places), len(data)]
    return [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


@given(st.sets(st.integers(0, 40), min_size=1))
def test_worker_lists_round_trip(numbers):
    assert parse_ranges(text.ranges(numbers), 41) == sorted(numbers)


@given(st.text("0123456789,- al²x", max_size=8))
def test_any_worker_list_is_read_or_refused(written):
    with contextlib.suppress(PodplayError):
        assert set(parse_ranges(written, 8)) <= set(range(8))


@pytest.mark.parametrize(
    ("name", "workers", "chips", "topology"),
    [
        ("v2-8", 1, 4, "2x2"),
        ("v3-64", 8, 4, "4x8"),
        ("v4-32", 4, 4, "2x2x4"),
        ("v4-2048", 256, 4, "8x8x16"),
        ("v5p-384", 48, 4, "4x4x12"),
        ("v5e-1", 1, 1, "1x1"),
        ("v5e-8", 1, 8, "2x4"),
        ("V6E-16", 4, 4, "4x4"),
    ],
)
def test_accelerator_types(name, workers, chips, topology):
    shape = accelerators.parse(name)
    assert (shape.workers, shape.chips_per_worker, shape.topology) == (workers, chips, topology)


@given(
    st.sampled_from([*accelerators.GENERATIONS, "v5e", "v9", ""]),
    st.integers(0, 300) | st.integers(0, 150).map(lambda n: n * 128),
)
def test_any_accelerator_type_is_read_or_refused_with_one_that_is_valid(prefix, size):
    try:
        assert accelerators.parse(f"{prefix}-{size}").name == f"{prefix.replace('v5e', 'v5litepod')}-{size}"
    except PodplayError as error:
        assert accelerators.parse(re.search(r"(?:mean|like) ([\w-]+)", str(error))[1])


@given(st.lists(st.tuples(st.dictionaries(st.text(), st.text()), st.binary()), max_size=4), st.lists(st.integers()))
def test_frames_survive_any_cut(frames, places):
    decoder, found = wire.Decoder(), []
    for piece in cut(b"".join(wire.encode(*frame) for frame in frames), places):
        decoder.feed(piece)
        found += iter(decoder.pop, None)
    assert found == frames


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_a_peers_message_is_well_formed_or_dropped(line):
    message = peers.parse(line)
    if message and "stop" in message:
        assert message["stop"]["kind"] == "cancel"
        assert isinstance(message["stop"]["grace"], int)


def test_a_peers_stop_is_taken():
    assert peers.parse(b'{"stop": {"kind": "cancel", "grace": 3}}')["stop"]["grace"] == 3


def split(pieces):
    splitter = lines.Splitter()
    return [line for piece in pieces for line in splitter.feed(piece, 0)] + splitter.flush()


@given(st.lists(st.text("ab é🙂\t"), max_size=6), st.sampled_from(["\n", "\r\n"]), st.lists(st.integers()))
def test_lines_survive_any_cut(written, ending, places):
    assert split(cut("".join(line + ending for line in written).encode(), places)) == written


@given(
    st.lists(st.sampled_from([b"\x1b", b"[", b"]", b"2J", b"\x07", b"\xc2\x9b", b"\r", b"\n", b"\xff", b"a"])),
    st.lists(st.integers()),
)
def test_no_control_character_gets_through(pieces, places):
    assert not re.search(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", "".join(split(cut(b"".join(pieces), places))))


def test_a_progress_bar_shows_without_a_newline():
    splitter = lines.Splitter()
    assert splitter.feed(b"\r1%\r2%\r3%", 10) == ["2%"]
    assert splitter.idle(11) == ["3%"]
    assert splitter.feed(b"\ndone\n", 12) == ["done"]


def test_gloos_mingled_greetings_are_dropped_and_the_scripts_lines_kept():
    rest = " is connected to 15 peer ranks. Expected number of connected peer ranks is : "
    noisy = f"[Gloo] Rank [Gloo] Rank 01{rest}15count: 16\n{rest}15\n\n16\n\n"
    assert split([noisy.encode()]) == ["count: 16", "16", ""]


@given(st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), min_size=1, max_size=4))
def test_folding_loses_and_reorders_nothing(logs):
    unfolded = [[] for _ in logs]
    for line in lines.merge({f"worker-{number}.log": log for number, log in enumerate(logs)}).splitlines():
        who, said = re.fullmatch(r"\[w(.*)\] (.)", line).groups()
        for number in parse_ranges(who, len(logs)):
            unfolded[number].append(said)
    assert unfolded == logs


@given(st.text("a\n", max_size=12), st.integers(0, 5))
def test_the_last_lines_are_those_of_tail(tmp_path_factory, content, count):
    path = tmp_path_factory.getbasetemp() / "tail"
    path.write_text(content)
    expected = "".join(content.splitlines(keepends=True)[-count:]) if count else ""
    assert content[files.start_of_last_lines(str(path), count) :] == expected


@given(st.text("ab", max_size=30), st.text("ab", min_size=4, max_size=6), st.lists(st.integers()))
def test_a_secret_is_masked_however_the_log_is_cut(log, secret, places):
    masker = masking.Masker([secret.encode()])
    written = b"".join(map(masker.feed, cut(log.encode(), places))) + masker.flush()
    assert written == log.replace(secret, "********").encode()


@given(
    st.dictionaries(st.from_regex(r"[A-Z][A-Z0-9_]{0,5}", fullmatch=True), st.text("a1 #=$é}", max_size=8), max_size=3),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "export ", "  "]),
    st.sampled_from("'\""),
)
def test_env_files_as_people_write_them(tmp_path_factory, values, ending, encoding, prefix, quote):
    rows = ["# comment", "", *(f"{prefix}{name}={quote}{value}{quote} # why" for name, value in values.items())]
    path = tmp_path_factory.getbasetemp() / "env"
    path.write_bytes(ending.join(rows).encode(encoding))
    assert env_file.read(path).values == values
