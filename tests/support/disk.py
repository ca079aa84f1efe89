"""A disk that fills up."""

import resource
import signal


class Disk:
    """After `fill`, no file can grow past `room` bytes until the block ends."""

    def __enter__(self):
        self._limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        self._handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        return self

    def fill(self, room):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, self._limits[1]))

    def __exit__(self, *_):
        resource.setrlimit(resource.RLIMIT_FSIZE, self._limits)
        signal.signal(signal.SIGXFSZ, self._handler)
