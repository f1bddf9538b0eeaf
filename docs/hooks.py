"""Adapt the pages, which are also read in the repository, to the site that MkDocs builds."""

import re


def on_page_markdown(markdown, page, **_):
    """The site holds no source files, so a link out of docs/ becomes the path that it names."""
    outside = r"\.\./" * (page.file.src_uri.count("/") + 1)
    return re.sub(rf"\[[^]]*\]\({outside}([^)]*)\)", r"`\1`", markdown)
