"""A residual MLP over states, told its task through FiLM."""

from functools import partial

from torch import Tensor, nn

from rollbook.agents.bc.blocks import FilmStack, Standardiser
from rollbook.agents.bc.card import BcCard


class StateNetwork(nn.Module):
    """Maps the inputs that `Spaces` makes and task indices (B,) to outputs, not yet clipped."""

    def __init__(self, card: BcCard) -> None:
        super().__init__()
        (inputs, outputs), config = card.widths, card.config
        self.standardise = Standardiser(inputs)
        self.stem = nn.Linear(inputs, config.width)
        film = partial(nn.Embedding, len(card.tasks))
        self.stack = FilmStack(film, config.width, config.depth, outputs)

    def forward(self, inputs: Tensor, task: Tensor) -> Tensor:
        """Predict the expert's action."""
        outputs: Tensor = self.stack(self.stem(self.standardise(inputs)), task)
        return outputs
