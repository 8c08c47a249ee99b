//! What each opcode means, lane by lane. Cranelift's interpreter cannot serve: it stops at 128
//! bits, and lacks most of `f16`, `f128` and the short vectors.

use crate::cases::Case;
use crate::floats;
use cranelift_codegen::ir::{Opcode, TrapCode, Type};

/// The bits of each lane.
pub type Lanes = Vec<u128>;

pub enum Stop {
    Trap(TrapCode),
    /// The result is an address, or needs a C runtime.
    CannotRun,
}

pub fn mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

pub fn signed(x: u128, bits: u32) -> i128 {
    (x << (128 - bits)) as i128 >> (128 - bits)
}

pub fn from_bytes(ty: Type, bytes: &[u8], big_endian: bool) -> Lanes {
    let push = |lane, byte: &u8| lane << 8 | u128::from(*byte);
    let lanes = bytes[..ty.bytes() as usize].chunks(ty.lane_type().bytes() as usize);
    lanes
        .map(|b| if big_endian { b.iter().fold(0, push) } else { b.iter().rfold(0, push) })
        .collect()
}

pub fn to_bytes(ty: Type, lanes: &[u128], big_endian: bool) -> Vec<u8> {
    let size = ty.lane_type().bytes();
    let position = |n| if big_endian { size - 1 - n } else { n };
    lanes
        .iter()
        .flat_map(|lane| (0..size).map(move |n| (lane >> (8 * position(n))) as u8))
        .collect()
}

/// The results of `case`. Bits above the width of a lane mean nothing.
pub fn evaluate(case: &Case, args: &[Lanes], memory: &mut [u8]) -> Result<Vec<Lanes>, Stop> {
    use Opcode::*;
    let opcode = case.opcode;
    if case.memory_words() > 0 && opcode != Call {
        return Ok(access(case, args, memory));
    }
    let Some(&to) = case.results.first() else {
        return match opcode {
            Trapz if args[0][0] == 0 => Err(Stop::Trap(TrapCode::unwrap_user(1))),
            Trapnz | Brif if args[0][0] != 0 => Err(Stop::Trap(TrapCode::unwrap_user(1))),
            Trapz | Trapnz | Brif | Nop | Fence => Ok(Vec::new()),
            _ => Err(Stop::CannotRun),
        };
    };
    let Some(&from) = case.operands.first() else {
        return Ok(vec![match opcode {
            Iconst => vec![-77i128 as u128],
            Vconst => from_bytes(to, &(1..=to.bytes()).map(|n| n as u8).collect::<Vec<_>>(), false),
            F16const | F32const | F64const | F128const => vec![floats::from_int(to, 12, false)],
            _ => return Err(Stop::CannotRun),
        }]);
    };
    if let Some(lanes) = across_lanes(case, from, to, args) {
        return Ok(vec![lanes]);
    }
    let mut results = vec![Lanes::new(); case.results.len()];
    for n in 0..to.lane_count() as usize {
        // A scalar operand serves every lane, and a conversion that runs out of lanes gives zero.
        let operand = |i: usize| args.get(i).map_or(0, |lanes| lanes[n.min(lanes.len() - 1)]);
        let operands = [0, 1, 2].map(operand);
        let [first, second] = if opcode.to_string().starts_with("fcvt") && n >= args[0].len() {
            [0, 0]
        } else if let Some(result) = floats::evaluate(case, operands) {
            [result?, 0]
        } else {
            lane(case, from.lane_bits(), operands)?
        };
        results.iter_mut().zip([first, second]).for_each(|(lanes, lane)| lanes.push(lane));
    }
    Ok(results)
}

fn access(case: &Case, args: &[Lanes], memory: &mut [u8]) -> Vec<Lanes> {
    let (name, big) = (case.opcode.to_string(), case.detail.contains("big"));
    let ty = case.types().next().unwrap();
    let width = name.trim_start_matches(char::is_alphabetic).split('x').next().unwrap().parse();
    let stored = width.map_or(ty, |bits| Type::int(bits).unwrap().by(ty.lane_count()).unwrap());
    let mut old = from_bytes(stored, memory, big);
    let new = match case.opcode {
        Opcode::AtomicCas => Some(if old == args[0] { args[1].clone() } else { old.clone() }),
        Opcode::AtomicRmw => {
            let (x, y, s) = (old[0], args[0][0], |x: &u128| signed(*x, ty.bits()));
            Some(vec![match case.detail.split(' ').next_back().unwrap() {
                "add" => x + y,
                "sub" => x.wrapping_sub(y),
                "and" => x & y,
                "nand" => !(x & y),
                "or" => x | y,
                "xor" => x ^ y,
                "xchg" => y,
                "umin" => x.min(y),
                "umax" => x.max(y),
                "smin" => std::cmp::min_by_key(x, y, s),
                _ => std::cmp::max_by_key(x, y, s),
            }])
        }
        _ => args.first().cloned(),
    };
    if let Some(new) = new {
        memory[..stored.bytes() as usize].copy_from_slice(&to_bytes(stored, &new, big));
    }
    if name.starts_with("sload") {
        old.iter_mut().for_each(|lane| *lane = signed(*lane, stored.lane_bits()) as u128);
    }
    vec![old; case.results.len()]
}

fn across_lanes(case: &Case, from: Type, to: Type, args: &[Lanes]) -> Option<Lanes> {
    use Opcode::*;
    let (x, both) = (&args[0], args.concat());
    let (count, bits, s) =
        (to.lane_count() as usize, to.lane_bits(), |x| signed(x, from.lane_bits()));
    let index = || case.detail.parse::<usize>().unwrap();
    let each = |lanes: &[u128], f: &dyn Fn(u128) -> u128| lanes.iter().map(|&x| f(x)).collect();
    Some(match case.opcode {
        Call => x.clone(),
        Bitcast => {
            let big = case.detail == "big";
            from_bytes(to, &to_bytes(from, x, big), big)
        }
        Splat => vec![x[0]; count],
        ScalarToVector => [vec![x[0]], vec![0; count - 1]].concat(),
        Extractlane => vec![x[index()]],
        Insertlane => [&x[..index()], &args[1], &x[index() + 1..]].concat(),
        Shuffle => case.detail.split(' ').map(|n| both[n.parse::<usize>().unwrap()]).collect(),
        Swizzle => each(&args[1], &|n| x.get(n as usize).copied().unwrap_or(0)),
        VanyTrue => vec![x.iter().any(|&lane| lane != 0).into()],
        VallTrue => vec![x.iter().all(|&lane| lane != 0).into()],
        VhighBits => vec![x.iter().rfold(0, |bits, &lane| bits << 1 | u128::from(s(lane) < 0))],
        IaddPairwise => both.chunks(2).map(|pair| pair[0] + pair[1]).collect(),
        Snarrow => each(&both, &|x| s(x).clamp(-1 << (bits - 1), mask(bits - 1) as i128) as u128),
        Unarrow => each(&both, &|x| s(x).clamp(0, mask(bits) as i128) as u128),
        Uunarrow => each(&both, &|x| x.min(mask(bits))),
        SwidenLow => each(&x[..count], &|x| s(x) as u128),
        SwidenHigh => each(&x[count..], &|x| s(x) as u128),
        UwidenLow => x[..count].to_vec(),
        UwidenHigh => x[count..].to_vec(),
        Fvdemote => [each(x, &|x| floats::convert(from, to, x)), vec![0, 0]].concat(),
        FvpromoteLow => each(&x[..2], &|x| floats::convert(from, to, x)),
        _ => return None,
    })
}

/// The upper half of the product of two unsigned numbers of `bits` bits.
fn high_product(x: u128, y: u128, bits: u32) -> u128 {
    match x.carrying_mul(y, 0) {
        (_, high) if bits == 128 => high,
        (low, _) => low >> bits,
    }
}

/// An integer operation on lanes of `bits` bits: its result, and its second one if it has any.
fn lane(case: &Case, bits: u32, [x, y, z]: [u128; 3]) -> Result<[u128; 2], Stop> {
    use Opcode::*;
    let (a, b, max) = (signed(x, bits), signed(y, bits), mask(bits));
    let (least, most) = (-1i128 << (bits - 1), mask(bits - 1) as i128);
    let (n, spare, carry) = (y as u32 % bits, 128 - bits, z != 0);
    let overflow = Err(Stop::Trap(TrapCode::INTEGER_OVERFLOW));
    // A sum that wraps twice is back in range.
    let flagged = |(first, once): (i128, bool), step| {
        let (sum, again) = first.overflowing_add(step);
        Ok([sum as u128, (once != again || !(least..=most).contains(&sum)).into()])
    };
    let result = match case.opcode {
        UaddOverflow | UaddOverflowCin => {
            let (sum, out) = x.carrying_add(y, carry);
            return Ok([sum, (out || sum > max).into()]);
        }
        UsubOverflow | UsubOverflowBin => {
            let (difference, out) = x.borrowing_sub(y, carry);
            return Ok([difference, out.into()]);
        }
        SaddOverflow | SaddOverflowCin => return flagged(a.overflowing_add(b), carry.into()),
        SsubOverflow | SsubOverflowBin => return flagged(a.overflowing_sub(b), -i128::from(carry)),
        SmulOverflow => return flagged((a * b, false), 0),
        UmulOverflow => return Ok([x * y, (x * y > max).into()]),
        Isplit => return Ok([x, x >> (bits / 2)]),
        UaddOverflowTrap if x + y > max => return Err(Stop::Trap(TrapCode::unwrap_user(1))),
        Udiv | Urem | Sdiv | Srem if y == 0 => {
            return Err(Stop::Trap(TrapCode::INTEGER_DIVISION_BY_ZERO));
        }
        Sdiv if (a, b) == (least, -1) => return overflow,
        Udiv => x / y,
        Urem => x % y,
        Sdiv => (a / b) as u128,
        Srem => a.wrapping_rem(b) as u128,
        Iadd | UaddOverflowTrap => x.wrapping_add(y),
        Isub => x.wrapping_sub(y),
        Ineg => x.wrapping_neg(),
        Iabs => a.unsigned_abs(),
        Imul => x.wrapping_mul(y),
        Umulhi => high_product(x, y, bits),
        Smulhi if bits < 128 => ((a * b) >> bits) as u128,
        Smulhi => {
            let (low, high) = a.unsigned_abs().carrying_mul(b.unsigned_abs(), 0);
            if (a < 0) == (b < 0) { high } else { (!high).wrapping_add((low == 0).into()) }
        }
        Smin => a.min(b) as u128,
        Smax => a.max(b) as u128,
        Umin => x.min(y),
        Umax => x.max(y),
        AvgRound => x.min(y) + x.abs_diff(y).div_ceil(2),
        UaddSat => x.saturating_add(y).min(max),
        UsubSat => x.saturating_sub(y),
        SaddSat => a.saturating_add(b).clamp(least, most) as u128,
        SsubSat => a.saturating_sub(b).clamp(least, most) as u128,
        SqmulRoundSat => ((a * b + (1 << (bits - 2))) >> (bits - 1)).min(most) as u128,
        Band => x & y,
        Bor => x | y,
        Bxor => x ^ y,
        Bnot => !x,
        Bitselect => x & y | !x & z,
        Blendv => [z, y][usize::from(a < 0)],
        Select | SelectSpectreGuard => [z, y][usize::from(x != 0)],
        Ishl => x << n,
        Ushr => x >> n,
        Sshr => (a >> n) as u128,
        Rotl => x << n | x >> ((bits - n) % bits),
        Rotr => x >> n | x << ((bits - n) % bits),
        Clz => (x.leading_zeros() - spare).into(),
        Cls => ((a ^ (a >> 127)).leading_zeros() - spare - 1).into(),
        Ctz => x.trailing_zeros().min(bits).into(),
        Popcnt => x.count_ones().into(),
        Bitrev => x.reverse_bits() >> spare,
        Bswap => x.swap_bytes() >> spare,
        Bmask => truth(x != 0, true),
        Ireduce | Uextend => x,
        Sextend => a as u128,
        Iconcat => y << bits | x,
        Icmp => {
            let order = if case.detail.starts_with('s') { a.cmp(&b) } else { x.cmp(&y) };
            truth(
                holds(case.detail.trim_start_matches(['s', 'u']), order),
                case.results[0].is_vector(),
            )
        }
        _ => return Err(Stop::CannotRun),
    };
    Ok([result, 0])
}

pub fn holds(relation: &str, order: std::cmp::Ordering) -> bool {
    match relation {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        "ge" => order.is_ge(),
        _ => panic!("unknown relation `{relation}`"),
    }
}

pub fn truth(holds: bool, as_mask: bool) -> u128 {
    if holds && as_mask { u128::MAX } else { holds.into() }
}
