from typing import final

from cknn._search.structure import Cost

@final
class Ledger:
    own: Cost
    rival: Cost
    rival_algorithm: str
    def __init__(self, own: Cost, rival: Cost, rival_algorithm: str) -> None: ...
    def reopen(self) -> None: ...
    def swapped(self) -> Ledger: ...
