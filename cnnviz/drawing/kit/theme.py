"""The colors and fonts that every picture shares.

The axis colors have enough contrast for text, and stay distinct under red-green color blindness.
Chart series mostly use the Okabe-Ito palette. Color is never the only cue: an axis also has its
letter, and an error its message.
"""

from functools import lru_cache

BACKGROUND = "#ffffff"
PANEL = "#f5f7fa"
BORDER = "#d5dae1"
CONNECTOR = "#9aa4b1"
MUTED = "#5d6775"
FOREGROUND = "#1c2430"
HIGHLIGHT = "#ffe58a"  # background of changed or hovered elements
ERROR = "#c4122f"

AXIS_COLORS = {
    "N": "#22262c",
    "L": "#006fd6",
    "D": "#008259",
    "F": "#b85400",
    "C": "#8a2a7a",
    "V": "#594400",
}
CELL_COLORS = {"L": "#a3cff2", "D": "#96d9c0", "F": "#fbc780", "C": "#e6aed6", "V": "#d6c9a8"}
POSITIVE, NEGATIVE = "#0067b1", "#c75b00"  # the two ends of a signed scale
SERIES_COLORS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#4d5561",
    "#7a6a00",
)

# The dark theme is this CSS filter, which inverts lightness and keeps hue. panel.css has it too.
DARK_FILTER = "invert(0.93) hue-rotate(180deg) saturate(1.3)"

# DejaVu comes last, and with matplotlib, so a PNG has text on a machine with no other font.
SANS_FONTS = "Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', sans-serif"
MONO_FONTS = "Menlo, Consolas, 'Liberation Mono', 'DejaVu Sans Mono', monospace"

WIDTH = 900  # of a notebook's output on a laptop, in pixels
MIN_WIDTH = 360  # of a picture that is laid out for a phone
PRESET_WIDTHS = (WIDTH, 600, MIN_WIDTH)  # of the pictures that the site draws in advance
MIN_DISPLAY_SCALE = 0.85  # a narrower container scrolls, so that text stays legible


def select_width(available_width: int) -> int:
    """Return the width to draw at, in a container of `available_width` pixels."""
    return max(available_width, MIN_WIDTH) if available_width < MIN_DISPLAY_SCALE * WIDTH else WIDTH


def select_preset_width(width: int) -> int:
    """Return the largest preset width whose picture can be scaled down to `width`."""
    return next(preset for preset in PRESET_WIDTHS if MIN_DISPLAY_SCALE * preset <= width)


def is_narrow(width: int) -> bool:
    """Return whether a picture of this `width` uses its layout for a phone."""
    return width < WIDTH


def get_axis_color(letter: str) -> str:
    return AXIS_COLORS.get(letter, MUTED)


@lru_cache(maxsize=1024)
def tint_color(color: str, strength: float) -> str:
    """Blend `color` with white: `strength` 0 gives white, and 1 gives `color`."""
    strength = min(max(strength, 0.0), 1.0)
    channels = bytes.fromhex(color[1:])
    return "#" + bytes(round(255 - (255 - value) * strength) for value in channels).hex()


def get_diverging_color(value: float) -> str:
    """Map `value` in [−1, 1] to a fill that is light enough for FOREGROUND text."""
    return tint_color(POSITIVE if value >= 0 else NEGATIVE, 0.6 * min(abs(value), 1))
