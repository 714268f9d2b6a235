"""What each client lets a program name: types, fields, constants, functions and arguments."""

import dataclasses
import enum
import inspect
import json
import re

import pytest

import firmlog
import firmlog.aio
from harness import ROOT
from pinned import check_against, output

INSTALLED_COMMON_HEADERS = ("error", "limits", "queue_types", "records", "types")
PYTHON_PLUMBING = {"ABC", "BaseException", "Filterer", "Generic", "object"}
PYTHON_PROTOCOLS = {f"__{a}{b}__" for a in ("", "a") for b in ("enter", "iter", "next", "wait")}


def declarations(*headers):
    """Of C and C++. A struct's fields have their places, since initializers follow them."""
    options = "--output-format=json --language-force=c++ --kinds-c++=+p-dn --fields=+aS --sort=no"
    tags = [json.loads(line) for line in output("ctags", *options.split(), *headers).splitlines()]
    hidden, field_counts = ("firmlog::client::", "firmlog::internal::"), {}
    for tag in tags:
        scope = re.sub(r"__anon\w+", "", tag.get("scope", ""))
        name = f"{scope}::{tag['name']}".removeprefix("::")
        if tag.get("access") == "private":
            hidden += (f"{name}::",)
        elif not name.startswith(hidden) and not tag["name"].startswith("__anon"):
            line = name + tag.get("signature", "")
            if tag["kind"] == "member":
                field_counts[scope] = field_counts.get(scope, 0) + 1
                line += f" field {field_counts[scope]}"
            if value := re.search(rf"\b{re.escape(tag['name'])} = -?\d+", tag["pattern"]):
                line += value[0].removeprefix(tag["name"]) if tag["kind"] == "enumerator" else ""
            yield f"{line} {tag.get('typeref', '').partition(':')[2]}".strip()


def c():
    return declarations(ROOT / "client/c/include/firmlog.h")


def cpp():
    """The installed headers."""
    shared = [ROOT / f"common/include/firmlog/{name}.h" for name in INSTALLED_COMMON_HEADERS]
    return declarations(*(ROOT / "client/cpp/include/firmlog").glob("*.h"), *shared)


def go():
    for package in ("firmlog", "firmlogtest"):
        path = "." if package == "firmlog" else f"./{package}"
        block = None
        for line in output("go", "doc", "-all", path, cwd=ROOT / "client/go").splitlines():
            code = " ".join(line.partition("//")[0].split())
            if line in ("}", ")"):
                block = None
            elif block and code:
                yield f"{package} {block} {code}"
            elif re.match(r"(const|var) \($|type \w+ \w+ \{$", line):
                block = code[:-2]
                if block.startswith("type"):
                    yield f"{package} {block}"
            elif re.match(r"(func|type|const|var) ", line):
                yield f"{package} {code}"


def java():
    """Without the code made from the proto, which has its own check."""
    classes = (ROOT / "client/java/target/classes/dev/firmlog").glob("*.class")
    public = set()
    text = output("javap", "-protected", "-constants", *sorted(classes, key=lambda c: c.stem))
    for head, members in re.findall(r"^(public .*) \{\n((?:  .*\n)*)\}", text, re.MULTILINE):
        name = re.search(r"dev\.firmlog\.([\w$]+)", head)[1]
        if "$" not in name or name.rpartition("$")[0] in public:
            public.add(name)
            for line in [head, *(f"{name}: {m.strip(' ;')}" for m in members.splitlines())]:
                yield re.sub(r"\b(java\.[a-z.]+|dev\.firmlog\.)(?=[A-Z])", "", line)


def python_arguments(name, function):
    yield name + (" async" if inspect.iscoroutinefunction(function) else "")
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.name != "self":
            is_keyword = argument.kind in (argument.KEYWORD_ONLY, argument.VAR_KEYWORD)
            line = f"{name}({argument.name})" + ("" if is_keyword else f" argument {place}")
            yield line + ("" if argument.default is argument.empty else " optional")


def is_internal(kind):
    return kind.__module__.startswith("firmlog") and kind.__name__ not in firmlog.__all__


def python_members(name, kind):
    for base in kind.__mro__[1:]:
        if base.__name__ not in PYTHON_PLUMBING and not is_internal(base):
            yield f"{name} is {base.__name__}"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in kind)
    elif dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
        yield from python_arguments(name, kind)
    for base in kind.__mro__:
        # A public base has its own lines.
        if base is kind or is_internal(base):
            for member in {*vars(base), *inspect.get_annotations(base)}:
                value = getattr(kind, member, None)
                if member[0] != "_" or member in PYTHON_PROTOCOLS:
                    if inspect.isfunction(value):
                        yield from python_arguments(f"{name}.{member}", value)
                    else:
                        yield f"{name}.{member}"


def python():
    for module in (firmlog, firmlog.aio):
        for export in module.__all__:
            name, value = f"{module.__name__}.{export}", getattr(module, export)
            yield name
            if inspect.isfunction(value):
                yield from python_arguments(name, value)
            elif inspect.isclass(value):
                yield from python_members(name, value)


def typescript():
    return output("node", ROOT / "client/typescript/tools/exports.mjs").splitlines()


@pytest.mark.parametrize("exports", [c, cpp, go, java, python, typescript])
def test_no_export_is_lost_and_each_new_one_is_pinned(exports):
    check_against(f"exports/{exports.__name__}.txt", exports())
