"""What the coordinator's goodbye means for a node."""

from rootmesh.core.errors import InputError, RunError
from rootmesh.node.actions import Action
from rootmesh.node.memory import clear_shelves
from rootmesh.node.seat import Seat
from rootmesh.transport.effects import Say
from rootmesh.transport.messages import Goodbye


def last_actions(goodbye: Goodbye, seat: Seat | None) -> list[Action]:
    if goodbye.outcome == "stopped":
        return [Say("The coordinator has stopped the run.")]
    if goodbye.outcome != "finished":
        return []
    said = Say("The run has finished.")
    # A neighbour that is cut off from the coordinator learns of the end from the last pulse.
    return [said] if seat is None else [seat.exchange.pulse(finished=True), *clear_shelves(), said]


def error_in(goodbye: Goodbye) -> InputError | RunError | None:
    match goodbye.outcome:
        case "refused":
            return InputError(f"The coordinator refused this node. {goodbye.text}")
        case "bad input":
            return InputError(goodbye.text)
        case "failed":
            return RunError(goodbye.text)
    return None
