"""The console costs nothing to what does not use it."""

import subprocess
import sys

from duetime.stacks.bundle import FUNCTIONS, copy_modules


def test_the_functions_bundle_holds_none_of_it(tmp_path):
    copy_modules(tmp_path, FUNCTIONS.rglob("*.py"))
    assert (tmp_path / "duetime" / "api").is_dir() and not (tmp_path / "duetime" / "console").exists()


def test_help_lists_it_and_imports_none_of_it():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "duetime", "--help"], capture_output=True, text=True
    )
    assert "web console" in ran.stdout and "duetime.cli.main" in ran.stderr
    assert [name for name in ("duetime.console", "flask", "matplotlib") if name in ran.stderr] == []
