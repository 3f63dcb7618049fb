"""The numba options of every kernel: serial, cached on disk, and without the GIL."""

from typing import Any, Literal

from numba import njit

# Fast-math flags that let sums and products vectorise, and keep NaN and infinity meaningful.
REASSOCIATE = {"reassoc", "contract"}


def jit_kernel(
    *,
    fastmath: bool | set[str] = False,
    allocates: bool = True,
    inline: Literal["llvm", "numba"] | None = None,
) -> Any:
    """Return a decorator that compiles a kernel. Division by zero gives inf or NaN, as in NumPy.

    Parameters
    ----------
    fastmath
        LLVM fast-math flags, or True for all of them.
    allocates
        False disables reference counting, which can halve the speed of a kernel that takes
        arrays. The kernel then cannot create an array.
    inline
        "llvm" removes the call overhead. "numba" copies the kernel into its callers before
        compilation, so it is not compiled separately.
    """
    private_options: dict[str, Any] = {"no_cfunc_wrapper": True}
    if not allocates:
        private_options["_nrt"] = False
    return njit(
        cache=True,
        nogil=True,
        error_model="numpy",
        fastmath=fastmath,
        forceinline=inline == "llvm",
        inline="always" if inline == "numba" else "never",
        **private_options,
    )
