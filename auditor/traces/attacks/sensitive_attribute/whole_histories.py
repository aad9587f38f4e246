"""The channels of whole histories, where the sample holds only a part of some.

They are read in batches of whole users and kept on disk, so memory holds one batch or one block of features.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from auditor.traces.attacks.sampling.sampler import Sampler
from auditor.traces.attacks.sensitive_attribute.channels import Channel
from auditor.traces.attacks.sensitive_attribute.families import Batches, ChannelKey, channels_of
from auditor.traces.attacks.sensitive_attribute.observations import ObservedUsers
from auditor.traces.attacks.sensitive_attribute.queries import queries_of

if TYPE_CHECKING:
    from auditor.traces.trace import Trace


@contextmanager
def whole_histories(trace: Trace, sampler: Sampler, seen: ObservedUsers) -> Iterator[Batches]:
    """Provide all channels of the sampled users, without thinning."""
    tables = {name: trace.dynamic[name] for name in seen.queries.accesses}
    with TemporaryDirectory(dir=trace.engine.folder) as folder:
        batches: list[_StoredChannels] = []
        for events, samples in sampler.batches(tables):
            queries = queries_of(events, samples, seen.activity.sizes, seen.user_of)
            rows = {name: table.row_counts(seen.users) for name, table in queries.accesses.items()}
            in_batch = np.bincount(queries.user, minlength=seen.users) > 0
            channels = {
                key: channel.where(in_batch.repeat(channel.counts)) if key.owner == "user" else channel
                for key, channel in channels_of(seen, queries, {**seen.rows, **rows}).items()
            }
            batches.append(_StoredChannels(Path(folder, str(len(batches))), channels))
        yield batches


class _StoredChannels(Mapping[ChannelKey, Channel]):
    """Channels in a file, which is mapped into memory only while one of them is in use."""

    def __init__(self, path: Path, channels: Mapping[ChannelKey, Channel]) -> None:
        self._path, self._places = path, dict[ChannelKey, list[slice]]()
        places: dict[int, slice] = {}  # most channels share their array of users
        with path.open("wb") as file:
            file.write(bytes(4))  # an empty file cannot be mapped
            for key, channel in channels.items():
                arrays = [channel.user, channel.counts, channel.code, channel.is_new]
                for array in arrays:
                    if array is not None and id(array) not in places:
                        start = file.tell() // 4
                        file.write(array.astype(np.int32, copy=False).data)
                        places[id(array)] = slice(start, start + len(array))
                self._places[key] = [places[id(array)] for array in arrays if array is not None]

    def __getitem__(self, key: ChannelKey) -> Channel:
        numbers = np.asarray(np.memmap(self._path, np.int32, "r"))
        user, counts, code, *is_new = (numbers[place] for place in self._places[key])
        return Channel(user, counts, code, is_new[0] > 0 if is_new else None)

    def __iter__(self) -> Iterator[ChannelKey]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
