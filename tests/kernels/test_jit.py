"""The JIT decorators and the compile cache, tested in new processes on a minimal copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gensim_subword
from gensim_subword.kernels.cache import MAX_CACHE_BYTES, get_portable_cpus

pytestmark = pytest.mark.slow

CALLER = """from gensim_subword.kernels import callee
from gensim_subword.kernels.jit import kernel
@kernel
def get_result():
    return callee.get_value()
"""
CALLEE = """from gensim_subword.constants import VALUE
from .jit import inline_function
@inline_function
def get_value():
    return VALUE + {}
"""
LIMIT_FILE_SIZE = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
MAKE_READ_ONLY = """import os, sys
def reject_writes(event, args):
    if event in ("os.mkdir", "os.utime", "os.rename") or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError(30, "Read-only file system")
sys.addaudithook(reject_writes)"""
BUILD_CACHE = """from gensim_subword.kernels import cache, caller
with cache.build_cache_for(cache.get_host_cpu()):
    caller.get_result()"""
ASSERT_TARGET_CPU = "from gensim_subword.kernels.cache import *; assert get_target_cpu().name == "
COMPILED, LOADED = 0, 1
COPIED_FILES = (
    "kernels/jit.py",
    "kernels/inlining.py",
    "kernels/cache.py",
    "_util/files.py",
    "_util/extras.py",
    "_util/garbage_collector.py",
)


class Project:
    """A copy of the package with only the decorators, a kernel and its callee, and a separate home directory."""

    def __init__(self, directory):
        self.home, self.package = directory / "home", directory / "clone" / "gensim_subword"
        for name in COPIED_FILES:
            self.write(name, (Path(gensim_subword.__file__).parent / name).read_text("utf-8"))
        self.write("__init__.py", "")
        self.write("kernels/__init__.py", "")
        self.write("constants.py", "VALUE = 0")
        self.write("kernels/caller.py", CALLER)
        self.write("kernels/callee.py", CALLEE.format(1))

    def write(self, name, text):
        (self.package / name).parent.mkdir(parents=True, exist_ok=True)
        (self.package / name).write_text(text, "utf-8")

    def run(self, after_import="", **variables):
        """Return the kernel's result in a new process, and COMPILED or LOADED."""
        code = f"from gensim_subword.kernels import caller\n{after_import}\n"
        code += "print(caller.get_result(), len(caller.get_result.stats.cache_hits))"
        return self.execute(code, **variables)

    def execute(self, code, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
        environment |= {"HOME": str(self.home)} | variables
        output = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=self.package.parent, env=environment)
        return tuple(map(int, output.split()))

    def list_entries(self):
        return list(self.home.rglob("*.kernel"))


@pytest.fixture(scope="module")
def compiled_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("compiled_project"))
    assert project.run() == (1, COMPILED)
    return project


@pytest.fixture
def project(compiled_project, tmp_path):
    """A second clone, with a copy of the cache that the first one filled."""
    project = Project(tmp_path)
    shutil.copytree(compiled_project.home, project.home)
    return project


def test_clones_share_read_only_cache(project):
    assert project.run(MAKE_READ_ONLY) == (1, LOADED)


def test_cache_writes_nothing_into_package_directory(compiled_project):
    assert {path.suffix for path in compiled_project.package.rglob("*") if path.is_file()} == {".py"}
    assert len(compiled_project.list_entries()) == 1


def test_source_edit_invalidates_entry_even_if_cache_write_fails(project):
    project.write("constants.py", "VALUE = 10")
    assert project.run(LIMIT_FILE_SIZE) == (11, COMPILED)
    assert project.run() == (11, COMPILED)


def test_source_edit_after_import_does_not_change_digest(project):
    edit = f"open('gensim_subword/kernels/callee.py', 'w').write({CALLEE.format(3)!r})"
    project.write("kernels/callee.py", CALLEE.format(2))
    assert project.run(edit) == (2, COMPILED)
    assert project.run() == (3, COMPILED)


def test_reload_recomputes_digest(project):
    edit = f"open('gensim_subword/kernels/callee.py', 'w').write({CALLEE.format(3)!r})"
    assert project.run(f"{edit}; from importlib import reload; reload(caller.callee); reload(caller)") == (3, COMPILED)


@pytest.mark.parametrize("variables", [{"NUMBA_CPU_NAME": "generic"}, {"NUMBA_BOUNDSCHECK": "1"}])
def test_compiler_settings_are_part_of_cache_key(project, variables):
    assert project.run(**variables) == (1, COMPILED)
    assert len(project.list_entries()) == 2


def test_corrupt_entry_is_recompiled(project):
    (entry,) = project.list_entries()
    data = bytearray(entry.read_bytes())
    data[len(data) // 2] ^= 1
    entry.write_bytes(data)
    assert [project.run(), project.run()] == [(1, COMPILED), (1, LOADED)]


@pytest.mark.parametrize("get_path", [lambda entry: entry, lambda entry: entry.parent], ids=["file", "directory"])
def test_world_writable_entry_is_not_loaded(project, get_path):
    get_path(*project.list_entries()).chmod(0o777)
    assert project.run() == (1, COMPILED)


def test_numba_cache_dir_is_used_regardless_of_umask(project, tmp_path):
    runs = [project.run("import os; os.umask(0)", NUMBA_CACHE_DIR=str(tmp_path / "other")) for _ in range(2)]
    assert runs == [(1, COMPILED), (1, LOADED)]


def test_least_recently_used_entries_are_evicted(project):
    (entry,) = project.list_entries()
    old, newer = entry.with_name("old.kernel"), entry.with_name("newer.kernel")
    for time, path in enumerate([entry, old, newer]):
        if path != entry:
            path.touch()
            os.truncate(path, MAX_CACHE_BYTES // 2)
        os.utime(path, (time, time))
    assert project.run() == (1, LOADED)
    project.write("constants.py", "VALUE = 10")
    assert project.run() == (11, COMPILED)
    assert (entry.exists(), old.exists(), newer.exists()) == (True, False, True)


def test_kernel_runs_without_writable_cache(project):
    regular_file = project.package / "__init__.py"  # Even root cannot create a directory below a file.
    assert project.run(HOME=str(regular_file)) == (1, COMPILED)


def test_generic_build_is_loaded_until_host_build_exists(tmp_path):
    project = Project(tmp_path)
    project.execute(BUILD_CACHE, NUMBA_CPU_NAME="generic")
    assert project.run(f"{MAKE_READ_ONLY}\n{ASSERT_TARGET_CPU}'generic'") == (1, LOADED)
    project.execute(BUILD_CACHE)
    assert project.run(f"{ASSERT_TARGET_CPU}get_host_cpu().name") == (1, LOADED)


@pytest.mark.skipif(len(get_portable_cpus()) < 2, reason="needs AVX2")
def test_portable_build_is_ignored_if_cpu_lacks_a_feature(tmp_path):
    project, (name, features) = Project(tmp_path), get_portable_cpus()[0]
    project.execute(BUILD_CACHE, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)
    assert project.run(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features) == (1, LOADED)
    assert project.run(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features.replace("+fma", "-fma")) == (1, COMPILED)


def test_numba_disable_jit_raises_error_that_names_the_variable(project):
    code = """from gensim_subword.kernels import caller
try:
    caller.get_result()
except RuntimeError as error:
    print(int("NUMBA_DISABLE_JIT" in str(error)))"""
    assert project.execute(code, NUMBA_DISABLE_JIT="1") == (1,)


def test_edit_to_file_utilities_keeps_entries_valid(project):
    project.write("_util/files.py", (project.package / "_util/files.py").read_text("utf-8") + "UNRELATED = 1")
    assert project.run() == (1, LOADED)
