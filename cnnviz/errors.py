"""The one exception that a user's input can cause."""


class CnnvizError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows in place of a traceback, which would bury the message."""
        return [str(self)]


class DownloadError(CnnvizError):
    """A file that is not at hand, and could not be fetched."""

    def _render_traceback_(self) -> list[str]:
        skip = "In the course, you can skip a section that needs a download: no other relies on it."
        return [str(self), skip]
