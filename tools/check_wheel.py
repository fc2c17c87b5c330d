"""Build a wheel, install it with no extra in a new environment, and use it away from the checkout.

python tools/check_wheel.py [REQUIREMENT] checks that requirement instead, such as git+file:///path/to/clone.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.project import JUDGE  # noqa: E402
from support.provider import Provider  # noqa: E402


def install(folder: Path, requirement: str | None) -> Path:
    if requirement is None:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)
        requirement = str(next(folder.glob("*.whl")))
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    subprocess.run([folder / "env/bin/python", "-m", "pip", "install", "--quiet", requirement], check=True)
    return folder / "env/bin/calibrant"


def expect(program: Path, arguments: str, status: int, text: str) -> None:
    done = subprocess.run([program, *arguments.split()], capture_output=True, text=True, check=False)
    if done.returncode != status or text not in done.stdout + done.stderr:
        sys.exit(f"`calibrant {arguments}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")


def expect_pages(program: Path, *paths: str) -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with subprocess.Popen([program, "serve", "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            for path in paths:
                urllib.request.urlopen(f"http://127.0.0.1:{port}{path}").close()
        finally:
            server.terminate()


def main() -> None:
    provider = Provider()
    os.environ.update(provider.environment)
    with tempfile.TemporaryDirectory() as folder:
        program = install(Path(folder), next(iter(sys.argv[1:]), None))
        os.chdir(folder)
        expect(program, "demo work", 2, 'pip install ".[local]"')
        expect(program, f"demo work --judge {JUDGE}", 0, "Brand tone")
        os.chdir("work")
        expect(program, f"run toxicity --data data/support.csv --judge {JUDGE} --out report.html", 0, "Gate met")
        files = "--data data/tone.csv --labels labels/tone.csv"
        expect(program, f"calibrate brand-tone {files} --judge {JUDGE} --out tone.html", 0, "model-labelled")
        expect_pages(program, "/healthz", "/custom-metrics", "/static/vendor/htmx.min.js")
        if not list(Path(folder).glob("env/lib/*/site-packages/calibrant/store/migrations/versions/0001*.py")):
            sys.exit("The migrations are not packaged.")
        os.chdir(ROOT)
    provider.close()
    print("The installed package works.")


if __name__ == "__main__":
    main()
