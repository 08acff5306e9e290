"""Looks up the text of the ids that have a slot, but only once a compiled program uses one as a `str`."""

import ctypes
import threading
import weakref

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import Callback, call_back
from vertexflow.engine.columns.by_kind import make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.partition.partition import Partition
from vertexflow.model.kinds import Text


class IdTexts(Frame):
    """One thread reads the texts through this."""

    is_filled = Counter()  # 0 or 1
    texts: Column  # by slot
    fill: int  # the address of the callback

    @engine_code
    def at(self, slot: int) -> object:
        if not self.is_filled:
            self.is_filled = call_back(self.fill)
            if not self.is_filled:
                raise ConnectionError("the text of the ids could not be fetched")
        return self.texts[slot]


class IdTextSource:
    """This fills the column when the first thread asks for it."""

    def __init__(self, partition: Partition, codec: Codec) -> None:
        self._ids, self._ranks = partition.ids, partition.layout.ranks
        self._texts = make_column(Text(), 0, codec, "an id")
        self._texts.lend()
        self._texts.let_grow()
        self._lock, self._is_filled = threading.Lock(), False
        self.failure: BaseException | None = None  # which compiled code can't pass on
        source = weakref.proxy(self)
        self._callback = Callback(lambda: source._fill())

    def frame(self) -> IdTexts:
        """Returns the frame for one more thread."""
        frame = IdTexts(texts=self._texts, fill=ctypes.cast(self._callback, ctypes.c_void_p).value)
        vars(frame)["_source"] = self  # which keeps the callback alive
        return frame

    def _fill(self) -> int:
        with self._lock:
            try:
                if not self._is_filled:
                    self._texts.grow(len(self._ranks))
                    self._texts.put(slice(0, len(self._ranks)), self._ids.decode(self._ranks))
                    self._is_filled = True
            except BaseException as error:
                self.failure = error
            return int(self._is_filled)
