"""The browser's replacement for a function that needs torch or matplotlib."""

from typing import Any

from cnnviz.errors import CnnvizError


class LookupTable(dict[tuple[Any, ...], Any]):
    """A function's precomputed results, keyed by its arguments, and callable like the function."""

    @staticmethod
    def create_key(*arguments: Any, **options: Any) -> tuple[Any, ...]:
        return *arguments, *sorted(options.items())

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if (key := self.create_key(*arguments, **options)) not in self:
            raise CnnvizError(
                "This size needs PyTorch. Try it in JupyterLab, or type a smaller one."
            )
        result = self[key]
        if isinstance(result, CnnvizError):
            raise result
        return result
