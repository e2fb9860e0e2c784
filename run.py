"""Set up a virtual environment for this checkout, and run something in it. Python is all that it needs.

  python run.py problems [ARGUMENTS]   solve the worked problems, as `python -m problems` does
  python run.py test [ARGUMENTS]       run the tests; the arguments go to pytest
  python run.py lowest [ARGUMENTS]     run the tests on the lowest versions that pyproject.toml allows

The environment is .venv (.venv-lowest for `lowest`), or the folder named in CONVEXREG_VENV.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
OLDEST_PYTHON = (3, 11)

# Byte-compiling every dependency would double the time of the first run.
PIP = ["-m", "pip", "install", "--quiet", "--no-compile"]
UV_LOWEST = ["-m", "uv", "pip", "install", "--quiet", "--upgrade", "--resolution", "lowest-direct"]
OLD_PYPARSING = "pyparsing==3.2.*"  # later ones warn about how the oldest matplotlib calls them
PYTEST = ["-m", "pytest", "--numprocesses", "2"]

# For each command: the steps that install it, and what it runs, as arguments of the environment's Python.
COMMANDS = {
    "problems": ([[*PIP, "--editable", "."]], ["-m", "problems"]),
    "test": ([[*PIP, "--editable", ".[test]"]], PYTEST),
    "lowest": ([[*PIP, "uv"], [*UV_LOWEST, OLD_PYPARSING, "--editable", ".[test]"]], PYTEST),
}


def prepare(command: str) -> Path:
    """The environment's Python, with what the command needs. A changed pyproject.toml installs again."""
    default = ROOT / (".venv-lowest" if command == "lowest" else ".venv")
    folder = Path(os.environ.get("CONVEXREG_VENV") or default).resolve()
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / f"installed-{command}"
    wanted = os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if python.exists() and stamp.exists() and stamp.read_bytes() == wanted:
        return python

    print(f"Installing into {folder}. This takes a minute or two, once.", flush=True)
    if not python.with_name(python.name.replace("python", "pip")).exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    for step in COMMANDS[command][0]:
        if subprocess.call([python, *step], cwd=ROOT) != 0:
            raise SystemExit("The installation failed, for the reason above. Mend that and run this again.")
    stamp.write_bytes(wanted)
    return python


def main(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    if sys.version_info < OLDEST_PYTHON:
        raise SystemExit(f"convexreg needs Python 3.11 or newer; this is {sys.version.split()[0]}.")
    if not arguments or arguments[0] not in COMMANDS:
        print(__doc__)
        return 0 if arguments in (["-h"], ["--help"]) else 2
    command = arguments[0]
    python = prepare(command)
    # The problems run where the user stands, so that a relative path to a CSV file means what it says.
    folder = None if command == "problems" else ROOT
    return subprocess.call([python, *COMMANDS[command][1], *arguments[1:]], cwd=folder)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
