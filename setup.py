"""What pyproject.toml cannot say: packages that are found rather than listed, and how the C code is built."""

import ast
import sysconfig
from contextlib import suppress
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

DATA_FOLDERS = {f"exporter.{folder}": folder for folder in ("protos", "queries", "schemas")}
# One wheel serves every Python from 3.11, except free-threaded ones, which lack the stable ABI.
IS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

LOOPS = Path("build/loops/_loops.pyx")
ARRAYS = {"Bytes": "unsigned char[::1]", "Ints": "int[::1]", "Longs": "long long[::1]"}
C_TYPES = {"int": "long long", "bool": "bint"}
C_TYPES |= {name: f"const {array}" for name, array in ARRAYS.items()} | {f"{n}Out": a for n, a in ARRAYS.items()}
# Short work keeps the GIL, since waiting for it again would take longer.
LOOP = """
cdef inline long long {name}({parameters}) except? -0x7FFFFFFFFFFFFF0FLL nogil:
    cdef long long {variables}
{body}

def call_{name}({parameters}):
    cdef long long result = 0
    if {size} < 50000:
        return {name}({arguments})
    with nogil:
        result = {name}({arguments})
    return result
"""


def extension(name: str, source: Path) -> Extension:
    return Extension(
        name,
        [source.as_posix()],
        depends=[header.as_posix() for header in source.parent.glob("*.h")],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if IS_STABLE_ABI else [],
        py_limited_api=IS_STABLE_ABI,
        extra_compile_args=["-O3", "-g0", "-fwrapv", "-finline-limit=2000"],
        optional=True,  # without a compiler the install succeeds, and Python serves
    )


def constants_of(module: ast.Module) -> dict[str, int]:
    found = {"__builtins__": {"range": range}}
    for statement in module.body:
        with suppress(NameError):  # it needs an import, so it is no plain number
            if isinstance(statement, ast.Assign):
                exec(ast.unparse(statement), found)
    return {name: value for name, value in found.items() if type(value) is int}


def imported_constants(module: ast.Module) -> dict[str, int]:
    found = {}
    for statement in module.body:
        is_own = isinstance(statement, ast.ImportFrom) and statement.module.startswith("exporter.")
        if is_own and (path := Path(*statement.module.split(".")).with_suffix(".py")).exists():
            constants = constants_of(ast.parse(path.read_text(encoding="utf-8")))
            found |= {alias.name: constants[alias.name] for alias in statement.names if alias.name in constants}
    return found


def in_cython(function: ast.FunctionDef, constants: dict[str, int]) -> str:
    types = {argument.arg: C_TYPES[argument.annotation.id] for argument in function.args.args}
    names = [node for statement in function.body for node in ast.walk(statement) if isinstance(node, ast.Name)]
    variables = {"_", *(name.id for name in names if isinstance(name.ctx, ast.Store))} - set(types)
    for name in names:
        if name.id in constants:
            name.id = "LLONG_MIN" if constants[name.id] == -(2**63) else f"{constants[name.id]}LL"
    body = ast.unparse(function.body[bool(ast.get_docstring(function)) :])
    return LOOP.format(
        name=function.name,
        parameters=", ".join(f"{kind} {name}" for name, kind in types.items()),
        arguments=", ".join(types),
        variables=", ".join(sorted(variables)),
        body="\n".join(f"    {line}" for line in body.splitlines()),
        size=" + ".join(f"len({name})" for name, kind in types.items() if "[" in kind) or "result",
    )


def loops() -> Extension:
    """Make one module of the functions that exporter/base/loops.py describes."""
    texts = [path.read_text(encoding="utf-8") for path in sorted(Path("exporter").rglob("*.py"))]
    modules = [ast.parse(text) for text in texts if "\n@compiled\n" in text]
    source = "".join(
        in_cython(node, constants)
        for module in modules
        for constants in [imported_constants(module) | constants_of(module)]
        for node in module.body
        if isinstance(node, ast.FunctionDef) and "compiled" in map(ast.unparse, node.decorator_list)
    )
    LOOPS.parent.mkdir(parents=True, exist_ok=True)
    LOOPS.write_text(f"from libc.limits cimport LLONG_MIN\n{source}", encoding="utf-8")
    directives = {"language_level": 3, "wraparound": False, "freethreading_compatible": True, "binding": False}
    directives["show_performance_hints"] = False  # which advise against checking indices
    (made,) = cythonize(extension("exporter.base._loops", LOOPS), compiler_directives=directives, quiet=True)
    made.optional = True
    return made


setup(
    packages=[*find_packages(include=["exporter", "exporter.*"]), *DATA_FOLDERS],
    package_dir={"exporter": "exporter", **DATA_FOLDERS},
    include_package_data=False,
    package_data={"": ["py.typed", "*.pyi", "*.css", "*.js"], **{package: ["**/*"] for package in DATA_FOLDERS}},
    ext_modules=[
        *(extension(".".join([*c.parent.parts, f"_{c.stem}"]), c) for c in sorted(Path("exporter").rglob("*.c"))),
        loops(),
    ],
    options={"build_ext": {"parallel": 2}} | ({"bdist_wheel": {"py_limited_api": "cp311"}} if IS_STABLE_ABI else {}),
)
