"""The built-in agents. Each is imported when it is first used, since torch takes a while."""

from rollbook.core.registry import register_agent


def register() -> None:
    """Add them. Their `train` is a whole stage, and their `load` also takes a device."""
    here = __package__
    register_agent("bc", f"{here}.bc.train:train_bc", f"{here}.bc.loading:load_bc")
    register_agent("dqn", f"{here}.dqn.train:train_dqn", f"{here}.dqn.policy:load_dqn")
    register_agent("maml", f"{here}.maml.train:train_maml", f"{here}.maml.policy:load_maml")
    commands = f"{here}.command.agent"
    register_agent("command", f"{commands}:train_command", f"{commands}:refuse_to_load")
