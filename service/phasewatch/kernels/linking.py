"""Spares Numba the work that these kernels do not need, which is most of a first start.

Numba optimises every function and makes machine code of it, and then does both again inside each
caller. Here a function that Python cannot call is only linked. Numba also types each operator
afresh wherever it stands, and compiles a function for each use of `min` and `max`.

This leans on Numba's private classes, which is why `pyproject.toml` bounds its version.
"""

import gc
import operator
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, cast

from llvmlite import binding
from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags
from numba.cpython.builtins import do_minmax
from numba.extending import lower_builtin

_WRAPPERS = ("_ZN7cpython", "cfunc.")  # how the functions are named that can be called from outside
_DEFAULT_FLAGS = {name: option.default for name, option in cast(Any, Flags).options.items()}
_UNUSED_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
}


class PlainCompiler(CompilerBase):
    """For code with no closure, comprehension, `with` or arithmetic on whole arrays."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


@contextmanager
def economically(codegen: Any) -> Iterator[None]:
    """Compile in this way for a while. The caller holds Numba's lock."""
    changes = (
        (codegen, "_library_class", _Library),
        (Flags, "values", lambda flags: _DEFAULT_FLAGS | flags._values),
        (types.Function, "get_call_type", _call_type),
        (types.Record, "__repr__", _record_repr),
    )
    with ExitStack() as stack:
        for owner, name, ours in changes:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, ours)
        if (
            gc.isenabled()
        ):  # the compiler keeps most of what it makes, so collecting only costs time
            gc.disable()
            stack.callback(_resume_collecting)
        yield


def _resume_collecting() -> None:
    """What was made meanwhile joins the oldest generation, which spares it two collections."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
    gc.enable()


_record_repr = cache(types.Record.__repr__)
_usual_call_type = types.Function.get_call_type
_operator_types: dict[Any, Any] = {}


def _call_type(function: Any, context: Any, given: Any, named: Any) -> Any:
    key, numbers = function.typing_key, all(isinstance(kind, types.Number) for kind in given)
    if key in (min, max) and numbers and len(given) > 1:
        given = tuple(map(types.unliteral, given))
        function._impl_keys[given] = _EXTREMES[key]
        return context.unify_types(*given)(*given)
    is_operator = getattr(key, "__module__", None) == "_operator"
    if not (is_operator and (numbers or key in (operator.getitem, operator.setitem))):
        return _usual_call_type(function, context, given, named)
    if (call := (function, tuple(given))) not in _operator_types:
        _operator_types[call] = _usual_call_type(function, context, given, named)
    return _operator_types[call]


def _extreme(better: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return do_minmax(context, builder, signature.args, arguments, better)


_EXTREMES: dict[Any, str] = {min: "phasewatch.min", max: "phasewatch.max"}
lower_builtin(_EXTREMES[min], types.VarArg(types.Number))(partial(_extreme, operator.lt))
lower_builtin(_EXTREMES[max], types.VarArg(types.Number))(partial(_extreme, operator.gt))


class _Library(JITCodeLibrary):
    _final_module: Any
    _shared_module: Any

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        module = self._final_module
        if any(function.name.startswith(_WRAPPERS) for function in module.functions):
            super().finalize()  # type: ignore[no-untyped-call]
            return
        # Numba sets a variable for each function's environment, so those alone are given memory.
        variables = [str(own) for own in module.global_variables if "NumbaEnv" in own.name]
        for library in dict.fromkeys(self._linking_libraries):
            self._reload_init.update(library._reload_init)
            module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalize_dynamic_globals()  # type: ignore[no-untyped-call]
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        self._shared_module = module
        self._final_module = binding.parse_assembly("\n".join(variables))
        self._final_module.triple = module.triple
        self._finalize_final_module()  # type: ignore[no-untyped-call]
