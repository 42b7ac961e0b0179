"""The scores that are possible in each of the 57 Atari games that papers report on."""

import math

# These only ever add points, from a start of zero.
_NEVER_NEGATIVE = frozenset(
    """
    Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone BeamRider Berzerk Breakout
    Centipede ChopperCommand CrazyClimber Defender DemonAttack Enduro Freeway Frostbite Gopher
    Gravitar Hero Jamesbond Kangaroo Krull KungFuMaster MontezumaRevenge MsPacman NameThisGame
    Phoenix Qbert Riverraid RoadRunner Robotank Seaquest Solaris SpaceInvaders StarGunner TimePilot
    Tutankham UpNDown Venture VideoPinball WizardOfWor YarsRevenge Zaxxon
    """.split()  # noqa: SIM905
)
_BY_THE_RULES = {
    "Bowling": (0, 300),
    "Boxing": (-100, 100),
    "Pong": (-21, 21),
    "Skiing": (-math.inf, 0),
    "Surround": (-10, 10),
}


def score_limits(env_id: str) -> tuple[float, float]:
    """Give the lowest and highest score of a game such as `ALE/Pong-v5`, infinite if unknown."""
    name = env_id.removeprefix("ALE/").removesuffix("-v5")
    return _BY_THE_RULES.get(name, (0 if name in _NEVER_NEGATIVE else -math.inf, math.inf))
