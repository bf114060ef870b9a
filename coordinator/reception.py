"""Answering a node's hello with a rank or a refusal."""

from collections.abc import Iterator, Sequence

from rootmesh.coordinator.actions import Action, Send
from rootmesh.coordinator.checkpoints import Charter, difference
from rootmesh.coordinator.registry import Member, Refused, Registry
from rootmesh.errors import InputError
from rootmesh.topologies.names import Numbered
from rootmesh.transport import addresses, wire
from rootmesh.transport.effects import Say
from rootmesh.transport.messages import Goodbye, Hello, Welcome

_MOST_WAITING = 10_000


class Reception:
    def __init__(
        self,
        settings: dict[str, str] | None,
        names: Sequence[str],
        charter: Charter,
        registry: Registry,
        actions: list[Action],
    ) -> None:
        """Nodes must have these `settings`, if there are any."""
        self._settings = settings
        self._names = len(names) if isinstance(names, Numbered) else list(names)
        self._charter, self._registry, self._actions = charter, registry, actions
        self._last_said = ""
        self._on_loopback: set[bool] = set()

    def greet(self, identity: bytes, hello: Hello, term: int) -> Member | None:
        member = self._registry.members.get(identity)
        if member is None:
            try:
                self._check(hello)
                member = self._registry.enter(identity, hello)
            except InputError as error:
                self.refuse(identity, str(error))
                return None
        member.hello = hello
        if member.rank is not None:
            member.ready = (hello.run, hello.rank) == (self._charter.run, member.rank)
            if not member.ready:
                self._welcome(member, term)
        return member

    def _check(self, hello: Hello) -> None:
        if self._settings and (found := difference(hello.settings, self._settings)):
            key, theirs, ours = found
            raise InputError(
                f"The settings differ: {key} is {theirs} on the node and {ours} on the "
                "coordinator. Give both the same scenario."
            )
        if len(self._registry.members) >= self._charter.ranks + _MOST_WAITING:
            raise InputError("Too many nodes are standing by.")
        on_loopback = addresses.parse(hello.address, "A node's address").is_loopback
        if self._on_loopback == {not on_loopback}:
            self._say(
                "Some nodes listen on loopback, where those on other machines cannot reach them. "
                "Give them the coordinator's outside address, or --bind."
            )
        self._on_loopback.add(on_loopback)

    def assign(self, gathering: bool, term: int) -> Iterator[Member]:
        """Worker or refuse those who wait, and give the members who lose their ranks to them."""
        for change in self._registry.assign(gathering):
            member = change.member
            if isinstance(change, Refused):
                self.refuse(member.identity, change.reason)
                self._registry.remove(member)
                continue
            if change.replaced is not None:
                yield change.replaced
            self._welcome(member, term)

    def _welcome(self, member: Member, term: int) -> None:
        assert member.rank is not None
        welcome = Welcome(term, self._charter.run, self._names, self._registry.starts, member.rank)
        self._actions.append(Send(member.identity, wire.encode(welcome)))

    def refuse(self, identity: bytes, reason: str) -> None:
        self._actions.append(Send(identity, wire.encode(Goodbye("refused", reason))))
        self._say(f"Refused a node. {reason}")

    def turn_away_version(self, identity: bytes, other: wire.OtherVersionError) -> None:
        self._actions.append(Send(identity, wire.PREAMBLE))
        self._say(f"Refused a node. It speaks {other}, and this is version {wire.VERSION}.")

    def _say(self, text: str) -> None:
        if text != self._last_said:
            self._last_said = text
            self._actions.append(Say(text))
