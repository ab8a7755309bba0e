"""The display protocol that renders a record as a picture in a notebook."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from .errors import CnnvizError

if TYPE_CHECKING:
    from .drawing.kit.picture import Picture


class Drawable:
    """A record that `draw` can render.

    `drawn_by` names the drawing function, as "module:function". It is resolved at call time, so
    that records do not import the drawing code.
    """

    drawn_by: ClassVar[str]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return draw(self)._repr_mimebundle_(**options)

    def __str__(self) -> str:
        return draw(self).text

    __repr__ = __str__  # for records whose fields are too long to list


def draw(record: Drawable, **options: Any) -> "Picture":
    """Return a record's picture, which has `.svg`, `.text` and `.save(path)`.

    A flow and an explanation take `wide=True`, for a 16:9 slide. A flow also takes `depth`, the
    levels of modules to show, and `notes=False`, for the diagram alone. An explanation takes the
    `layer` and `head` of its attention.
    """
    if unknown_options := sorted(options.keys() - list_draw_options(record)):
        raise CnnvizError(
            f"The picture of a {type(record).__name__} has no option {unknown_options[0]!r}."
        )
    picture: Picture = resolve_name(record.drawn_by)(record, **options)
    return picture


def list_draw_options(record: Drawable) -> list[str]:
    """Return the names of the options that `draw` accepts for `record`."""
    if not isinstance(record, Drawable):
        raise CnnvizError(
            f"A {type(record).__name__} has no picture. Draw the result of a call such as "
            "shapes(arch), trace(module, ids) or explain(clf, text)."
        )
    return list(resolve_name(record.drawn_by).__kwdefaults__ or ())
