"""Secrets that two nodes share and that the coordinator cannot derive, and masks made from them.

Each node process makes an X25519 key pair and tells the coordinator its public half, which the
coordinator passes on to the node's partners.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated

from msgspec import Meta
from nacl.exceptions import CryptoError
from nacl.public import Box, PrivateKey
from nacl.public import PublicKey as _PublicKey
from nacl.utils import randombytes_deterministic

from rootmesh.errors import RunError

PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]


def partners(ranks: Sequence[int], rank: int) -> list[int]:
    """Those 1, 2, 4, … places before and after it in a ring of `ranks`: about log₂ N in all."""
    if rank not in ranks:
        return []
    place, count = ranks.index(rank), len(ranks)
    steps = [2**power for power in range(((count - 1).bit_length() + 1) // 2)]
    return sorted(
        {ranks[(place + side * step) % count] for step in steps for side in (1, -1)} - {rank}
    )


class Secrets:
    def __init__(self) -> None:
        self._private = PrivateKey.generate()
        self.public = bytes(self._private.public_key)
        self._shared: dict[bytes, bytes] = {}
        self._by_rank: dict[int, bytes] = {}

    def meet(self, keys: Mapping[int, bytes]) -> None:
        """Take the public key of each rank's node. A node's own gives a secret for itself alone."""
        try:
            self._shared = {
                key: self._shared.get(key) or Box(self._private, _PublicKey(key)).shared_key()
                for key in keys.values()
            }
        except CryptoError as error:
            raise RunError("Another node's public key is not a valid one.") from error
        self._by_rank = {rank: self._shared[key] for rank, key in keys.items()}

    def stream(self, rank: int, label: str, size: int) -> bytes:
        """Random bytes that only this node and that rank's can make. Use no label twice."""
        seed = hashlib.blake2b(label.encode(), key=self._by_rank[rank], digest_size=32).digest()
        return randombytes_deterministic(size, seed)
