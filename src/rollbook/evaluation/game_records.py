"""What an evaluation on a game leaves on disk: scores, a row a game, and videos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollbook.core.tables import write_csv
from rollbook.envs.atari.config import AtariConfig
from rollbook.envs.atari.environment import play_again
from rollbook.evaluation.games import Game
from rollbook.evaluation.scores import mean_return, save_scores
from rollbook.formats.mp4 import write_clip

_MOST_STEPS_FILMED = 3000


def save_games(out: Path, games: Sequence[Game], env: AtariConfig, videos: int) -> dict[str, Any]:
    """Write the records, with the `videos` worst and best games on film."""
    ranked = sorted(games, key=lambda game: (game.score, game.episode))
    filmed = {game.episode for game in ranked[:videos] + ranked[::-1][:videos]}
    rows = []
    for game in games:
        video = f"videos/{game.episode}.mp4" if game.episode in filmed else ""
        if video:
            moments = play_again(env, game.seed, game.actions[:_MOST_STEPS_FILMED])
            write_clip(out / video, (moment.screen for moment in moments))
        facts = {"episode": game.episode, "seed": game.seed, "return": game.score}
        rows.append({"task": env.env_id, **facts, "steps": len(game.actions), "video": video})
    write_csv(out / "episodes.csv", rows)
    return save_scores(out, mean_return([game.score for game in games]))
