"""What the coordinator's goodbye means for a node."""

from rootmesh.errors import InputError, RunError
from rootmesh.node.actions import Action
from rootmesh.node.memory import clear_generations
from rootmesh.node.worker import Worker
from rootmesh.transport.effects import Say
from rootmesh.transport.messages import Goodbye


def last_actions(goodbye: Goodbye, rank: Worker | None) -> list[Action]:
    if goodbye.outcome == "stopped":
        return [Say("The coordinator has stopped the run.")]
    if goodbye.outcome != "finished":
        return []
    said = Say("The run has finished.")
    # A neighbour that is cut off from the coordinator learns of the end from the last pulse.
    return (
        [said] if rank is None else [rank.exchange.pulse(finished=True), *clear_generations(), said]
    )


def error_in(goodbye: Goodbye) -> InputError | RunError | None:
    match goodbye.outcome:
        case "refused":
            return InputError(f"The coordinator refused this node. {goodbye.text}")
        case "bad input":
            return InputError(goodbye.text)
        case "failed":
            return RunError(goodbye.text)
    return None
