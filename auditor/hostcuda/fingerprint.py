"""A digest of all that Numba reads when it compiles a kernel.

Numba's own cache looks at one file's date, so it misses an edited device function or a changed constant. This follows
the bytecode to every global, closure variable, callee, intrinsic and overload. It gives up, and the kernel is compiled
afresh, at the first thing that it cannot fully describe.
"""

import builtins
import dis
import enum
import hashlib
import pickle
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import imputils as core_lowering
from numba.core.typing import templates as core_typing
from numba.cuda import cudadecl, cudaimpl, types
from numba.cuda.core import entrypoints
from numba.cuda.core import imputils as cuda_lowering
from numba.cuda.typing import templates as cuda_typing

# Whatever these define is fixed by the versions in the cache's key.
_VERSIONED = {"numba", "llvmlite", "numpy", "builtins", "math", "cmath", "operator", "_operator", "typing"}
_READS_THE_WORLD = {"open", "eval", "exec", "globals", "vars", "input", "__import__"}
_CONSTANTS = (type(None), type(...), bool, int, float, complex, str, bytes)
_PLAIN_TYPES = (types.Number, types.Boolean, types.NoneType, types.Record)

# Numba freezes a global when it first compiles the function, so one that has changed since misdescribes the code.
_first_seen: weakref.WeakKeyDictionary[Any, dict[str, str]] = weakref.WeakKeyDictionary()


def fingerprint(*values: Any) -> str | None:
    """Digest the values and all that they refer to. Returns None if some of that cannot be described."""
    walk = _Walk()
    text = walk.everything(values)
    return hashlib.sha256(text.encode()).hexdigest() if walk.complete else None


class _Walk:
    def __init__(self) -> None:
        self.complete = True
        self._functions: list[FunctionType] = []
        self._links: list[int] = []  # which function each mention was of: factories give many the same name
        self._namespaces: list[Any] = []  # users' modules and classes, of which only the attributes in use matter
        self._names: set[str] = set()
        self._overloads, self._always = _extensions()

    def everything(self, values: tuple[Any, ...]) -> str:
        lines = [self._describe(values), self._describe(self._always)]
        functions = 0
        attributes: set[tuple[int, str]] = set()
        while True:
            while functions < len(self._functions):
                lines += self._function(self._functions[functions])
                functions += 1
            used = {
                (index, name)
                for index, namespace in enumerate(self._namespaces)
                for name in self._names & vars(namespace).keys() - set(getattr(namespace, "_fields", ()))
            }
            if used == attributes:
                return "\n".join([*lines, str(self._links)])
            for index, name in sorted(used - attributes):
                owner = self._namespaces[index]
                lines.append(f"{index}.{self._binding(owner, name, vars(owner)[name])}")
            attributes = used

    def _function(self, function: FunctionType) -> Iterator[str]:
        yield self._describe((function.__code__, function.__defaults__, function.__kwdefaults__))
        yield self._describe(self._overloads.get(function))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                yield self._binding(function, name, cell.cell_contents)
            except ValueError:  # a variable of the enclosing function that was never assigned
                yield name
        for instruction in _instructions(function.__code__):
            name = instruction.argval
            if instruction.opname == "LOAD_GLOBAL":
                self.complete &= name not in _READS_THE_WORLD
                yield self._binding(function, name, function.__globals__.get(name, getattr(builtins, name, None)))
            elif instruction.opname == "IMPORT_NAME":
                self.complete &= _is_versioned(name)

    def _binding(self, owner: Any, name: str, value: Any) -> str:
        text = f"{name}={self._describe(value)}"
        self.complete &= _first_seen.setdefault(owner, {}).setdefault(name, text) == text
        return text

    def _describe(self, value: Any) -> str:
        kind = type(value)
        if kind in _CONSTANTS:
            if kind is str:
                self._names.add(value)  # it may be for `getattr`
            return pickle.dumps(value).hex() if kind in (float, complex) else repr(value)  # repr drops a NaN's sign
        if isinstance(value, tuple) or kind is list:
            return f"{self._describe(kind)}({','.join(map(self._describe, value))})"
        if kind is dict:
            return f"dict{self._describe(list(value.items()))}"
        if kind is frozenset:
            return f"set{sorted(map(self._describe, value))}"
        if kind is CodeType:
            self._names.update(value.co_names)
            shape = (value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames, value.co_freevars)
            return self._describe((value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, shape))
        if isinstance(value, np.dtype):
            return repr(value)
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            content = hashlib.sha256(value.tobytes()).hexdigest()
            return f"{kind.__name__}({value.dtype!r},{value.shape},{value.strides},{content})"
        if isinstance(value, types.Type):
            return self._numba_type(value)
        if isinstance(value, enum.Enum):
            return f"{self._describe(kind)}.{value.name}"
        return self._named(value)

    def _numba_type(self, value: Any) -> str:
        if isinstance(value, types.BaseTuple):
            return f"{type(value).__name__}{self._describe((value.types, getattr(value, 'instance_class', None)))}"
        if isinstance(value, types.Array | types.CPointer):
            return f"{value}:{self._describe(value.dtype)}"
        self.complete &= isinstance(value, _PLAIN_TYPES) and _is_versioned(type(value).__module__)
        return str(value)

    def _named(self, value: Any) -> str:
        """Modules, classes and callables."""
        if isinstance(value, ModuleType):
            return value.__name__ if _is_versioned(value.__name__) else self._namespace(value)
        if _is_versioned(type(value).__module__):
            if hasattr(value, "py_func") and hasattr(value, "targetoptions"):  # @cuda.jit or @njit
                # If it was compiled before we met it, its globals may have been other than they are now.
                self.complete &= not value.overloads or value.py_func in _first_seen
                _first_seen.setdefault(value.py_func, {})
                signatures = (
                    None if value._can_compile else [(s.args, s.return_type) for s in value.nopython_signatures]
                )
                return f"jit{self._describe((value.py_func, value.targetoptions, signatures))}"
            if hasattr(value, "_defn"):
                return f"intrinsic{self._describe((value._defn, value._prefer_literal, value._ctor_kwargs))}"
        if _is_library_object(value):
            return f"{getattr(value, '__module__', 'numpy')}.{value.__name__}"
        if isinstance(value, FunctionType):
            self._links.append(_index_in(self._functions, value))
            return value.__qualname__
        if isinstance(value, enum.EnumMeta):
            members: dict[str, Any] = dict(value.__members__)
            return f"enum{self._describe((issubclass(value, int), {name: m.value for name, m in members.items()}))}"
        if isinstance(value, type) and value.__bases__ == (tuple,) and hasattr(value, "_fields"):
            return f"{self._namespace(value)}{self._describe((value._fields, vars(value).get('_field_defaults')))}"
        self.complete = False
        return "?"

    def _namespace(self, namespace: Any) -> str:
        self._links.append(_index_in(self._namespaces, namespace))
        return str(namespace.__name__)


def _index_in(items: list[Any], item: Any) -> int:
    if item not in items:
        items.append(item)
    return items.index(item)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_versioned(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _VERSIONED


def _is_users(function: Any) -> bool:
    """By its globals, since `__module__` is copied by decorators and missing from generated functions."""
    return not _is_versioned(getattr(function, "__globals__", {}).get("__name__", function.__module__))


def _is_library_object(value: Any) -> bool:
    """Whether its name finds it in a library. A closure made there may hold anything."""
    module = getattr(value, "__module__", "numpy" if isinstance(value, np.ufunc) else None)
    if not _is_versioned(module):
        return False
    found: Any = sys.modules.get(str(module))
    for name in getattr(value, "__qualname__", getattr(value, "__name__", "")).split("."):
        found = getattr(found, name, None)
    return found is value


def _extensions() -> tuple[dict[Any, list[Any]], list[Any]]:
    """What users have registered with Numba: overloads by the function of theirs that they implement, and the rest.

    The rest (an overload of `math.exp`, say) could alter any kernel. Intrinsics are met as values, and are left out.
    """
    entrypoints.init_all()
    overloads: dict[Any, list[Any]] = {}
    always: list[Any] = []
    for registry in (cuda_typing.builtin_registry, core_typing.builtin_registry, cudadecl.registry):
        for template in (*registry.functions, *registry.attributes):
            key = getattr(template, "key", None)
            if hasattr(template, "_definition_func"):
                continue
            body = getattr(template, "_overload_func", None)
            of_users_function = isinstance(key, FunctionType) and _is_users(key)
            if body is None:
                # Classes that Numba makes with `type()` claim to be from abc.
                if of_users_function or not (_is_versioned(template.__module__) or template.__module__ == "abc"):
                    always.append(template)
            elif of_users_function:
                # `register_jitable` overloads a function with itself, through a closure of Numba's.
                options = (template._jit_options, template._inline.is_always_inline, template.metadata)
                overloads.setdefault(key, []).append((body if _is_users(body) else None, options))
            elif _is_users(body):
                always.append((key, getattr(template, "_attr", None), body))
    for registry in (cuda_lowering.builtin_registry, core_lowering.builtin_registry, cudaimpl.registry):
        entries = (*registry.functions, *registry.getattrs, *registry.setattrs, *registry.casts, *registry.constants)
        for body, *target in entries:
            if _is_users(body) and target[0] is not body:  # an intrinsic's lowering is its own key
                always.append((body, target))
    return overloads, always
