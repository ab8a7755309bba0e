"""The Picture record, with its notebook representation and file export."""

import base64
import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

from ...errors import CnnvizError
from ...files import FilePath, atomic_write
from . import theme

MAX_PNG_PIXELS = 200_000_000
# Inside an <img>, this query follows the color scheme of the page around it.
_DARK_STYLE = (
    f"<style>@media (prefers-color-scheme:dark){{svg:root{{filter:{theme.DARK_FILTER}}}}}</style>"
)
_PDF_SOURCE = b"#set page(width: auto, height: auto, margin: 0pt)\n#image(bytes(sys.inputs.svg))"


@dataclass(frozen=True, repr=False, eq=False)
class Picture:
    base_svg: str  # `svg`, without any hover layer that is drawn on demand
    text: str  # the text form, for terminals and tests
    alt: str = ""  # a summary for screen readers, where `text` is too long to serve
    render_full_svg: Callable[[], str] | None = None  # None if `base_svg` lacks nothing

    @cached_property
    def svg(self) -> str:
        return self.render_full_svg() if self.render_full_svg else self.base_svg

    def __reduce__(self) -> tuple[Any, ...]:
        return Picture, (self.svg, self.text, self.alt)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Picture) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(self.svg)

    @property
    def size(self) -> tuple[float, float]:
        """The width and height in CSS pixels."""
        match = re.search(r' width="([\d.]+)(pt)?" height="([\d.]+)', self.base_svg)
        scale = 4 / 3 if match and match[2] else 1
        return (scale * float(match[1]), scale * float(match[3])) if match else (0, 0)

    @property
    def min_width(self) -> int:
        """The minimum display width in pixels."""
        return round(theme.MIN_DISPLAY_SCALE * self.size[0])

    @property
    def html(self) -> str:
        """An image tag. Unlike inline SVG, JupyterLab shows it in an untrusted notebook."""
        data = base64.b64encode(self.svg.replace(">", f">{_DARK_STYLE}", 1).encode()).decode()
        alt = html.escape(self.alt or self.text)
        style = f"min-width: {self.min_width}px"
        return f'<img alt="{alt}" style="{style}" src="data:image/svg+xml;base64,{data}">'

    def png(self, scale: float = 2) -> bytes:
        """Rasterize to PNG bytes, with `scale` image pixels per CSS pixel."""
        import resvg_py

        *_, width, height = map(float, fromstring(self.svg).attrib["viewBox"].split())
        if not (min(width, height) * scale >= 1 and width * height * scale**2 <= MAX_PNG_PIXELS):
            raise CnnvizError(
                f"At scale {scale} the PNG would be {width * scale:,.0f} × {height * scale:,.0f} "
                f"pixels; it can have 1 to {MAX_PNG_PIXELS:,}. Change the scale, or save as .svg."
            )
        # The LastResort font beside them would replace a whole line that has one missing glyph.
        fonts = sorted(map(str, _get_font_directory().glob("DejaVuSans*.ttf")))
        return resvg_py.svg_to_bytes(svg_string=self.svg, zoom=scale, dpi=96, font_files=fonts)

    def pdf(self) -> bytes:
        """Convert to a one-page vector PDF, with selectable text and embedded fonts."""
        import typst

        inputs = {"svg": self.svg}  # passed as data, so that no text is parsed as Typst
        compile_pdf: Any = typst.compile  # its annotations reject bytes as the source
        return bytes(
            compile_pdf(_PDF_SOURCE, sys_inputs=inputs, font_paths=[_get_font_directory()])
        )

    def save(self, path: FilePath, scale: float = 2) -> None:
        """Write an SVG, PNG or PDF file, selected by the suffix of `path`."""
        encoders: dict[str, Callable[[], bytes]] = {
            ".svg": self.svg.encode,
            ".png": lambda: self.png(scale),
            ".pdf": self.pdf,
        }
        if (suffix := Path(path).suffix.lower()) not in encoders:
            raise CnnvizError(
                f"Cannot save a picture as {path}. End the name in .svg, .png or .pdf."
            )
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(encoders[suffix]())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {"text/html": self.html, "text/plain": self.text}

    def __repr__(self) -> str:
        return self.text


def _get_font_directory() -> Path:
    """Return the directory of matplotlib's DejaVu fonts, which end the theme's font lists."""
    import matplotlib

    return Path(matplotlib.get_data_path(), "fonts", "ttf")


def fit_slide(draw_at_width: Callable[[int], Picture]) -> Picture:
    """Return the smallest of the 16:9 pictures that `draw_at_width` gives for a range of widths.

    On a slide, the smallest picture is magnified most, and so has the largest text.
    """
    width = theme.WIDTH
    best = draw_at_width(width)
    while (width := round(1.1 * width)) < best.size[0]:
        best = min(draw_at_width(width), best, key=lambda picture: picture.size)
    return best
