"""The Sphinx configuration of the manual, which `make docs` builds."""

from drlinfluids import __version__

project = "drlinfluids"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
autoclass_content = "both"
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
highlight_language = "text"
html_theme = "furo"
html_title = project
html_show_copyright = False
