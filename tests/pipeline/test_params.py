import pytest

from rollbook.core.errors import UsageError, unknown_name
from rollbook.project.params import load_params
from tests.folders import REPOSITORY

ONE_TASK = "tasks: reach-v3\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "params.yaml").write_bytes(text.encode())
        return load_params(tmp_path / "params.yaml")

    return load


@pytest.mark.parametrize(
    ("tasks", "count"), [("MT10", 10), ("mt50", 50), ("[MT10, reach-v3, soccer-v3]", 11)]
)
def test_suites_unfold(load, tasks, count):
    assert len(load(f"tasks: {tasks}").tasks) == count


def test_an_override_changes_only_what_it_names(load):
    params = load("""
tasks: MT10
collect: {episodes: 7, noise: {share: 0.5, std: 0.1}}
overrides:
  push-v3:
    collect: {noise: {std: 0.3}}
    validate: {tolerance: 1e-3}
""")
    push, reach = params.tasks["push-v3"], params.tasks["reach-v3"]
    assert (push.collect.episodes, push.collect.noise.share) == (7, 0.5)
    assert (push.collect.noise.std, reach.collect.noise.std) == (0.3, 0.1)
    assert push.validation.tolerance == 0.001


def test_overrides_apply_from_the_largest_suite_to_the_task_in_any_order(load):
    params = load("""
tasks: [reach-v3, push-v3, door-lock-v3, door-open-v3, soccer-v3]
overrides:
  reach-v3: {collect: {episodes: 1}}
  mt10: {collect: {episodes: 2}}
  MT50-easy: {collect: {episodes: 3, seed: 9}}
""")
    found = {name: (t.collect.episodes, t.collect.seed) for name, t in params.tasks.items()}
    assert found == {
        "reach-v3": (1, 9),
        "push-v3": (2, 0),
        "door-open-v3": (2, 9),
        "door-lock-v3": (3, 9),
        "soccer-v3": (params.shared.collect.episodes, 0),
    }


def test_a_file_saved_on_windows_means_the_same(load):
    text = (REPOSITORY / "params.yaml").read_text()
    assert load("\ufeff" + text.replace("1.0e-3", "1e-3").replace("\n", "\r\n")) == load(text)


@pytest.mark.parametrize("size", ["[180, 320]", "180x320", "'180, 320'"])
def test_a_size_is_height_then_width(load, size):
    assert load(f"{ONE_TASK}render:\n  size: {size}").tasks["reach-v3"].render.size == (180, 320)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least one task"),
        ("- a list", "expected `key: value` pairs"),
        ("tasks: [reach-v3, pik-place-v3]", "task 'pik-place-v3'; did you mean 'pick-place-v3'"),
        ("tasks: []", "at least one task"),
        ("tasks: {reach-v3: {episodes: 3}}", "go under `overrides`"),
        (ONE_TASK + "colect: {}", "unknown key 'colect'; did you mean 'collect'"),
        (ONE_TASK + "collect: {episods: 3}", "collect: unknown key 'episods'; .* 'episodes'"),
        (ONE_TASK + "collect: {episodes: 0}", "collect.episodes: .* 1, found 0"),
        (ONE_TASK + "collect: {episodes: true}", "episodes cannot be true"),
        (ONE_TASK + "collect: {episodes: 5, max_attempts: 4}", "less than episodes"),
        (ONE_TASK + "collect: {}\ncollect: {}", 'line 3: duplicate key "collect"'),
        (ONE_TASK + "render: {cameras: [gripperpov]}", "did you mean 'gripperPOV'"),
        (ONE_TASK + "render: {cameras: [corner, corner]}", "listed twice"),
        (ONE_TASK + "render: {orientation: uprite}", "did you mean 'upright'"),
        (ONE_TASK + "render: {size: 100000}", "4096"),
        (ONE_TASK + "validate: {tolerance: .nan}", "finite"),
        (ONE_TASK + "overrides: {push-v3: {}}", "push-v3 is not among `tasks`"),
        (ONE_TASK + "overrides: {MT1O: {}}", "overrides: .*did you mean 'MT10'"),
        ("tasks: soccer-v3\noverrides: {MT10: {}}", "MT10 is not among `tasks`"),
        (ONE_TASK + "overrides: {MT10: {colect: {}}}", "overrides.MT10: unknown key 'colect'"),
        (ONE_TASK + "overrides: {reach-v3: {render: {siz: 1}}}", "overrides.reach-v3: render: .*"),
        (ONE_TASK + "export: {formats: [lerobit]}", "did you mean 'lerobot'"),
        (ONE_TASK + "validate: {accept: [digests]}", "cannot be accepted"),
        ("sources: {reach_v3: x}", "cannot be a name"),
        ("sources: {mine: {pth: x}}", "sources.mine: .*did you mean 'path'"),
        (ONE_TASK + "replay: {cameras: [corner]}", "rendered camera 'corner'"),
        (ONE_TASK + "agents: {a: {pixels: {size: 4}}}", "need `inputs: pixels`"),
        (ONE_TASK + "agents: {a: {evaluate: {backend: mujoco}}}", "need `inputs: pixels`"),
        (ONE_TASK + "render: {cameras: []}\nagents: {a: {inputs: pixels}}", "with cameras"),
        (
            ONE_TASK + "agents: {a: {inputs: pixels, evaluate: {instruction_set: held_out}}}",
            "hold_out",
        ),
        (ONE_TASK + "agents: {a: {more_evaluations: {../up: {}}}}", "cannot be a name"),
        ("agents: {a: {kind: dqm}}", "did you mean 'dqn'"),
        ("agents: {a: {kind: dqn, env: {env_id: Brekout}}}", "did you mean 'ALE/Breakout-v5'"),
        ("agents: {a: {kind: dqn, env: {resize: 10}}}", "needs env.resize of 20"),
        ("agents: {a: {}}", "at least one task"),
        (ONE_TASK + "agents: {a: {evaluate: {epsilon: 0}}}", "only for a game"),
        (ONE_TASK + "agents: {../up: {}}", "cannot be a name"),
        (ONE_TASK + "agents: {a: {learning_rat: 1}}", "agents.a: .*'learning_rate'"),
        (ONE_TASK + "agents: {a: {seeds: [1, 1]}}", "different seeds"),
    ],
)
def test_a_fault_names_itself(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


@pytest.mark.parametrize("preset", sorted(REPOSITORY.glob("workflow/presets/*.yaml")), ids=str)
def test_presets_load(preset):
    params = load_params(preset)
    assert params.agents or params.tasks


@pytest.mark.parametrize(
    ("typed", "suggested"),
    [
        ("epsiodes", "episodes"),
        ("learningrate", "learning_rate"),
        ("reach", "reach-v3"),
        ("Reach-v2", "reach-v3"),
        ("batch", "batch_size"),
        ("epochs", None),
        ("optimizer", None),
        ("speed_limit", None),
        ("fetch-v3", None),
    ],
)
def test_only_what_is_close_is_suggested(typed, suggested):
    known = [
        "episodes",
        "learning_rate",
        "batch_size",
        "seed",
        "action_limit",
        "reach-v3",
        "push-v3",
    ]
    message = str(unknown_name("key", typed, known))
    assert message.endswith(f"did you mean {suggested!r}?" if suggested else ", ".join(known))


@pytest.mark.parametrize(("value", "is_on"), [("", True), ("true", True), ("false", False)])
def test_a_bare_key_or_a_boolean_switches_simulating_and_generating(tmp_path, value, is_on):
    (tmp_path / "params.yaml").write_text(f"""
tasks: [reach-v3]
sources: {{people: {{path: demo.hdf5, simulate: {value}, render: {value} }}}}
datasets: {{more: {{from: reach-v3, generate: {value} }}}}
""")
    params = load_params(tmp_path / "params.yaml")
    assert (params.sources["people"].simulate is not None) == is_on
    assert (params.sources["people"].render is not None) == is_on
    assert hasattr(params.datasets["more"], "generate") == is_on


def test_an_empty_source_says_what_it_takes(tmp_path):
    (file := tmp_path / "params.yaml").write_text("sources:\n  lab:\n")
    with pytest.raises(UsageError, match=r"sources\.lab: expected a path, a URL, or `path:`"):
        load_params(file)
