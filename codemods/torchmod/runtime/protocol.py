"""What passes between torchmod and a run: the job going in, and the records coming out.

Both sides import this module, so it needs nothing but the standard library.
"""

import signal
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Device = Literal[
    "cpu", "cpu-reference", "emulated", "reference", "real", "real-reference",
    "mps", "mps-reference", "real-mps", "real-mps-reference",
]  # fmt: skip
"""Where a run computes: with no GPU, on emulated or real CUDA, or on an emulated or real Mac.

The first of each pair is for rewritten code. The second is for the code that it is compared with, and lets
PyTorch 0.3's idioms work. There the emulator is tolerant, and for `cpu-reference` it reports no GPU.
"""

TaskRequest = tuple[str, dict[str, Any]]
"""The name of a class in `tasks.py` and its fields, as in `("CallFunction", {"function": "small"})`.

Or `SHELL`, with the fields `command` and `cpu`. Then each Python that it starts gets a task of its own.
"""

SHELL = "Shell"

Control = tuple[str, ...]
"""What a control run changes, if anything: a name from `determinism/controls.py`, and its arguments."""

Range = tuple[int, int, int, int]
"""Line, column, end line and end column, as `ast` counts them."""

Numbers = tuple[tuple[float, ...], float, int]
"""The `numbers`, `scale` and `nans` of a `Leaf`."""

Kind = Literal["tensor", "array", "number", "flag", "text", "other"]

HowEnded = Literal["finished", "steps", "full", "crashed", "timeout", "misloaded"]
"""`steps`: it was stopped by `--steps`. `full`: it was stopped by the size of its records. `misloaded`: it
imported a rewritten module from the original folder, and not from the scratch copy."""

MAIN = "main"
"""The name of the first process's record file. A forked child appends its number to its parent's."""

PYTHON = "python"
"""With a number, the name of a Python that a command started. One that another started has its name first."""

SIZE = "size of "
"""The start of the choices that hold for one script only, since another may mean more by the same option."""

FULL_SIZE = 32
"""Up to this many numbers are recorded as they are; more are summarised."""


@dataclass(frozen=True)
class Job:
    """One run of one fixture. `cwd` and the keys of `probes` lie in `tree`."""

    task: TaskRequest
    file: str
    """The fixture's file, relative to `cwd`."""
    cwd: str
    environment: dict[str, str]
    device: Device
    legacy: bool
    """Whether `async=` and `.data[0]` work as they once did."""
    tree: str
    """The scratch copy. It holds each original path below itself, so `/a/b` is `<tree>/a/b`."""
    project: str
    """The original folder, which the run must leave alone."""
    rewritten: list[str]
    """The original files that the patch changes, which the run must not load."""
    probes: dict[str, list[tuple[int, Range]]]
    """For each file, the number and place of every rewrite in it."""
    records: str
    """The folder for the record files."""
    steps: int | None
    timeout: float
    clock: float
    """The time of day at which every run believes that it starts."""
    synthetic_data: bool = False
    excused: dict[str, list[Range]] = field(default_factory=dict)
    """For each file, the code of the withheld rewrites. It works as it once did, and on any device."""
    questions: dict[str, list[tuple[int, Range]]] = field(default_factory=dict)
    """For each file, the number and place of every expression whose values the analysis would like."""
    watched: bool = False
    """A crash is to come with its `Scene`. No rewrite is probed."""
    attempt: int = 1
    """From the second on, threads and child processes are delayed at random."""
    control: Control = ()
    writable: list[str] = field(default_factory=list)
    """The user's folders that the run may really write to."""
    mirrored: list[str] = field(default_factory=list)
    """The folders that `tree` holds whole: the project, and often the home."""
    guarded: bool = False
    """The kernel is to refuse every other write."""
    network: bool = True
    memory: int | None = None
    """The bytes that any one process of the run may hold."""
    choices: dict[str, Any] | None = None
    """For a short run, how its loops are cut and what its stand-ins are like: see `short/choices.py`."""
    fitting: bool = False
    """The short run may make new choices, and is compared with no other."""


class Place(NamedTuple):
    """A line of the user's code, by its original path."""

    path: str
    line: int


class Leaf(NamedTuple):
    """A summary of one tensor, array or plain value inside a recorded value."""

    path: str
    kind: Kind
    dtype: str = ""
    shape: tuple[int, ...] = ()
    numbers: tuple[float, ...] = ()
    scale: float = 0.0
    """The root mean square of the finite elements."""
    nans: int = 0
    text: str = ""
    device: str = ""
    grad: bool = False
    blank: bool = False
    """Its memory was allocated and never written."""

    def with_numbers(self, numbers: Numbers) -> "Leaf":
        """As `_replace` would, in a third of the time."""
        return Leaf._make(self[:4] + numbers + self[7:])


class Event(NamedTuple):
    """A value that the program computed. The events of one channel are compared in order."""

    channel: str
    place: Place | None
    leaves: tuple[Leaf, ...]
    cuda: bool | None = None
    """At a rewrite, whether it handled a CUDA value; None if it has no value to tell by."""


class Pattern(NamedTuple):
    """An event of one leaf, which `Repeat`s refer to by this number. It does not count as one itself."""

    number: int
    event: Event


Repeat = tuple[int, Numbers]
"""An event like a `Pattern`'s but for its numbers. A plain tuple is much faster to write and read."""


class Moved(NamedTuple):
    """What this rewrite made on the CPU has since reached CUDA."""

    probe: int


class Tolerated(NamedTuple):
    """An error that the run got past: a reference run by its tolerance, any other by catching it."""

    place: Place
    message: str = ""
    """What CUDA says there; empty for a legacy idiom."""


class Sighting(NamedTuple):
    """One sort of value that the expression of a question had."""

    question: int
    kind: Literal["tensor", "module", "int", "size", "data", "other"]
    cuda: bool = False
    dtype: str = ""
    rank: int = 0


class Loaded(NamedTuple):
    """A file of the user's was imported."""

    path: str


class Doubted(NamedTuple):
    """The value of this rewrite was a stand-in, or an error passed through it and was swallowed."""

    probe: int


class Refused(NamedTuple):
    """What a child process or a C library said when it was not allowed something."""

    message: str


class TooLarge(NamedTuple):
    """The run was stopped, as at a timeout, since a process took more than `Job.memory`."""

    gigabytes: float


class Synthetic(NamedTuple):
    """A data set was made up."""

    name: str


class StandIn(NamedTuple):
    """Something took the place of the real thing in a short run."""

    text: str
    """For the report, as in "visdom: a package that does nothing"."""
    guessed: bool = False
    """Its dtype or shape is a guess, where the real thing has its own."""
    fault: str = ""
    """It hides this error of the script's own, which a real run would probably meet."""


class Absent(NamedTuple):
    """A short run wanted to read this file or folder, by its original path, and there is none."""

    path: str


class Saved(NamedTuple):
    """`torch.save` wrote this file, by its original path."""

    path: str


class Chosen(NamedTuple):
    """A fitting run made a choice that later runs are to keep."""

    key: str
    value: Any


class Restarted(NamedTuple):
    """A fitting run is to be made again, with what it has chosen."""


LIKELY, POSSIBLE, UNLIKELY = 0, 5, 10


class Retry(NamedTuple):
    """Other choices that may get a fitting run further."""

    changes: dict[str, Any]
    rank: float
    """The lowest is tried first. From `UNLIKELY` on, only after the rules have tried to repair the crash."""
    leaves_out: bool = False
    """It does without the code that crashed, so it must not be a rewrite that did."""


class Covered(NamedTuple):
    """How many of the user's statements a fitting run reached."""

    statements: int


class Stepped(NamedTuple):
    """Training took a step."""


class Site(NamedTuple):
    """An expression of the user's code, by its original path."""

    path: str
    range: Range


class Glimpse(NamedTuple):
    """What is kept of a value. `Operand`, in the analysis, explains the fields."""

    type: str
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    dtype: str = ""
    grad: bool = False
    number: float | None = None
    maker: Site | None = None


class Scene(NamedTuple):
    """What a watched run saw when an error was raised."""

    error: str
    """With its whole message."""
    stack: tuple[Site, ...]
    """The user's code that was running, innermost first. Empty before Python 3.11, which gives no columns."""
    values: dict[Site, Glimpse]
    """The last value of each expression."""


class Crash(NamedTuple):
    """An uncaught error, at the innermost frame of the user's code."""

    error: str
    place: Place | None = None
    range: Range | None = None
    not_loaded: bool = False
    """A model needs an import that failed, or a name from a part of its module that was not run."""
    caught: bool = False
    """The program caught it after all, but never took up its work again."""
    stray: tuple[str, Place] | None = None
    """For a device error, the tensor at fault, as in "the cpu tensor `self.mask`", and where it was made."""
    scene: Scene | None = None
    misses_peer: bool = False
    """Another rank never came, or went away. If that one crashed, its error is the one to report."""


class Caught(NamedTuple):
    """An error cut the work of a model short. The program caught it, and went on."""

    crash: Crash


class Worked(NamedTuple):
    """The user's code made or used a tensor."""


class MadeOptimizer(NamedTuple):
    """The program set out to train."""


class SkippedTest(NamedTuple):
    """pytest or unittest left a test out, as one that needs a GPU."""


class Concurrent(NamedTuple):
    """Work was done in a thread or a child process that may finish early or late."""


class Rank(NamedTuple):
    """This process is one of several that make up a distributed program."""

    number: int


class Move(NamedTuple):
    """A call such as `x.to(device)` ran."""

    site: str
    crossed: bool
    """It took its tensor from the CPU to the GPU, or back."""
    place: Place
    range: Range | None


class Ending(NamedTuple):
    """The last record of the first process, or of a child that crashed."""

    how: HowEnded
    crash: Crash | None = None
    used_cuda: bool = False
    exited: bool = False
    """It ended by `sys.exit`."""
    last_line: str = ""
    """The last line that it printed, on either stream."""


def ending_by_exit_code(code: int) -> Ending:
    """For a process that recorded none."""
    if code < 0:
        return Ending("crashed", Crash(f"the process was killed: {signal.strsignal(-code)}"))
    if code > 0:
        return Ending("crashed", Crash(f"the process exited with code {code}"), exited=True)
    return Ending("finished")


class Recipe(NamedTuple):
    """What the search for a way to build and call one class came to."""

    number: int
    """The position of the class in the request."""
    state: Literal["begun", "no model", "stuck", "found"]
    source: str = ""
    """A function for the fixtures file; when stuck, the one that got furthest."""
    cpu_source: str = ""
    """The same with the model's own CUDA switches off."""
    stages: tuple[str, ...] = ()
    """The stages of the exercise that the code gets through."""
    crash: Crash | None = None
    """Why it is stuck, or why a stage is left out."""
    classes: tuple[tuple[str, str], ...] = ()
    """The file and name of each of the user's classes of which an instance was called."""


Remark = (
    Caught
    | Worked
    | MadeOptimizer
    | SkippedTest
    | Concurrent
    | Rank
    | Move
    | Refused
    | TooLarge
    | Moved
    | Tolerated
    | Sighting
    | Scene
    | Loaded
    | Doubted
    | Synthetic
    | StandIn
    | Absent
    | Saved
    | Chosen
    | Restarted
    | Retry
    | Covered
    | Stepped
    | Recipe
)
"""What a run records besides the values that are compared."""
Record = Event | Ending | Remark
