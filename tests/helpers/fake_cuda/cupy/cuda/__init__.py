import fake_gpu

from cupy.cuda import runtime


class Graph:
    def __init__(self, commands):
        self._commands, self.id = commands, next(fake_gpu.graph_ids)

    def launch(self, stream=None):
        with fake_gpu.lock:
            fake_gpu.bind()
            at_ns = fake_gpu.now_ns()  # The device gets a whole graph at once.
            for command in self._commands:
                fake_gpu.submit((stream or get_current_stream()).ptr, command, at_ns)


class Stream:
    def __init__(self, non_blocking=False, ptr=None):
        self.ptr = runtime.streamCreateWithFlags(int(non_blocking)) if ptr is None else ptr
        self.device_id = runtime.getDevice() if ptr is None else -1
        self._outer = []

    def __cuda_stream__(self):
        return 0, self.ptr

    def __enter__(self):
        self._outer.append(fake_gpu.thread.stream)
        fake_gpu.thread.stream = self
        return self

    def __exit__(self, *_):
        fake_gpu.thread.stream = self._outer.pop()

    def __del__(self, streams=fake_gpu.streams):
        streams.pop(self.ptr, None)

    def synchronize(self):
        runtime.streamSynchronize(self.ptr)

    def begin_capture(self, mode=fake_gpu.RELAXED):
        fake_gpu.stream_at(self.ptr).capture = fake_gpu.Capture(mode)

    def end_capture(self):
        stream = fake_gpu.stream_at(self.ptr)
        capture, stream.capture = stream.capture, None
        if capture.broken:
            raise fake_gpu.CUDARuntimeError(901)
        return Graph(capture.commands)


Stream.null, Stream.ptds = Stream(ptr=0), Stream(ptr=2)


def get_current_stream(device_id=-1):
    return fake_gpu.thread.stream or Stream.null
