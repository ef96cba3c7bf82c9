"""Finds a framework's objects in this process, without importing the framework."""

import gc
import sys
from itertools import chain, compress, starmap, tee
from typing import Any


def instances(module: str, *classes: str) -> list[Any]:
    names = getattr(sys.modules.get(module), "__dict__", {})
    kinds = [names[name] for name in classes if name in names]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    if not kinds:
        return []
    # No Python runs while all objects are held, as another thread could then not finish a tuple.
    listings = tee(starmap(gc.get_objects, [()]), 3)
    objects, again = map(chain.from_iterable, listings[:2])
    found = compress(objects, map({*map(id, kinds)}.__contains__, map(id, map(type, again))))
    # The listing has these iterators too, and that cycle would keep the user's objects alive.
    return list(chain(found, filter(None, map(list.clear, listings[2]))))
