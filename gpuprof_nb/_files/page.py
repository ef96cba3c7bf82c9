"""A profile as the content of a .html file."""

from .._analysis.ranks import MergedProfile
from .._profile import Profile


def page_of(profile: Profile) -> bytes:
    if isinstance(profile, MergedProfile):
        from .._views.ranks_html import ranks_page

        page = ranks_page(profile)
    else:
        from .._views.timeline import timeline_page

        page = timeline_page(profile)
    return page.encode("utf-8", "replace")
