"""Properties of the parsers that we wrote."""

import contextlib
import json
import math
import random
import re
import shlex
import socket
import subprocess
import time

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.diagnosis import fatal, text
from ansible_collections.podplay.tpu.plugins.module_utils.job_hooks import _podplay_flight as flight
from ansible_collections.podplay.tpu.plugins.module_utils.job_hooks import _podplay_stack_location as stack_location
from ansible_collections.podplay.tpu.plugins.module_utils.protocol import wire
from ansible_collections.podplay.tpu.plugins.module_utils.supervisor import peers
from ansible_collections.podplay.tpu.plugins.module_utils.system import files, grpc_calls, link
from ansible_collections.podplay.tpu.plugins.module_utils.workspace import indexes, masking, reports
from ansible_collections.podplay.tpu.plugins.plugin_utils.ansible_api import secret_values
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import accelerators, sweep_file, values
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import PodplayError
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.settings import sound_url
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.values import parse_ranges
from ansible_collections.podplay.tpu.plugins.plugin_utils.output import lines
from ansible_collections.podplay.tpu.plugins.plugin_utils.source import dependencies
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
    message = wire.parse(line)
    if message and peers.is_sound(message) and "stop" in message:
        assert message["stop"]["kind"] == "cancel"
        assert isinstance(message["stop"]["grace"], int)


def test_a_peers_stop_is_taken():
    assert peers.is_sound(wire.parse(b'{"stop": {"kind": "cancel", "grace": 3}}'))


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


@pytest.mark.parametrize(
    "form",
    [
        "I1231 15:21:5{0}.12345{0} 14023456789{0} train.py:41] loss {1}",
        "W0000 00:00:173565851{0}.123456    123{0} runtime.cc:7] loss {1}",
        "2026-12-31 15:21:5{0}.12345{0}: I xla/service.cc:7] loss {1}",
        "2026-12-31 15:21:5{0},12{0} loss {1}",
        "INFO:2026-12-31 15:21:5{0},12{0}:jax._src.distributed:140: loss {1}",
        "[2026-12-31 15:21:5{0},12{0}][train][INFO] - loss {1}",
        "12/31/2026 15:21:5{0} - INFO - train - loss {1}",
        "2026-12-31T15:21:5{0}+0100 [Thread-{0}] WARNING loss {1}",
        "15:21:5{0} INFO 14023456789012{0} loss {1}",
    ],
)
def test_a_loggers_lines_fold_if_only_their_time_and_thread_differ(form):
    logs = {f"worker-{n}.log": [form.format(n, 0.5), form.format(n + 3, 0.25 + (n == 2))] for n in range(3)}
    assert lines.merge(logs).splitlines() == [
        f"[w0-2] {form.format(0, 0.5)}",
        f"[w0-1] {form.format(3, 0.25)}",
        f"[w2] {form.format(5, 1.25)}",
    ]


@pytest.mark.parametrize(
    "form",
    [
        "00:01:0{0} elapsed",
        "2026-12-3{0} 00:00:00 was the best day",
        "INFO step took 00:00:0{0}",
        "2026-12-31 15:21:50,120 INFO {0} of 4 hosts",
        "{1}1231 15:21:50.123456 140234567890 train.py:41] done",
    ],
)
def test_lines_that_differ_in_what_they_say_do_not_fold(form):
    logs = {f"worker-{n}.log": [form.format(n, "IE"[n])] for n in range(2)}
    assert len(lines.merge(logs).splitlines()) == 2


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
    st.text("\\'\"\n\t\x7f\u00e9\u200b🙂a", min_size=1, max_size=4),
    st.sampled_from(["", "'", '"']),
    st.lists(st.integers()),
)
def test_a_secret_is_masked_however_python_escapes_it(middle, beside, places):
    secret, unescaped_json = f"sesame{middle}seed", lambda value: json.dumps(value, ensure_ascii=False)
    ways = [str, repr, ascii, json.dumps, unescaped_json, lambda value: repr(value.encode())]
    log = "\n".join(outer(inner(beside + secret)) for inner in ways for outer in ways)
    masker = masking.Masker([secret.encode()])
    written = b"".join(map(masker.feed, cut(log.encode(), places))) + masker.flush()
    assert (written.count(masking.MASK), b"sesame" in written, b"seed" in written) == (len(ways) ** 2, False, False)


@given(
    st.dictionaries(st.from_regex(r"[A-Z][A-Z0-9_]{0,5}", fullmatch=True), st.text("a1 #=$é}", max_size=8), max_size=3),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "export ", "  "]),
    st.sampled_from("'\""),
)
def test_env_files_as_people_write_them(tmp_path_factory, written, ending, encoding, prefix, quote):
    rows = ["# comment", "", *(f"{prefix}{name}={quote}{value}{quote} # why" for name, value in written.items())]
    path = tmp_path_factory.getbasetemp() / "env"
    path.write_bytes(ending.join(rows).encode(encoding))
    assert secret_values.read_env_file(path).values == written


def scraps(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


@given(scraps("A", "export ", "=", "'", '"', "\\", "\n", " ", "#", "${", "A}", ":-", "\0", "\u00a0", "é", "$HOME"))
def test_any_env_file_is_read_or_refused_by_its_line(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "env"
    path.write_text(content)
    try:
        assert len(secret_values.read_env_file(path).values) <= content.count("=")
    except PodplayError as error:
        assert 1 <= int(re.match(r"Line (\d+) of ", str(error))[1]) <= content.count("\n") + 1


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("B=\u201csesame seed\u201d", "curly quotes"),
        ("\ufeffB=sesame", "a name"),  # where two files were joined
        ('$env:B="sesame"', "a name"),
        ("export B=sesame;", "more than one"),
        ("export B=sesame C=2", "more than one"),
    ],
)
def test_an_env_files_line_that_would_be_misread_is_refused(tmp_path, line, complaint):
    path = tmp_path / "env"
    path.write_text(f"A=1\n{line}\n")
    with pytest.raises(PodplayError, match=f"^Line 2 of .*{complaint}") as refusal:
        secret_values.read_env_file(path)
    assert "sesame" not in str(refusal.value)


def test_an_env_files_odd_values_stay_as_they_are(tmp_path):
    path = tmp_path / "env"
    path.write_text("A='\u201cx\u201d'\nB=--a=1 b=2;\nexport C='x D=2;'\nexport E=--a=1 --b=2\nf.g-h=1\n")
    expected = {"A": "\u201cx\u201d", "B": "--a=1 b=2;", "C": "x D=2;", "E": "--a=1 --b=2", "f.g-h": "1"}
    assert secret_values.read_env_file(path).values == expected


def test_a_sweep_that_powershell_has_added_to_is_named_with_its_line():
    with pytest.raises(PodplayError, match=r"f, line 2: .*UTF-8"):
        sweep_file.trials("--lr 1\n" + "--lr 2\n".encode("utf-16-le").decode(), "f")


def test_a_sweeps_lines_are_split_as_a_shell_splits_them():
    dice, read = random.Random(0), {}
    pieces = ["a", "é", "=", " ", " ", "\t", "#", "'", "'", '"', '"', "\\\\", "\\a", "\\'", '\\"', "\\$", "\\ ", "\\\n"]
    for _ in range(1500):
        line = "first " + "".join(dice.choices(pieces, k=dice.randint(1, 8)))
        with contextlib.suppress(PodplayError):
            if len(found := sweep_file.trials(line, "f")) == 1:
                read[line] = found[0]
    script = "".join(f"printf '%s\\0' {line}\n\necho\n" for line in read)
    said = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout
    assert dict(zip(read, (each.split("\0") for each in said.split("\0\n")), strict=False)) == read
    assert len(read) > 500


@given(st.lists(st.lists(st.text(st.characters(exclude_characters="\n\0"), max_size=4), min_size=1), min_size=1))
def test_any_arguments_can_be_written_as_a_sweep(trials):
    assert sweep_file.trials(" # why\n\n".join(map(shlex.join, trials)), "f") == trials


@given(scraps("a", " ", "\n", "'", '"', "\\", "#", "\0", "\u201c", "`"))
def test_any_sweep_is_read_or_refused(content):
    try:
        assert all(sweep_file.trials(content, "f"))
    except PodplayError as error:
        assert re.match(r"f, line \d+: |f has no trial", str(error))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--name \u201crun one\u201d", "curly quote"),
        ("--name=\u201crun one\u201d", "curly quote"),
        ("\u2013lr 1", "dash"),
        ("--lr\u00a01", "no-break"),
        ("--name 'a'\u00a0--lr 1", "no-break"),
        ("\ufeff--lr 1", "invisible"),
        ("```sh", "fence"),
        ("--lr 1 \\ \n--steps 2", "backslash"),
        ("--name it's", "no closing quotation"),
    ],
)
def test_what_pasting_does_to_a_sweep_is_named_with_its_line(line, complaint):
    with pytest.raises(PodplayError, match=f"f, line 3: .*{complaint}"):
        sweep_file.trials(f"--lr \\\n 2\n{line}\n", "f")
    assert sweep_file.trials(shlex.quote(word := line.partition("\n")[0]), "f") == [[word]]


@pytest.mark.parametrize("read", [values.flag, values.count, values.seconds, values.names, values.words, values.pairs])
@given(JSON | st.floats() | scraps("1", "9" * 307, ".", "d", "e", " ", "-", "²", "'", "=", ",", "on"))
def test_any_setting_is_read_or_refused(read, written):
    with contextlib.suppress(ValueError):
        assert not isinstance(found := read(written), (int, float)) or 0 <= found < math.inf


@given(scraps("http", "s", "://", "sesame", ":", "80", "99999", "[", "]", "/", "@", " ", "\n", "\u2100"))
def test_no_complaint_about_a_url_quotes_it(written):
    try:
        assert sound_url(written, "--notify") in (None, written.strip())
    except PodplayError as error:
        assert "sesame" not in str(error)


@given(st.lists(st.dictionaries(st.text(), JSON), max_size=4), st.lists(st.integers()), st.binary())
def test_a_links_messages_survive_any_cut_and_noise_is_dropped(messages, places, noise):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        reader, found = link.Link(ours), []
        data = (
            b"}" + noise.replace(b"\n", b"") + b"\n" + b"".join(json.dumps(each).encode() + b"\n" for each in messages)
        )
        for piece in filter(None, cut(data, places)):
            theirs.sendall(piece)
            found += reader.read()
        assert found == messages


LOG = scraps(
    *(
        "Traceback (most recent call last):\n",
        '  File "a.py", line 1 in f\n',
        "ValueError: ",
        "x",
        "\n",
        "\r",
        ":",
        " ",
    ),
    *(
        "F0101 00:00:00.0 1 a.cc:1] ",
        "RESOURCE_EXHAUSTED: ",
        "timed out task names: ",
        "replica:0/task:",
        "7",
        "9" * 5000,
    ),
    *("Thread 0x", "1f\n", "\x1b[2J", "DEADLINE_EXCEEDED: Barrier timed out. "),
)


@given(LOG, st.none() | LOG, st.sampled_from([("exception", 1), ("exit", 1), ("exit", 134), ("signal", -6)]))
def test_any_log_gives_a_summary_of_one_harmless_line(log, said, end):
    error = {} if said is None else {"error": {"code": 1, "text": said, "type": "ValueError", "frames": log}}
    summary = fatal.read(0, {"task": 0, "failure": end[0], "exit_code": end[1], "excerpt": log, **error}).summary
    assert re.fullmatch(r"[^\x00-\x08\x0a-\x1f]{1,500}", summary)
    assert all(line > 0 for _, line, _ in stack_location.dumped(log, 0x1F))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 40), st.binary(min_size=1, max_size=9)), max_size=3))
def test_a_torn_flight_record_gives_what_was_published_or_nothing(tears):
    data, published = bytearray(flight.SIZE), [{"step": 1}, {"step": 2}]
    for serial, summary in enumerate(published, 1):
        flight.publish(data, serial, summary)
    marks = [data.index(json.dumps(each).encode()) - 16 for each in published] * 2
    for which, offset, noise in tears:
        data[marks[which] + offset : marks[which] + offset + len(noise)] = noise
    assert flight.summary(bytes(data)) in ([*published, None] if tears else published[1:])


SHELL = scraps("python a.py", "tee f", "cd x", " ", "|", "||", "&&", "&", ";", "\n", "2>&1", "if ", "(", ")", "#")


@given(SHELL, SHELL, st.sampled_from(["'{}'", '"{}"']))
def test_what_a_shell_line_has_in_quotes_does_not_change_how_it_is_read(rest, inside, quotes):
    assert reports.read_shell_line(f"python b.py {quotes.format(inside)} {rest}") == reports.read_shell_line(
        f"python b.py x {rest}"
    )


@given(st.text("ab1%:@._-~!$&+=é", min_size=1, max_size=8), st.sampled_from(["-i ", "--index-url=", "x @ "]))
def test_any_login_of_an_index_is_kept_out_of_a_resolution_and_comes_back(password, option):
    url = f"https://ada:sesame{password}@packages.example/simple"
    named, lock = indexes.Indexes("/nowhere", [], f"{option}{url}\n", {}), f'url = "{url}/x.whl"\n'
    assert "sesame" not in named.concealed(lock)
    assert named.revealed(named.concealed(lock)) == lock


@given(scraps("^", "~", "=", ">", "<", "!", "*", ".", "0", "1", "12", "a", ",", " ", "||", "-", "²"))
def test_any_version_of_poetrys_is_translated_or_refused(written):
    with contextlib.suppress(PodplayError):
        assert not re.search(r"\^|\|\|", dependencies.poetry_specifier(written))


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3), st.binary(max_size=9)), max_size=4), st.binary(max_size=8)
)
def test_whole_frames_of_http2_are_read_and_a_torn_one_is_not(frames, torn):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"".join(grpc_calls._frame(kind, 1, stream, data) for kind, stream, data in frames) + torn)
        theirs.shutdown(socket.SHUT_WR)
        read = grpc_calls._frames(ours, time.monotonic() + 600)
        assert [(kind, stream, data) for kind, _, stream, data in read] == frames
