"""No stage gives other bytes under the same key."""

import json
import platform
import sys

import pytest

from rollbook.core.registry import STAGES
from tests import pins

PINNED = json.loads(pins.FILE.read_text())


@pytest.mark.slow
@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="pinned on x86 Linux"
)
def test_each_stage_gives_the_bytes_that_are_pinned_for_its_version():
    found = pins.measure()
    assert pins.moved(PINNED, found) == [], "raise these stages' versions, then run `make pins`"
    assert found == PINNED, "keys have changed; run `make pins`"


def test_every_stage_is_pinned():
    assert {pin["stage"] for pin in PINNED.values()} == {
        name for name in STAGES.all() if not STAGES.source_of(name)
    }


def test_new_bytes_need_a_new_key():
    path, pin = next(iter(PINNED.items()))
    assert pins.moved(PINNED, {path: pin | {"digest": "other"}}) == [pin["stage"]]
    assert pins.moved(PINNED, {path: pin | {"digest": "other", "key": "other"}}) == []
