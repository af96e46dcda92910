"""Rendering of the Jinja templates that ship with the package."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jinja2

from drlinfluids.common.filesystem import get_data_directory


def create_template_environment(filters: Mapping[str, Callable[..., str]]) -> jinja2.Environment:
    """Return a Jinja environment for the ``templates`` directory, in which an undefined variable is an error.

    Args:
        filters: Additional Jinja filters by name.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(get_data_directory("templates")),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    return environment


def render_template(template_name: str, /, **variables: Any) -> str:
    """Render a template that uses only Jinja's built-in filters.

    Args:
        template_name: The path in the ``templates`` directory, without the suffix ``.j2``.
        **variables: The template's variables.
    """
    return _get_default_environment().get_template(f"{template_name}.j2").render(variables)


@cache
def _get_default_environment() -> jinja2.Environment:
    return create_template_environment({})
