"""One profile from those of many processes, without holding their events."""

from .digest import Digest, digest_of
from .members import Member
from .merging import MergedProfile, merged

__all__ = ["Digest", "Member", "MergedProfile", "digest_of", "merged"]
