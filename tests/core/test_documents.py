import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollbook.core.documents import MAX_YAML_BYTES, read_json, read_yaml
from rollbook.core.errors import UsageError

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_do_not_matter(tmp_path, encoding, line_end):
    path = tmp_path / "file"
    path.write_bytes("rate: 1e-3\nname: café\n".replace("\n", line_end).encode(encoding))
    assert read_yaml(path) == {"rate": 0.001, "name": "café"}
    path.write_bytes(f'[{line_end}"café"]'.encode(encoding))
    assert read_json(path) == ["café"]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_yaml, "a: 1\nb: 2\na: 3\n", 'line 3: duplicate key "a"'),
        (read_yaml, "a:\n\tb: 1\n", "line 2: a tab"),
        (read_yaml, "a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        (read_yaml, "a:\xa01\nb: 2\n", "line 1 has a no-break space"),
        (read_yaml, "[" * 5000, "nested more than 20"),
        (read_yaml, LAUGHS, "more than 20000 values"),
        (read_yaml, "&a [*a]", "more than 20000 values"),
        (read_yaml, "#" * (MAX_YAML_BYTES + 1), "larger than the limit"),
        (read_json, '{"a": 1, "a": 2}', "duplicate key 'a'"),
        (read_json, "[" * 100_000, "nested more than 20"),
        (read_json, "[1,\n2,]", "line 2, column"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_document_is_refused_with_its_cause(tmp_path, read, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "file")


def test_text_in_an_unknown_encoding_is_not_guessed(tmp_path):
    (tmp_path / "file").write_bytes('[\n"café"]'.encode("cp1252"))
    with pytest.raises(UsageError, match="line 2: not UTF-8"):
        read_json(tmp_path / "file")


@given(st.text(alphabet="a1:-[]{},&*!?|>'\"#%<=. \n\t\0", max_size=30))
def test_any_text_is_read_or_refused_by_the_name_of_its_file(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_text(text)
    refusal = str(path)
    try:
        read_yaml(path)
    except UsageError as error:
        refusal = str(error)
    assert refusal.startswith(str(path))


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_json, " \n", "empty"),
        (read_json, '{"a": [1, ]}', "comma"),
        (read_json, "// mine\n[]", "comments"),
        (read_json, "{'a': 1}", "double quotes"),
        (read_json, "```json\n[]\n```", "Markdown"),
        (read_yaml, "```yaml\na: 1\n```", "Markdown"),
    ],
)
def test_a_usual_slip_is_named(tmp_path, read, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(UsageError, match=f"line .*{cause}"):
        read(tmp_path / "file")
