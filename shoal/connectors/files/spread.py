"""A log in Parquet files, of which each shard reads and keeps a share."""

from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from shoal.cluster.crew import Crew, Site
from shoal.connectors.files.inputs import open_input
from shoal.connectors.files.log import EdgeLog, read_log
from shoal.connectors.files.paths import find_files, is_path
from shoal.connectors.files.reading import EdgeReader, Reading
from shoal.connectors.files.shapes import LOG
from shoal.connectors.files.source import FileSource
from shoal.connectors.files.tables import Progress, Share
from shoal.errors import ShoalError
from shoal.stream.durations import Window
from shoal.stream.spread import SpreadSource

GROUP = "log"


class SpreadLog(EdgeLog):
    """It has no rows here. `source` gives them to a loop, on the shards."""

    def __init__(self, crew: Crew, data: Any, reading: Reading, keep_text: bool) -> None:
        super().__init__()
        paths = [path if "://" in path else str(Path(path).absolute()) for path in find_files(data)]
        self._group = crew.start(GROUP, _Portion, paths, reading, keep_text)
        readers, weightless, spans = zip(*self._group.each(_Portion.outline), strict=True)
        filled = [span for span in spans if span[0]]
        self._size, self.weightless = sum(size for size, _, _ in filled), sum(weightless)
        self.first = min((first for _, first, _ in filled), default=0)
        self.last = max((last for _, _, last in filled), default=0)
        for other in readers[1:]:
            readers[0].join(other)
        self.conclude(readers[0], data)

    def __len__(self) -> int:
        return self._size

    def close(self) -> None:
        with suppress(ShoalError):  # A site that is released closes by itself.
            self._group.each(EdgeLog.close)

    def summaries(self, summary: Any) -> list[Any]:
        return self._group.each(summary)

    def source(self, window: Window) -> SpreadSource:
        return SpreadSource(self._group.crew, partial(_open, window))


class _Portion(EdgeLog):
    def __init__(self, site: Site, paths: list[str], reading: Reading, keep_text: bool) -> None:
        super().__init__()
        self._reader = EdgeReader(LOG, reading, keep_text)
        self._reader.settle(paths)
        # Of changes to a lasting edge at one time the last counts, so lanes follow the files.
        share = Share(site.index, site.crew.count, bool(self._reader.found.kinds.get("lasting")))
        self.fill(self._reader.read_share(paths, None, share))

    def outline(self) -> tuple[EdgeReader, int, tuple[int, int, int]]:
        return self._reader, self.weightless, (len(self), self.first, self.last)


def _open(window: Window, site: Site) -> nullcontext[FileSource]:
    return nullcontext(FileSource(site.held[GROUP], window=window, lane=site.index))


def open_log(
    data: Any,
    reading: Reading,
    crew: Crew | None,
    progress: Progress | None = None,
    keep_text: bool = False,
) -> EdgeLog:
    """`read_log`, but on the shards if there are any and the files are Parquet."""
    if (
        crew
        and is_path(data)
        and ("://" in (first := find_files(data)[0]) or Path(first).is_file())
    ):
        with open_input(first) as file:
            parquet = file.format == "Parquet"
        if parquet:
            return SpreadLog(crew, data, reading, keep_text)
    return read_log(data, reading, progress, keep_text)
