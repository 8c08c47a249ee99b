"""Run with `python3 -m unittest` in bench/."""

import unittest

from .latency import timing
from .trace import Packet, disassemble

LOAD, MULTIPLY, FLOAT = "r1 = memw(r0++#0x4)", "r1:0 = mpyu(r2,r3)", "r1 = sfadd(r2,r3)"
ALU, SHIFT_ADD = "r1 = add(r2,#0x1)", "r1 += asl(r2,#0x3)"
VECTOR = "v1.b = vadd(v2.b,v3.b)"

# A producer, the consumer in the next packet, and whether that has to wait.
PAIRS = [
    (ALU, "r4 = memw(r1+#0x0)", False),
    (ALU, "r4 = mpyi(r1,r5)", False),
    (ALU, "r4 = sfmpy(r1,r5)", False),
    (LOAD, "r4 = add(r1,r5)", False),
    (LOAD, "r4 = memw(r0+#0x0)", False),
    (LOAD, "r4 = memw(r10+#0x0)", False),
    (LOAD, "r4 = memub(r5+r1<<#0x0)", True),
    (LOAD, "if (!p0.new) memw(r1+#0x0) = r4", True),
    (LOAD, "memw(r1+#0x4) += #0x1", True),
    (LOAD, "memw(r4+#0x0) = r1", False),
    (LOAD, "r4 = add(r5,mpyi(r1,#0xc))", True),
    (LOAD, "r4 = add(r1,mpyi(r5,#0xc))", False),
    (LOAD, "loop0(0x20100,r1)", True),
    (LOAD, "callr r1", True),
    (MULTIPLY, "r1:0 += mpyu(r4,r5)", False),
    (MULTIPLY, "r5:4 += mpyu(r0,r6)", True),
    (SHIFT_ADD, "r4 = memw(r1+#0x0)", True),
    ("r1 = addasl(r2,r3,#0x2)", "r4 = memw(r1+#0x0)", True),
    ("r1 = asl(r2,#0x2)", "r4 = memw(r1+#0x0)", False),
    (FLOAT, "r4 = add(r1,r5)", True),
    (FLOAT, "r1 += sfmpy(r4,r5)", True),
    (FLOAT, "r1 = add(r4,r5)", False),
    (FLOAT, "memw(r4+#0x0) = r1", False),
    (FLOAT, "if (cmp.gt(r1.new,r4)) jump:t 0x20100", False),
    (LOAD, "v0 = vmem(r1+#0x0)", True),
    (LOAD, "v0 = vsplat(r1)", False),
    (VECTOR, "v0.h = vadd(v1.h,v2.h):sat", False),
    (VECTOR, "v0 = vand(v1,v2)", False),
    (VECTOR, "vmem(r0+#0x0) = v1", False),
    (VECTOR, "v1:0.h += vmpy(v2.ub,r0.b)", False),
    (VECTOR, "v3:2.h += vmpy(v1.ub,r0.b)", True),
    (VECTOR, "v3:2.h = vadd(v1.ub,v0.ub)", True),
    (VECTOR, "v0 = vlalign(v1,v2,r0)", True),
    (VECTOR, "v0.h = vasr(v1.h,r0)", True),
    (VECTOR, "q0 = vand(v1,r0)", True),
    ("v1.tmp = vmem(r0+#0x0)", "v0 = vror(v1,r0)", False),
]

LISTING = """
00020100 <helper_0123abcd>:
   20100: { \timmext(#0x40)
   20104:   \tr0 = ##0x40; \tr1 = #0x0 }  :endloop0
   20108: <unknown>
   2010c: { \tjump 0x20100 <helper_0123abcd> }
"""


class LatencyTest(unittest.TestCase):
    def test_stalls(self) -> None:
        for producer, consumer, stalls in PAIRS:
            with self.subTest(producer=producer, consumer=consumer):
                self.assertEqual(timing((producer,)).stalls(timing((consumer,))), stalls)

    def test_listing(self) -> None:
        expected = {
            0x20100: Packet("helper", ("r0 = ##0x40", "r1 = #0x0"), ":endloop0"),
            0x2010C: Packet("helper", ("jump 0x20100",), ""),
        }
        self.assertEqual(disassemble(LISTING), expected)
