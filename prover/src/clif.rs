//! What CLIF's scalar integer instructions do. A test holds this against Cranelift's interpreter.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, TrapCode};
use hexagon_isle::bits::{Binary, Bits};

/// The code of every instruction that names its own.
pub const USER_TRAP: TrapCode = TrapCode::unwrap_user(1);

/// An instruction, on values of their own types' widths.
pub struct Operation {
    pub opcode: Opcode,
    pub args: Vec<Bits>,
    /// The width of its first result, if it has one.
    pub width: u32,
    pub condition: IntCC,
    pub offset: Bits,
    /// The 8 bytes at its address.
    pub memory: Bits,
}

#[derive(Clone)]
pub struct Access {
    pub address: Bits,
    pub bytes: u32,
    pub stored: Option<Bits>,
}

/// What a piece of code does.
#[derive(Clone, Default)]
pub struct Behaviour {
    pub results: Vec<Bits>,
    /// The first whose truth holds is taken, and then nothing else happens.
    pub traps: Vec<(Bits, TrapCode)>,
    pub access: Option<Access>,
}

impl Behaviour {
    /// The code of the trap that is taken, or 0.
    pub fn trap(&self) -> Bits {
        self.traps.iter().rev().fold(Bits::constant(8, 0), |later, (truth, code)| {
            truth.choose(&later.like(code.as_raw().get().into()), &later)
        })
    }
}

impl Operation {
    /// `None` for an instruction that is not known here, or is not valid.
    pub fn behaviour(&self) -> Option<Behaviour> {
        let plain = |result| Behaviour { results: vec![result], ..Behaviour::default() };
        (self.result().map(plain)).or_else(|| self.checked()).or_else(|| self.access())
    }

    fn result(&self) -> Option<Bits> {
        use Opcode::*;
        let width = self.width;
        let bits = |x: &Bits| (0..x.width()).map(|index| x.bit(index)).collect::<Vec<_>>();
        let wrapped = |n: &Bits| n.low(width.ilog2()).zero_extend(width);
        Some(match (self.opcode, &self.args[..]) {
            (Ineg, [x]) => &x.like(0) - x,
            (Iabs, [x]) => x.bit(width - 1).choose(&(&x.like(0) - x), x),
            (Bnot, [x]) => !x,
            (Uextend, [x]) => x.zero_extend(width),
            (Sextend, [x]) => x.sign_extend(width),
            (Ireduce, [x]) => x.low(width),
            (Bitcast, [x]) if x.width() == width => x.clone(),
            (Bmask, [x]) => (!&x.is(0)).sign_extend(width),
            (Clz, [x]) => zeros_before_one(bits(x).into_iter().rev().collect(), width),
            (Ctz, [x]) => zeros_before_one(bits(x), width),
            (Cls, [x]) => {
                let differs = |bit: &Bits| bit ^ &x.bit(width - 1);
                zeros_before_one(bits(x).iter().rev().skip(1).map(differs).collect(), width)
            }
            (Popcnt, [x]) => {
                let ones = bits(x).into_iter().map(|bit| bit.zero_extend(32));
                ones.reduce(|sum, one| &sum + &one)?.low(8).zero_extend(width)
            }
            (Bitrev, [x]) => Bits::from_parts(bits(x).into_iter().rev()),
            (Bswap, [x]) => Bits::from_parts((0..width / 8).rev().map(|n| x.slice(8 * n, 8))),

            (Iadd, [x, y]) => x + y,
            (Isub, [x, y]) => x - y,
            (Imul, [x, y]) => x * y,
            (Umulhi, [x, y]) => exact_product(false, x, y).slice(width, width),
            (Smulhi, [x, y]) => exact_product(true, x, y).slice(width, width),
            (Band, [x, y]) => x & y,
            (Bor, [x, y]) => x | y,
            (Bxor, [x, y]) => x ^ y,
            (Smin, [x, y]) => x.apply(Binary::Gt, y).choose(y, x),
            (Smax, [x, y]) => x.apply(Binary::Gt, y).choose(x, y),
            (Umin, [x, y]) => x.apply(Binary::Gtu, y).choose(y, x),
            (Umax, [x, y]) => x.apply(Binary::Gtu, y).choose(x, y),
            (Ishl, [x, n]) => x.apply(Binary::Shl, &wrapped(n)),
            (Ushr, [x, n]) => x.apply(Binary::Shr, &wrapped(n)),
            (Sshr, [x, n]) => x.apply(Binary::Sar, &wrapped(n)),
            (Rotl, [x, n]) => x
                .above(x)
                .apply(Binary::Shl, &wrapped(n).zero_extend(2 * width))
                .slice(width, width),
            (Rotr, [x, n]) => {
                x.above(x).apply(Binary::Shr, &wrapped(n).zero_extend(2 * width)).low(width)
            }
            (Iconcat, [low, high]) => high.above(low),
            (Icmp, [x, y]) => compare(self.condition, x, y).zero_extend(width),

            (Select | SelectSpectreGuard, [c, x, y]) => c.is(0).choose(y, x),
            (Bitselect, [mask, x, y]) => &(x & mask) | &(y & &!mask),
            _ => return None,
        })
    }

    /// The instructions that trap, or have two results.
    fn checked(&self) -> Option<Behaviour> {
        use Opcode::*;
        let width = self.width;
        let signed = self.opcode.to_string().starts_with('s');
        let wide = |x: &Bits| extend(signed, x, width + 2);
        let carry =
            |c: Option<&Bits>| c.map_or(Bits::truth(false), |c| !&c.is(0)).zero_extend(width + 2);
        let overflows =
            |exact: &Bits| !&extend(signed, &exact.low(width), exact.width()).equals(exact);
        let flagged =
            |exact: Bits| (vec![exact.low(width), overflows(&exact).zero_extend(8)], vec![]);
        let (results, traps) = match (self.opcode, &self.args[..]) {
            (Isplit, [x]) => (vec![x.low(width), x.slice(width, width)], vec![]),
            (Trapz, [c]) => (vec![], vec![(c.is(0), USER_TRAP)]),
            (Trapnz, [c]) => (vec![], vec![(!&c.is(0), USER_TRAP)]),
            (UaddOverflowTrap, [x, y]) => {
                (vec![x + y], vec![(overflows(&(&wide(x) + &wide(y))), USER_TRAP)])
            }
            (UaddOverflow | SaddOverflow | UaddOverflowCin | SaddOverflowCin, [x, y, c @ ..]) => {
                flagged(&(&wide(x) + &wide(y)) + &carry(c.first()))
            }
            (UsubOverflow | SsubOverflow | UsubOverflowBin | SsubOverflowBin, [x, y, b @ ..]) => {
                flagged(&(&wide(x) - &wide(y)) - &carry(b.first()))
            }
            (UmulOverflow | SmulOverflow, [x, y]) => flagged(exact_product(signed, x, y)),
            (Udiv | Urem | Sdiv | Srem, [x, y]) => {
                let op = match self.opcode {
                    Udiv => Binary::Udiv,
                    Urem => Binary::Urem,
                    Sdiv => Binary::Sdiv,
                    _ => Binary::Srem,
                };
                let [a, b] = [x, y].map(|value| extend(signed, value, width.max(32)));
                let mut traps = vec![(y.is(0), TrapCode::INTEGER_DIVISION_BY_ZERO)];
                if op == Binary::Sdiv {
                    traps.push((&x.is(-1 << (width - 1)) & &y.is(-1), TrapCode::INTEGER_OVERFLOW));
                }
                (vec![a.apply(op, &b).low(width)], traps)
            }
            _ => return None,
        };
        Some(Behaviour { results, traps, access: None })
    }

    fn access(&self) -> Option<Behaviour> {
        use Opcode::*;
        let (pointer, value) = match &self.args[..] {
            [pointer] => (pointer, None),
            [value, pointer] => (pointer, Some(value)),
            _ => return None,
        };
        let bits = match self.opcode {
            Load | AtomicLoad => self.width,
            Store | AtomicStore => value?.width(),
            Uload8 | Sload8 | Istore8 => 8,
            Uload16 | Sload16 | Istore16 => 16,
            Uload32 | Sload32 | Istore32 => 32,
            _ => return None,
        };
        // The verifier wants pointers of the target's width.
        if pointer.width() != 32 {
            return None;
        }
        let signed = matches!(self.opcode, Sload8 | Sload16 | Sload32);
        let loaded = value.is_none().then(|| extend(signed, &self.memory.low(bits), self.width));
        let (address, stored) = (pointer + &self.offset, value.map(|value| value.low(bits)));
        let access = Some(Access { address, bytes: bits / 8, stored });
        Some(Behaviour { results: Vec::from_iter(loaded), traps: Vec::new(), access })
    }
}

pub fn extend(signed: bool, value: &Bits, width: u32) -> Bits {
    if signed { value.sign_extend(width) } else { value.zero_extend(width) }
}

fn exact_product(signed: bool, x: &Bits, y: &Bits) -> Bits {
    let width = (2 * x.width()).max(32);
    &extend(signed, x, width) * &extend(signed, y, width)
}

fn zeros_before_one(bits: Vec<Bits>, width: u32) -> Bits {
    let count = |number: usize| Bits::constant(width, number as i128);
    let numbered = bits.iter().enumerate().rev();
    numbered.fold(count(bits.len()), |later, (index, bit)| bit.choose(&count(index), &later))
}

fn compare(condition: IntCC, x: &Bits, y: &Bits) -> Bits {
    match condition {
        IntCC::Equal => x.equals(y),
        IntCC::NotEqual => !&x.equals(y),
        IntCC::SignedGreaterThan => x.apply(Binary::Gt, y),
        IntCC::SignedLessThan => y.apply(Binary::Gt, x),
        IntCC::SignedGreaterThanOrEqual => !&y.apply(Binary::Gt, x),
        IntCC::SignedLessThanOrEqual => !&x.apply(Binary::Gt, y),
        IntCC::UnsignedGreaterThan => x.apply(Binary::Gtu, y),
        IntCC::UnsignedLessThan => y.apply(Binary::Gtu, x),
        IntCC::UnsignedGreaterThanOrEqual => !&y.apply(Binary::Gtu, x),
        IntCC::UnsignedLessThanOrEqual => !&x.apply(Binary::Gtu, y),
    }
}
