"""What an evaluation leaves on disk: scores, a row an episode, and videos."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from rollbook.core.documents import write_json
from rollbook.core.registry import TASKS
from rollbook.core.tables import write_csv
from rollbook.sim.evaluation.outcomes import FORMAT_VERSION, TESTED_FILE
from rollbook.sim.evaluation.results import EpisodeResult, score
from rollbook.sim.evaluation.simulators import describe_simulator
from rollbook.sim.evaluation.videos import film_game, film_tasks


def save_records(
    out: Path,
    results: Sequence[EpisodeResult],
    videos: int,
    workers: int,
    seen: Collection[str] | None,
) -> dict[str, Any]:
    """Write an evaluation's files, and give its scores.

    Args:
        out: The folder to write.
        results: The episodes.
        videos: How many of each task's first successes, and of its first failures, are filmed.
        workers: Processes to film with.
        seen: The instructions of the training data, if that is known.

    """
    if not TASKS.get(results[0].task).has_success:
        return _save_returns(out, results, videos)
    counts: Counter[tuple[str, bool]] = Counter()
    names, films = [], dict[str, list[tuple[Path, EpisodeResult]]]()
    for result in results:
        counts[result.task, result.success] += 1
        names.append(f"videos/{result.task}-{result.episode}.mp4")
        if counts[result.task, result.success] <= videos:
            films.setdefault(result.task, []).append((out / names[-1], result))
    film_tasks(list(films.values()), workers)
    rows = [
        result.row()
        | {"video": name if (out / name).exists() else "", "start": result.start}
        | {"best_reward": round(result.best_reward, 4)}
        for result, name in zip(results, names, strict=True)
    ]
    write_csv(out / "episodes.csv", rows)
    return save_scores(out, score(results), tested=_tested(results, seen))


def save_played(
    out: Path,
    *_: object,
    results: Sequence[EpisodeResult],
    seen: Collection[str] | None,
    config: Mapping[str, Any],
    workers: int,
    **__: object,
) -> dict[str, Any]:
    """Save the records of a policy without a checkpoint, whose key follows from its episodes."""
    return save_records(out, results, config["videos"], workers, seen)


def _tested(results: Sequence[EpisodeResult], seen: Collection[str] | None) -> dict[str, Any]:
    protocol = results[0].options.get("protocol")
    were_seen = {result.instruction in (seen or ()) for result in results}
    status = "partly seen" if len(were_seen) > 1 else "seen" if any(were_seen) else "held_out"
    views = {result.task: result.view for result in results if result.view}
    return {
        "starts": "benchmark" if protocol else "unchecked" if seen is None else "unseen",
        "instructions": "unchecked" if seen is None else status,
        "simulators": {
            task: describe_simulator(task, options)
            for task, options in sorted({r.task: r.options for r in results}.items())
        },
        "pictures": {
            task: view.model_dump(mode="json", exclude={"layout"}) for task, view in views.items()
        },
    }


def _save_returns(out: Path, games: Sequence[EpisodeResult], videos: int) -> dict[str, Any]:
    """Write the records of a task without success, with its worst and best episodes on film."""
    ranked = sorted(games, key=lambda game: (game.total_reward, game.episode))
    filmed = {game.episode for game in ranked[:videos] + ranked[::-1][:videos]}
    rows = []
    for game in games:
        video = f"videos/{game.episode}.mp4" if game.episode in filmed else ""
        if video:
            film_game(out / video, game)
        video = video if (out / video).is_file() else ""
        facts = {"episode": game.episode, "seed": game.seed, "return": game.total_reward}
        rows.append({"task": game.task, **facts, "steps": len(game.actions), "video": video})
    write_csv(out / "episodes.csv", rows)
    return save_scores(out, score(games))


def save_scores(
    out: Path, scores: dict[str, Any], tested: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Write `scores.json`, and return the scores."""
    if tested:
        write_json(out / TESTED_FILE, {**tested, "format_version": FORMAT_VERSION})
    write_json(out / "scores.json", scores | {"format_version": FORMAT_VERSION})
    return scores
