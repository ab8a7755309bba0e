"""An upload button. Jupyter drops any message over 10 MB, so a file is sent in chunks."""

from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from anywidget import AnyWidget
from traitlets import Unicode

from ..drawing.kit.svg import Canvas
from ..errors import CnnvizError
from .panel import Panel

MAX_UPLOAD_BYTES, CHUNK_BYTES = 200_000_000, 2_000_000
_NO_FILE = "No file yet."


class Upload(AnyWidget):
    _esm, _css = Path(__file__).with_suffix(".js"), Panel._css
    status = Unicode(_NO_FILE).tag(sync=True)
    picture = Canvas().to_picture(1, 1, "An upload button")  # for a page with no kernel
    _ipython_display_: Any = Panel._ipython_display_

    def __init__(self) -> None:
        super().__init__()
        self.selection: dict[str, Any] = {}  # the file's name, size and request_id
        self.content = bytearray()
        self.on_msg(lambda _, message, chunks: self.handle_message(message, chunks))

    @property
    def file(self) -> BytesIO | None:
        """The latest file, for `load_corpus`. None if there is no upload, or it was cleared."""
        if not self.selection:
            return None
        if len(self.content) < self.selection["size"]:
            raise CnnvizError(self.status)
        file = BytesIO(self.content)
        file.name = self.selection["name"]
        return file

    def clear(self) -> None:
        """Discard the file, as the Clear button does."""
        self.selection, self.content, self.status = {}, bytearray(), _NO_FILE

    def handle_message(self, message: dict[str, Any], chunks: list[memoryview]) -> None:
        """Handle a "select", "chunk", "interrupt" or "clear" event from upload.js."""
        event = message["event"]
        if event == "clear":
            self.clear()
        elif event == "select":
            self.selection, self.content = message, bytearray()
        request_id = self.selection.get("request_id")
        if request_id is None or message.get("request_id", request_id) != request_id:
            return  # a late message about an earlier file
        self.content += b"".join(chunks)
        name, size, start = self.selection["name"], self.selection["size"], len(self.content)
        if size > MAX_UPLOAD_BYTES:
            self.status = f"{name} is over {MAX_UPLOAD_BYTES / 1e6:.0f} MB. Give its path instead."
        elif start >= size:
            self.status = f"{name} has arrived: {size:,} bytes."
        elif event == "interrupt":  # if another tab is still sending, its next chunk resumes
            self.status = (
                f"{name} was interrupted at {start / size:.0%}. Upload it again, or clear it."
            )
        else:
            self.status = f"{name} is still arriving: {start / size:.0%}. Wait for the rest."
            self.send({"request_id": request_id, "start": start, "stop": start + CHUNK_BYTES})


@cache  # so that running its cell again does not discard the file
def upload() -> Upload:
    """Return a button that uploads a file of up to 200 MB to the kernel, as its `.file`."""
    return Upload()
