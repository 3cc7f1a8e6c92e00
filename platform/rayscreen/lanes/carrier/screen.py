"""Screening photos, video files and streams in one run. Files spread over the executor, and streams stay here."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from rayscreen import cores
from rayscreen.detection.screen import ImageScreening, screen_image
from rayscreen.engine.executor import Executor
from rayscreen.errors import Problem, refuse_options, require
from rayscreen.io import discovery, images, rtsp, storage, video
from rayscreen.io.annotations.pairing import unique_stems
from rayscreen.io.outputs import require_replaceable
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.lanes.carrier.video.masks import Masks, Region
from rayscreen.screening.results import Result
from rayscreen.screening.screener import Screener

_PHOTOS_PER_VIDEO = 100  # as a guess at the work in one


class CarrierScreening(ImageScreening):
    """Screens photos and video. With any video among the inputs, a table gets columns for the events' times."""

    kind = discovery.Kind(
        "an image or a video",
        (*images.KIND.suffixes, *video.SUFFIXES),
        lambda start: images.KIND.recognises(start) or video.KIND.recognises(start),
    )
    screener: CarrierScreener

    def __init__(
        self,
        screener: Screener,
        inputs: Sequence[str],
        out: str | None,
        overwrite: bool,
        *,
        pictures: str | None = None,
        mask: Region | Sequence[Region] = (),
        duration: float | None = None,
    ) -> None:
        super().__init__(screener, inputs, out, overwrite, pictures=pictures)
        self._masks, self._duration_s = Masks.parse(mask), duration
        self._videos = {index for index, name in enumerate(self.inputs) if video.is_video(name)}
        refuse_options("photos", mask=self._masks.regions and len(self._videos) < len(self.inputs))
        refuse_options("files", duration=duration is not None and not self._streams)
        if not self._videos:
            return
        require(storage.suffix(out or "") != ".json", "COCO results have no place for a video; write .jsonl or .csv")
        self.further_columns = ("start_s", "end_s", "alert_s", "best_s")
        stems = unique_stems(f"{_stem(self.inputs[index])}.jpg" for index in sorted(self._videos))
        self._stems = dict(zip(sorted(self._videos), stems))
        self.pictures = [None if index in self._videos else url for index, url in enumerate(self.pictures)]

    def find(self, inputs: Sequence[str]) -> tuple[list[str], list[Problem]]:
        """Return the files, and each stream by a name with no password."""
        found, skipped, self._streams = list[str](), list[Problem](), dict[int, str]()
        for given in inputs:
            if rtsp.is_stream(given):
                self._streams[len(found)] = rtsp.address(given)
                found.append(rtsp.public_name(given))
            else:
                files, others = super().find([given])
                found += [url for url in files if url == given or not _is_own_clip(url)] or [given]
                skipped += others
        return found, skipped

    @property
    def work(self) -> int:
        return len(self.inputs) + (_PHOTOS_PER_VIDEO - 1) * (len(self._videos) - len(self._streams))

    def results(self, executor: Executor) -> Iterator[Result]:
        return self._with_videos(executor) if self._videos else super().results(executor)

    def _with_videos(self, executor: Executor) -> Iterator[Result]:
        from rayscreen.lanes.carrier.video.clip import Watch

        prefixes = self._make_room()
        items = [
            (storage.absolute(name), index in self._videos, prefixes.get(index, self.pictures[index]))
            for index, name in enumerate(self.inputs)
            if index not in self._streams
        ]
        work, reads = partial(_screen_file, self.screener, self._masks), [url for url, *_ in items]
        writes, watches = [self.picture_folder] if self.picture_folder else [], {}
        with ExitStack() as stack:
            with cores.shared(len(self._streams)):
                for index, url in self._streams.items():
                    watch = Watch(self.screener, url, self._masks, self._duration_s, prefixes.get(index), self.on_alert)
                    watches[index] = stack.enter_context(watch)
            reads.append(self.screener.model.card_url)
            done = executor.map("Screening", lambda: work, items, reads=reads, writes=writes, gpu=self.screener.gpu)
            for index in range(len(self.inputs)):
                yield watches[index].result() if index in watches else next(done)
                if index in watches and watches[index].is_interrupted:
                    for watch in watches.values():
                        watch.stop()
            yield from done  # It has no more, but must be run to its end.

    def _make_room(self) -> dict[int, str]:
        """Return how the names of each video's pictures begin, once those of an earlier run are removed."""
        from rayscreen.lanes.carrier.video.recorder import is_recorded, stem_of

        if not self.picture_folder:
            return {}
        folder, stems = storage.absolute(self.picture_folder), set(self._stems.values())
        names = storage.listing(folder, lambda name: stem_of(name) not in stems)[1] if storage.is_folder(folder) else []
        earlier = [storage.join(folder, name) for name in names]
        for url in earlier:
            require_replaceable(url, is_recorded, self.overwrite)
        storage.each(storage.remove, earlier, folder)
        return {index: storage.join(folder, stem) for index, stem in self._stems.items()}


def _stem(name: str) -> str:
    if rtsp.is_stream(name):
        return re.sub(r"[^\w.-]+", "-", name.partition("://")[2]).strip("-.")[:100]
    return storage.stem(name) if storage.suffix(name) in video.SUFFIXES else storage.name(name)


def _is_own_clip(url: str) -> bool:
    return url.endswith(video.FINDINGS_SUFFIX) and video.has_comment(url, images.FINDINGS)


def _screen_file(screener: CarrierScreener, masks: Masks, item: tuple[str, bool, str | None]) -> Result:
    from rayscreen.lanes.carrier.video.clip import screen_clip

    url, is_video, pictures = item
    if is_video:
        return screen_clip(screener, url, video.read_frames(url), masks, pictures=pictures)
    return screen_image(screener, (url, pictures))[0]
