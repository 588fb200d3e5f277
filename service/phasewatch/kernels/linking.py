"""Optimises a kernel once, and not again with each function that it passes through.

Numba optimises every function and makes machine code of it, and then does both again inside each
caller. That is wasted on a function that Python cannot call, which here is only linked.

This leans on Numba's private library classes, which is why `pyproject.toml` bounds its version.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags

_WRAPPERS = ("_ZN7cpython", "cfunc.")  # how the functions are named that can be called from outside
_DEFAULT_FLAGS = {name: option.default for name, option in cast(Any, Flags).options.items()}


@contextmanager
def linked_once(codegen: Any) -> Iterator[None]:
    """Compile in this way for a while. The caller holds Numba's lock."""
    usual, collecting = codegen._library_class, gc.isenabled()
    codegen._library_class = _Library
    # Flags are compared for every operator that is typed, which took a tenth of the time.
    flags, values = cast(Any, Flags), Flags.values
    flags.values = lambda self: _DEFAULT_FLAGS | self._values
    gc.disable()  # the compiler keeps most of what it makes, so collecting only costs time
    try:
        yield
    finally:
        codegen._library_class, flags.values = usual, values
        if collecting:
            gc.enable()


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
