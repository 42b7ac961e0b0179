from pathlib import Path

import pytest

import rollbook
from tests.pipeline.running import run


@pytest.fixture
def derive(tmp_path, monkeypatch):
    """Writes lists of episodes as sources, and gives the episodes that are derived from them."""
    monkeypatch.chdir(tmp_path)

    def derived(entry, fps=30, **sources):
        for name, episodes in sources.items():
            rollbook.write_dataset(episodes, name, fps=fps, force=True)
        names = ", ".join(sources)
        listed = ", ".join(f"{name}: {name}" for name in sources)
        params = f"""
sources: {{{listed}}}
validate: {{max_idle_share: 1, accept: [frozen_frames, blank_frames]}}
export: {{formats: []}}
report: {{episodes: 0}}
datasets: {{out: {{from: [{names}], {entry}}}}}
"""
        run(params, until="derive")
        return list(rollbook.open_dataset(Path("data/datasets/derived/out.zarr")).episodes())

    return derived
