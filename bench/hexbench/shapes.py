"""Functions that are large in one way each. Every shape yields the lines of a body.

The body follows `block0(v0: i32, v1: i32):`, where v0 is an address, and returns an `i32`.
It may call `fn0`, whose signature `sig0` is `(i32) -> i32`.
"""

from collections.abc import Callable, Iterator

Lines = Iterator[str]


def long_block(instructions: int) -> Lines:
    """Arithmetic that keeps a window of earlier values live, with loads and stores."""
    yield from (f"v{n} = load.i32 notrap aligned v0+{4 * n}" for n in range(2, 10))
    last = 9
    for step in range(instructions):
        if step % 16 == 15:
            yield f"store notrap aligned v{last}, v0+{step % 251 * 4}"
            continue
        last += 1
        if step % 16 == 7:
            yield f"v{last} = load.i32 notrap aligned v1+{step % 241 * 4}"
        else:
            opcode = ("iadd", "bxor", "imul", "isub", "rotl")[step % 5]
            yield f"v{last} = {opcode} v{last - 1}, v{last - 2 - step % 7}"
    yield f"return v{last}"


def many_blocks(blocks: int) -> Lines:
    """A chain of diamonds."""
    yield "jump block1(v1)"
    for diamond in range(blocks // 3):
        block, v = 1 + 3 * diamond, 2 + 5 * diamond
        yield f"block{block}(v{v}: i32):"
        yield f"v{v + 1} = load.i32 notrap aligned v0+{diamond % 251 * 4}"
        yield f"v{v + 2} = icmp slt v{v}, v{v + 1}"
        yield f"brif v{v + 2}, block{block + 1}, block{block + 2}"
        yield f"block{block + 1}:\nv{v + 3} = iadd v{v}, v{v + 1}"
        yield f"store notrap aligned v{v + 3}, v1\njump block{block + 3}(v{v + 3})"
        yield f"block{block + 2}:\nv{v + 4} = bxor v{v}, v{v + 1}\njump block{block + 3}(v{v + 4})"
    v = 2 + 5 * (blocks // 3)
    yield f"block{1 + 3 * (blocks // 3)}(v{v}: i32):\nreturn v{v}"


def live_pairs(pairs: int) -> Lines:
    """Loads every value before it stores any, to memory that may be the same."""
    yield from (f"v{2 + n} = load.i64 notrap aligned v0+{8 * n}" for n in range(pairs))
    yield from (f"store notrap aligned v{1 + pairs - n}, v1+{8 * n}" for n in range(pairs))
    yield "return v1"


def loop_nest(depth: int) -> Lines:
    """Counted loops, one inside the other."""
    yield "v2 = iconst.i32 0\nv3 = iconst.i32 1\njump block1(v2)"
    for level in range(1, depth):
        yield f"block{level}(v{4 * level}: i32):\njump block{level + 1}(v2)"
    yield f"block{depth}(v{4 * depth}: i32):\njump block{depth + 1}"
    for level in range(depth, 0, -1):
        block, v = 2 * depth + 1 - level, 4 * level
        yield f"block{block}:\nstore notrap aligned v{v}, v0+{level % 251 * 4}"
        yield f"v{v + 1} = iadd v{v}, v3\nv{v + 2} = icmp slt v{v + 1}, v1"
        yield f"brif v{v + 2}, block{level}(v{v + 1}), block{block + 1}"
    yield f"block{2 * depth + 1}:\nreturn v1"


def while_nest(depth: int) -> Lines:
    """Loops that test first, each with a bound and a divisor that could leave the whole nest."""
    yield "v2 = iconst.i32 0\nv3 = iconst.i32 1\njump block1(v2)"
    for level in range(depth):
        top, v = 1 + 2 * level, 5 + 6 * level
        leave = top - 1 if level else 2 * depth + 2
        yield f"block{top}(v{v}: i32):\nv{v + 1} = udiv v{v}, v0\nstore notrap aligned v{v + 1}, v0"
        yield f"v{v + 2} = iconst.i32 {top}\nv{v + 3} = band v1, v{v + 2}"
        yield f"v{v + 4} = icmp slt v{v}, v{v + 3}\nbrif v{v + 4}, block{top + 2}(v2), block{leave}"
        yield f"block{top + 1}:\nv{v + 5} = iadd v{v}, v3\njump block{top}(v{v + 5})"
    yield f"block{2 * depth + 1}(v4: i32):\njump block{2 * depth}"
    yield f"block{2 * depth + 2}:\nreturn v1"


def counters(count: int) -> Lines:
    """One loop, with a parameter for each counter."""
    olds, news = range(3, 3 + count), range(3 + count, 3 + 2 * count)
    yield f"jump block1({', '.join(['v0'] * count)})"
    yield f"block1({', '.join(f'v{old}: i32' for old in olds)}):"
    for old, new in zip(olds, news):
        yield f"v{new + count} = iconst.i32 {old}\nv{new} = iadd v{old}, v{new + count}"
    yield f"v2 = icmp slt v{news[0]}, v1"
    yield f"brif v2, block1({', '.join(f'v{new}' for new in news)}), block2\nblock2:"
    yield from (f"store notrap aligned v{new}, v0+{4 * new}" for new in news)
    yield "return v1"


def twin_arms(instructions: int) -> Lines:
    """A branch whose arms start with the same long computation."""
    yield "brif v1, block1, block2"
    for arm in (1, 2):
        yield f"block{arm}:"
        last = 0
        for step in range(instructions):
            yield f"v{arm * instructions + step} = {('imul', 'bxor', 'iadd')[step % 3]} v{last}, v1"
            last = arm * instructions + step
        yield f"store notrap aligned v{last}, v0+{4 * arm}\nreturn v{last}"


def shared_exit(blocks: int) -> Lines:
    """A chain of blocks that can each leave, through a block of their own, for the same one."""
    yield "jump block2\nblock1(v2: i32):\nreturn v2"
    for step in range(blocks // 2):
        block, v = 2 + 2 * step, 3 + step
        yield f"block{block}:\nv{v} = load.i32 notrap aligned v0+{4 * step}"
        yield f"brif v{v}, block{block + 1}, block{block + 2}"
        yield f"block{block + 1}:\nstore notrap aligned v0, v1+{4 * step}\njump block1(v0)"
    yield f"block{2 + blocks // 2 * 2}:\njump block1(v1)"


def branch_table(entries: int) -> Lines:
    """A table with a block for every ten entries."""
    cases = entries // 10
    targets = ", ".join(f"block{2 + entry * 7919 % cases}" for entry in range(entries))
    yield f"br_table v1, block1(v1), [{targets}]\nblock1(v2: i32):\nreturn v2"
    for case in range(cases):
        yield f"block{2 + case}:\nv{3 + case} = load.i32 notrap aligned v0+{4 * case}"
        yield f"jump block1(v{3 + case})"


def long_code(kibibytes: int) -> Lines:
    """A loop, with a way round it, whose every step takes at least 16 bytes."""
    yield "brif v1, block1, block2\nblock1:"
    for step in range(kibibytes * 64):
        yield f"v{3 + step} = iconst.i32 {0x10000 + step * 7919 % 0x7000_0000}"
        yield f"store notrap aligned v{3 + step}, v0+{0x10000 + 8 * step}"
    yield "v2 = load.i32 notrap aligned v1\nbrif v2, block1, block2\nblock2:\nreturn v1"


def jump_chain(blocks: int) -> Lines:
    """One sum, passed on through blocks that each dominate the next."""
    yield "v2 = iconst.i32 1\njump block1(v1)"
    for block in range(1, blocks):
        v = 1 + 2 * block
        yield f"block{block}(v{v}: i32):\nv{v + 1} = iadd v{v}, v2\njump block{block + 1}(v{v + 1})"
    yield f"block{blocks}(v{1 + 2 * blocks}: i32):\nreturn v{1 + 2 * blocks}"


def _try_calls(calls: int, handler: Callable[[int], int]) -> Lines:
    """Call n, from 1, is in block n and takes the result of the one before, v(n+1)."""
    yield "jump block1(v1)"
    for n in range(1, calls + 1):
        yield f"block{n}(v{n + 1}: i32):"
        yield f"try_call fn0(v{n + 1}), sig0, block{n + 1}(ret0), [default: block{handler(n)}]"
    yield f"block{calls + 1}(v{calls + 2}: i32):"


def live_results(calls: int) -> Lines:
    """Calls that may throw, whose results are all needed at the end."""
    yield from _try_calls(calls, lambda _: calls + 2)
    for n in range(1, calls + 1):
        yield f"v{calls + 2 + n} = rotl v{calls + 1 + n}, v{n + 1}"
    yield f"return v{2 * calls + 2}\nblock{calls + 2}:\nreturn v1"


def cleanup_chain(calls: int) -> Lines:
    """As from C++ or Rust: each handler destroys one result, and goes on to the handler before."""
    yield from _try_calls(calls, lambda n: calls + 1 + n)
    yield f"return v{calls + 2}\nblock{calls + 2}:\nreturn v1"
    for n in range(2, calls + 1):
        yield f"block{calls + 1 + n}:\nv{calls + 1 + n} = call fn0(v{n + 1})\njump block{calls + n}"


def pipelined_loops(loops: int) -> Lines:
    """Loops, one after the other, that each give the pipeliner a long search."""
    yield "v2 = iconst.i32 4\njump block1(v0)"
    for loop in range(loops):
        v = 3 + 40 * loop
        yield f"block{loop + 1}(v{v}: i32):\nv{v + 1} = load.i32 notrap aligned v{v}"
        for n in range(2, 32):
            opcode = ("imul", "bxor", "rotl", "isub", "smax")[n % 5]
            yield f"v{v + n} = {opcode} v{v + n - 1}, v{v + 1 + n * 7 % (n - 1)}"
        yield f"store notrap aligned v{v + 31}, v{v}\nv{v + 32} = iadd v{v}, v2"
        yield f"v{v + 33} = icmp ult v{v + 32}, v1"
        yield f"brif v{v + 33}, block{loop + 1}(v{v + 32}), block{loop + 2}(v0)"
    yield f"block{loops + 1}(v{3 + 40 * loops}: i32):\nreturn v1"


# Each shape with its full size.
SHAPES: dict[str, tuple[Callable[[int], Lines], int]] = {
    shape.__name__: (shape, size)
    for shape, size in [
        (long_block, 100_000),
        (many_blocks, 30_000),
        (live_pairs, 5_000),
        (loop_nest, 2_000),
        (while_nest, 2_000),
        (counters, 10_000),
        (twin_arms, 50_000),
        (shared_exit, 60_000),
        (branch_table, 100_000),
        (long_code, 8_500),
        (jump_chain, 60_000),
        (live_results, 20_000),
        (cleanup_chain, 20_000),
        (pipelined_loops, 1_000),
    ]
}


def function(body: Lines) -> str:
    header = "function %large(i32, i32) -> i32 system_v {\nsig0 = (i32) -> i32 tail\nfn0 = %callee sig0"
    return "\n".join([header, "block0(v0: i32, v1: i32):", *body, "}\n"])
