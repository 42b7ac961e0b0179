"""How much of the success that spoilt data loses curation wins back: `curation.py PRESET FOLDER`.

PRESET is `curation` or `pusht_curation`. The latter needs gym-pusht, and `$ROLLBOOK_SHARED`.
"""

import subprocess
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path

from record import publish
from scores import set_up, summarise

import rollbook


def main(name: str) -> None:
    subprocess.run([sys.executable, "-m", "rollbook", "run"], check=True)
    agents, figures = sorted(Path("data/evaluations").iterdir()), {}
    for agent in agents:
        scores = summarise(sorted(agent.iterdir()))
        own = {key: scores[key] for key in ("success", "ci_low", "ci_high", "episodes", "seeds")}
        if agent.name != "spoilt":
            paired = rollbook.compare(agent, agent.with_name("spoilt"))
            own["against_spoilt"] = [paired[key] for key in ("difference", "ci_low", "ci_high")]
        if agent.name != "clean":
            episodes = rollbook.open_dataset(f"data/datasets/derived/{agent.name}.zarr").episodes(
                ()
            )
            own["data"] = Counter(each.metadata["planted_fault"] or "sound" for each in episodes)
        figures[agent.name] = own
    lost = figures["clean"]["against_spoilt"][0]
    for agent in figures.keys() - {"clean", "spoilt"}:
        figures[agent]["won_back"] = round(figures[agent]["against_spoilt"][0] / lost, 3)
    publish(name, figures)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    set_up(sys.argv[1], Path(sys.argv[2]))
    with chdir(sys.argv[2]):
        main(sys.argv[1])
