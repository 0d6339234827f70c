"""What a person would call a kernel."""

from __future__ import annotations

import contextlib
import ctypes
import re

_LONGEST = 56
_WORD = re.compile(r"([A-Za-z_]\w*)(?=(<[^<>]*>)?(::)?)")
# Template arguments that say how a generic kernel works, and not what it does.
_PLUMBING = re.compile(
    r"(un)?signed|bool|char|short|int|long|float|double|void|const|true|false|lambda|operator|auto|anonymous"
    r"|namespace|_*(nv_)?(half|bfloat16)\w*|(float|double|u?int)\d|complex|array|tuple|pair|\w*binaryfunctor"
    r"|\w*unaryfunctor|reduceop|func_wrapper_t|gpu_kernel\w*|tensor\w*|\w*offsetcalculator|.|\w*with(out)?cast"
    r"|\w*policy\w*|ept|fpb|padding_t|twiddle_t",
    re.IGNORECASE,
)


def short_name(symbol: bytes) -> str:
    """`void at::kernel<4, at::Add<float>>(int)` is `kernel<Add>`."""
    name = re.sub(r"\(anonymous namespace\)::|\[abi:[^]]*]", "", _demangled(symbol))
    if not symbol.startswith(b"_Z") or name.startswith("_Z"):
        return name[:_LONGEST]
    head = re.split(r"[<(]", name, maxsplit=1)[0]
    stem, arguments = re.split(r"::| ", head)[-1], _template_arguments(name[len(head) :])
    words = (
        word for word, _, is_scope in _WORD.findall(arguments) if not is_scope or word.endswith("functor")
    )
    purpose = next((word for word in words if not _PLUMBING.fullmatch(word)), None)
    return (f"{stem}<{purpose}>" if purpose else stem)[:_LONGEST]


def _template_arguments(text: str) -> str:
    depth = 0
    for position, character in enumerate(text):
        depth += (character == "<") - (character == ">")
        if not depth:
            return text[:position]
    return text


def _demangled(symbol: bytes) -> str:
    with contextlib.suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_void_p
        if symbol.startswith(b"_Z") and (address := demangle(symbol, None, None, None)):
            symbol = ctypes.string_at(address)
            ctypes.CDLL(None).free(ctypes.c_void_p(address))
    return symbol.decode(errors="replace")
