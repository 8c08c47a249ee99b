"""The latency model, which works on the disassembler's text and so knows neither compiler.

A result is ready at one pipeline stage, and an operand is read at another. A packet takes two
stages, so a consumer must wait a packet more when the two are three or more apart. None are five
apart, so only a packet's immediate predecessor can stall it, and by one cycle. The same holds for
HVX, at later stages.
"""

import re
from dataclasses import dataclass
from functools import cache

# The stages at which results are ready.
SIMPLE, SLOW, FLOAT = 3, 4, 5
# The stages at which operands are read.
EARLY, NORMAL, STORE_DATA = 1, 2, 3
# HVX has every result at one stage. Its multipliers, shifter and permuter read early.
VECTOR, VECTOR_EARLY, VECTOR_NORMAL = 9, 5, 7

_REGISTER = re.compile(r"\b([rpvq])(\d+)(?::(\d+))?(\.new)?")
_ASSIGNMENT = re.compile(r"(if \(.*?\) )?(.*?) ([-+&|^]?)= (.*)")
_ADDRESS = re.compile(r"mem\w*\(([^()]*(?:\([^()]*\))?[^()]*)\)")
_FLOAT = re.compile(r"\b(?:[sd]f(?:add|sub|mpy|fixup|recipa|invsqrta)|convert_)")
_MULTIPLY = re.compile(r"\w*mpy\w*\(([^()]*)\)")
_COUNT_OR_FIELD = re.compile(
    r"\b(?:extractu?|insert|cl[01b]|ct[01]|normamt|popcount|(?:[sd]f|v)?(?:min|max)\w*)\("
)
_SHIFT = re.compile(r"\b(?:as[lr]|ls[lr]|rol)\(")
_NESTED = re.compile(r"\w\([^()]*,!?(?:as[lr]|ls[lr]|add|sub|and|or)\(|addasl")
_VECTOR = re.compile(r"\b[vq]\d")
_LOADED_HERE = re.compile(r"(v\d+)\.(?:cur|tmp)")
_VECTOR_ALU = re.compile(
    r"v\d|!?(?:v(?:add|sub|n?avg|min|max|abs|or|xor|not|cmp\.\w+|mux|swap|combine|sat|[sz]xt"
    r"|shuff(?:e|o|oe))|and|or|xor|not)\(|vand\(v\d+,v"
)


@dataclass(frozen=True)
class Timing:
    """For each register, the stage at which a packet has it ready, or first reads it."""

    ready: dict[str, int]
    read: dict[str, int]

    def stalls(self, following: "Timing") -> bool:
        return any(
            stage - following.read.get(register, stage) >= 3
            for register, stage in self.ready.items()
        )


def _registers(text: str) -> list[str]:
    """The registers that `text` names, apart from those that come from the same packet."""
    return [
        kind + number
        for kind, high, low, new in _REGISTER.findall(text)
        for number in (high, low)
        if number and not new
    ]


def _result_stage(expression: str, accumulates: bool) -> int:
    if _FLOAT.search(expression):
        return FLOAT
    if _ADDRESS.search(expression) or _MULTIPLY.search(expression):
        return SLOW
    combines = _NESTED.search(expression) or (accumulates and _SHIFT.search(expression))
    return SLOW if combines or _COUNT_OR_FIELD.search(expression) else SIMPLE


def _vector_stage(target: str, expression: str) -> int:
    """When an HVX instruction reads the vectors in `expression`."""
    is_widening_sum = ":" in target and ":" not in expression and expression[:4] in ("vadd", "vsub")
    return VECTOR_NORMAL if _VECTOR_ALU.match(expression) and not is_widening_sum else VECTOR_EARLY


@cache
def timing(packet: tuple[str, ...]) -> Timing:
    """The timing of a packet, from the text of its instructions."""
    ready: dict[str, int] = {}
    read: dict[str, int] = {}

    def reads(text: str, stage: int) -> None:
        for register in _registers(text):
            read[register] = min(stage, read.get(register, stage))

    for instruction in packet:
        for operands in _ADDRESS.findall(instruction) + _MULTIPLY.findall(instruction):
            reads(operands, EARLY)
        assignment = _ASSIGNMENT.fullmatch(instruction)
        if not assignment:
            reads(instruction, EARLY if re.search(r"loop[01]|callr", instruction) else NORMAL)
            continue
        guard, target, accumulator, expression = assignment.groups("")
        if _VECTOR.search(instruction):
            for register in _registers(f"{guard} {expression} {target if accumulator else ''}"):
                is_vector, is_input = register[0] in "vq", register in _registers(expression)
                stage = _vector_stage(target, expression) if is_input else VECTOR_NORMAL
                reads(register, stage if is_vector else NORMAL)
            if not target.startswith("vmem") and not target.endswith(".tmp"):
                ready.update(dict.fromkeys(_registers(target), VECTOR))
            continue
        reads(guard, NORMAL)
        if target.startswith("mem"):
            reads(expression, STORE_DATA)
            continue
        stage = _result_stage(expression, bool(accumulator))
        reads(expression, EARLY if stage == FLOAT or "loop0" in expression else NORMAL)
        if accumulator or expression.startswith("insert"):
            reads(target, NORMAL)
        ready.update(dict.fromkeys(_registers(target), stage))
    # A reader in the packet of a `.cur` or `.tmp` load takes the loaded vector.
    for register in _LOADED_HERE.findall(" ".join(packet)):
        read.pop(register, None)
    return Timing(ready, read)
