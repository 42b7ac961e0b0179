"""Register kinds of agents. The built-in ones go through the same function as a plugin's."""

from rollbook.agents.contract import Agent
from rollbook.agents.functions.agent import FunctionAgent
from rollbook.core import plugins
from rollbook.core.needs import Needs
from rollbook.core.reads.declared import DeclaredFiles, Files
from rollbook.core.registry import AGENTS, Function, check_functions, resolve


def register_agent(
    name: str,
    train: Function | Agent,
    load: Function | None = None,
    *,
    threads: int | None = None,
    mem_mb: int | None = None,
    runtime: int | None = None,
    gpus: int | None = None,
    files: Files = (),
) -> None:
    """Add a `kind` of agent.

    Args:
        name: What `kind:` and `rollbook train` call it.
        train: A function `(datasets, out, options, seed)` that saves what it learns in the folder
            `out`. It may also name the arguments `log`, `device` and `resumed`. Or an instance of
            a subclass of `rollbook.Agent`, which then needs no `load`.
        load: A function `(folder)` that makes a `Policy` of `out`, or of one of the checkpoints
            `out/steps/<n>`. It may also name the argument `device`.
        threads: The cores that each of its jobs asks for.
        mem_mb: Their memory in MB.
        runtime: Their time in minutes.
        gpus: Their GPUs.
        files: Files and folders that rollbook cannot see it read, such as those that another
            program opens. An edit of one makes the agent stale, as does an edit of any file that
            its functions open.

    """
    if isinstance(train, Agent):
        agent = train
    else:
        check_functions(train=train, load=load)
        functions = [resolve(train), resolve(load or "")]
        if files and (source := plugins.caller()):
            declared = DeclaredFiles(files, f"the agent {name}", source.caller)
            functions = [declared.noted_by(function) for function in functions]
        agent = FunctionAgent(*functions)
    needs = {"threads": threads, "mem_mb": mem_mb, "runtime": runtime, "gpus": gpus}
    agent.kind, agent.needs = name, Needs.parse(needs, f"the agent {name}").over(agent.needs)
    AGENTS.add(name, agent)


def register() -> None:
    """Add the built-in kinds."""
    from rollbook.agents.bc.agent import BehaviourCloning
    from rollbook.agents.command.agent import CommandAgent
    from rollbook.agents.dqn.agent import Dqn
    from rollbook.agents.maml.agent import Maml
    from rollbook.agents.remote.agent import ServerAgent

    register_agent("bc", BehaviourCloning())
    register_agent("dqn", Dqn())
    register_agent("maml", Maml())
    register_agent("command", CommandAgent())
    register_agent("server", ServerAgent())
