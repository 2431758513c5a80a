from collections.abc import Callable
from types import ModuleType

available_levels: Callable[[], tuple[str, ...]]
kernel: Callable[[str, str, int], ModuleType]

def current_level() -> str: ...
