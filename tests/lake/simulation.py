"""Run real jobs against one in-memory store, one file operation at a time, in a seeded order."""

import random
import threading

import fsspec


class Killed(BaseException):
    pass


class Job(threading.Thread):
    def __init__(self, world, action, operations_to_live):
        super().__init__(daemon=True)
        self.world, self.action, self.operations_to_live = world, action, operations_to_live
        self.turn = threading.Semaphore(0)
        self.done, self.error = False, None

    def run(self):
        self.turn.acquire()
        try:
            self.action()
        except BaseException as error:
            self.error = error
        self.done = True
        self.world.turn.release()


class World:
    current = None

    def __init__(self, seed, store="objects"):
        self.dice = random.Random(seed)
        self.names = random.Random(seed)  # for the tokens, by which a tie between claims is broken
        self.files, self.clock = {}, 0
        self.turn = threading.Semaphore(0)
        self.fault_rate, self.store = 0, store
        self.confirmed_labels, self.judged_old = set(), set()
        self.on_put, self._is_watching = lambda path: None, False
        World.current = self

    def put(self, path, content):
        self.clock += 1
        self.files[path] = content, self.clock
        self._is_watching = True  # so that it may read the store without taking turns
        try:
            self.on_put(path)
        finally:
            self._is_watching = False

    def operation(self, act):
        """Wait for this job's turn. A fault comes before the store acts, or after: a lost reply."""
        job = threading.current_thread()
        if self._is_watching or not isinstance(job, Job):
            return act()
        self.turn.release()
        job.turn.acquire()
        job.operations_to_live -= 1
        if job.operations_to_live < 0:
            raise Killed
        if self.dice.random() < self.fault_rate:
            if self.dice.random() < 0.7:
                act()
            raise OSError("injected fault")
        return act()

    def start(self, action, operations_to_live=float("inf")):
        job = Job(self, action, operations_to_live)
        job.start()
        return job

    def advance(self, job, operations):
        while operations and not job.done:
            operations -= 1
            job.turn.release()
            self.turn.acquire()


class Folders(fsspec.AbstractFileSystem):
    """Lists one folder at a time, as SFTP does."""

    protocol = "folders"

    def _operate(self, path, act):
        return World.current.operation(lambda: act(World.current.files, self._strip_protocol(path)))

    @staticmethod
    def _info(files, path):
        if path not in files:
            raise FileNotFoundError(path)
        return {"name": path, "type": "file", "size": len(files[path][0]), "etag": files[path][1]}

    def info(self, path, **_):
        return self._operate(path, self._info)

    def isdir(self, path):
        return True

    def ls(self, path, **_):
        def entries(files, top):
            names = {f"{top}/{p[len(top) + 1 :].partition('/')[0]}" for p in files if p.startswith(top + "/")}
            return [self._info(files, n) if n in files else {"name": n, "type": "directory"} for n in sorted(names)]

        return self._operate(path, entries)

    def cat_file(self, path, start=None, end=None):
        return self._operate(path, lambda files, p: self._info(files, p) and files[p][0][start:end])

    def pipe_file(self, path, value, mode="overwrite"):
        def write(files, name):
            if mode == "create" and name in files:
                raise FileExistsError(name)
            World.current.put(name, value)

        self._operate(path, write)

    def rm_file(self, path):
        self._operate(path, lambda files, name: files.pop(name, None))


class Objects(Folders):
    protocol = "objects"

    def find(self, path, **_):
        return self._operate(
            path, lambda files, top: {p: self._info(files, p) for p in files if p.startswith(top + "/")}
        )


class Tearing(Objects):
    """Has no exclusive create, and a file is there before all its bytes are."""

    protocol = "tearing"

    def pipe_file(self, path, value, mode="overwrite"):
        super().pipe_file(path, value[: World.current.dice.choice([0, 0, 3, len(value) // 2])])
        super().pipe_file(path, value)


for store in (Folders, Objects, Tearing):
    fsspec.register_implementation(store.protocol, store)
