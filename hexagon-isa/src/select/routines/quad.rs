//! Arithmetic on `f128`s, which are handled as their bits. Every NaN result is the canonical one.

use super::builder::{Val, repeat};
use super::divide::low_reciprocal;
use super::double::{shift_sticky, sticky};
use cranelift_codegen::ir::types::{I32, I64, I128};

const BIAS: i64 = 0x3fff;
const FRACTION_BITS: i64 = 112;

// The high halves of some values, whose low halves are zero.
const SIGN: i64 = i64::MIN;
const INFINITY: i64 = 0x7fff << 48;
const NAN: i64 = INFINITY | 1 << 47;
const ONE: i64 = BIAS << 48;
const HALF: i64 = (BIAS - 1) << 48;

/// The constant with the high half `high`, in the same function as `x`.
fn quad(x: Val, high: i64) -> Val {
    x.int(I64, high).join(0)
}

fn sign(x: Val) -> Val {
    x & quad(x, SIGN)
}

fn magnitude(x: Val) -> Val {
    (x.high() & !SIGN).join(x.low())
}

fn exponent_field(x: Val) -> Val {
    x.high().high() >> 16 & 0x7fff
}

fn is_zero(x: Val) -> Val {
    magnitude(x).eq(0)
}

fn is_infinite_or_nan(x: Val) -> Val {
    exponent_field(x).eq(0x7fff)
}

fn is_nan(x: Val) -> Val {
    magnitude(x).gt(quad(x, INFINITY))
}

/// The magnitude `digits / 2¹²⁷ * 2^exponent`.
#[derive(Clone, Copy)]
struct Number<'a> {
    digits: Val<'a>,
    exponent: Val<'a>,
}

impl<'a> Number<'a> {
    /// Moves the leading one to bit 127.
    fn normalised(digits: Val<'a>, exponent: Val<'a>) -> Self {
        let zeros = digits.clz().narrow(I32);
        Self { digits: digits << zeros, exponent: exponent - zeros }
    }

    /// From an exponent field, and the fraction in the bits below 127.
    fn from_fields(field: Val<'a>, fraction: Val<'a>, bias: i64) -> Self {
        let digits = field.eq(0).select(magnitude(fraction), fraction | quad(fraction, SIGN));
        Self::normalised(digits, field.max_signed(1) - bias)
    }

    /// A finite `f128`. Zero has an exponent below all others.
    fn of(x: Val<'a>) -> Self {
        Self::from_fields(exponent_field(x), x << 15, BIAS)
    }

    /// The bits of the nearest float in a format. The number is normalised, and may end in a
    /// sticky bit.
    fn round_to(self, bias: i64, fraction_bits: i64) -> Val<'a> {
        // One less than the exponent's field, since the leading one carries into it.
        let field = self.exponent + (bias - 1);
        let digits = shift_sticky(self.digits, field.negated().max_signed(0));
        let kept = digits >> (127 - fraction_bits);
        // An odd result turns a tie into more than half.
        let round_up = (digits << (fraction_bits + 1) | kept & 1).gt(quad(kept, SIGN));
        let finite = (field.max_signed(0).zext(I128) << fraction_bits) + kept + round_up.zext(I128);
        field.lt_signed(2 * bias).select(finite, kept.constant(2 * bias + 1) << fraction_bits)
    }

    fn round(self) -> Val<'a> {
        self.round_to(BIAS, FRACTION_BITS)
    }
}

/// An integer of 256 bits.
#[derive(Clone, Copy)]
struct Long<'a> {
    high: Val<'a>,
    low: Val<'a>,
}

impl<'a> Long<'a> {
    fn product(a: Val<'a>, b: Val<'a>) -> Self {
        Self { high: a.mul_high(b), low: a * b }
    }

    fn select(condition: Val<'a>, yes: Self, no: Self) -> Self {
        Self { high: condition.select(yes.high, no.high), low: condition.select(yes.low, no.low) }
    }

    fn plus(self, other: Self) -> Self {
        let low = self.low + other.low;
        Self { high: self.high + other.high + low.lt(self.low).zext(I128), low }
    }

    fn negated_if(self, condition: Val<'a>) -> Self {
        let high = self.high.negated() - self.low.ne(0).zext(I128);
        Self::select(condition, Self { high, low: self.low.negated() }, self)
    }

    /// Shifts right by any amount that is not negative, and keeps a sticky bit.
    fn shift_sticky(self, amount: Val<'a>) -> Self {
        let amount = amount.min_signed(255);
        let far = Self { high: self.high.constant(0), low: sticky(self.high, self.low) };
        let Self { high, low } = Self::select(amount.ge(128), far, self);
        let amount = amount & 127;
        let crossing = high << 1 << (amount ^ 127);
        Self { high: high >> amount, low: crossing | shift_sticky(low, amount) }
    }

    /// `self / 2²⁵⁵ * 2^exponent`, which is not zero.
    fn number(self, exponent: Val<'a>) -> Number<'a> {
        let short = self.high.eq(0);
        let Self { high, low } = Self::select(short, Self { high: self.low, low: self.high }, self);
        let zeros = high.clz().narrow(I32);
        Number {
            digits: sticky(high << zeros | low >> 1 >> (zeros ^ 127), low << zeros),
            exponent: short.select(exponent - 128, exponent) - zeros,
        }
    }
}

pub(super) fn add<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let in_order = magnitude(a).ge(magnitude(b));
    let (a, b) = (in_order.select(a, b), in_order.select(b, a));
    let unlike = (a ^ b).lt_signed(0);
    is_infinite_or_nan(a)
        .return_with(|| (is_nan(a) | is_infinite_or_nan(b) & unlike).select(quad(a, NAN), a));

    // Aligning loses bits only of a term too small to cancel more than one bit of the other.
    let (x, y) = (Number::of(a), Number::of(b));
    let (leader, follower) = (x.digits >> 1, shift_sticky(y.digits >> 1, x.exponent - y.exponent));
    let sum = unlike.select(leader - follower, leader + follower);
    sum.eq(0).return_with(|| sign(a & b));
    Number::normalised(sum, x.exponent + 1).round() | sign(a)
}

/// The product or quotient of `a` and `b`, one of which pulls it to `zero` or makes it `infinite`.
fn special<'a>([a, b]: [Val<'a>; 2], zero: Val<'a>, infinite: Val<'a>) -> Val<'a> {
    let signed = infinite.select(quad(a, INFINITY), 0) | sign(a ^ b);
    (is_nan(a) | is_nan(b) | zero & infinite).select(quad(a, NAN), signed)
}

/// Whether a factor is zero, and whether one is not finite.
fn extreme_factors<'a>(a: Val<'a>, b: Val<'a>) -> (Val<'a>, Val<'a>) {
    (is_zero(a) | is_zero(b), is_infinite_or_nan(a) | is_infinite_or_nan(b))
}

pub(super) fn multiply<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let (zero, infinite) = extreme_factors(a, b);
    (zero | infinite).return_with(|| special([a, b], zero, infinite));
    let (x, y) = (Number::of(a), Number::of(b));
    let Long { high, low } = Long::product(x.digits, y.digits);
    Number::normalised(sticky(high, low), x.exponent + y.exponent + 1).round() | sign(a ^ b)
}

pub(super) fn multiply_add<'a>(a: Val<'a>, b: Val<'a>, c: Val<'a>) -> Val<'a> {
    let (zero, infinite) = extreme_factors(a, b);
    (zero | infinite).return_with(|| add(special([a, b], zero, infinite), c));
    is_infinite_or_nan(c).return_with(|| is_nan(c).select(quad(c, NAN), c));

    // Both terms have their units in bit 252, and end in at least 28 zeros. So aligning them loses
    // bits only of a term too small to cancel more than one bit of the other.
    let (x, y, z) = (Number::of(a), Number::of(b), Number::of(c));
    let product = Long::product(x.digits >> 1, y.digits >> 1);
    let term = Long { high: z.digits >> 3, low: c.constant(0) };
    let product_exponent = x.exponent + y.exponent;
    let term_exponent = is_zero(c).select(product_exponent, z.exponent);

    let term_leads = term_exponent.gt_signed(product_exponent);
    let distance = (term_exponent - product_exponent).abs();
    let follower = Long::select(term_leads, product, term).shift_sticky(distance);
    let follower = follower.negated_if((a ^ b ^ c).lt_signed(0));
    let sum = Long::select(term_leads, term, product).plus(follower);
    (sum.high | sum.low).eq(0).return_with(|| c.constant(0));

    let exponent = term_exponent.max_signed(product_exponent) + 3;
    let rounded = sum.negated_if(sum.high.lt_signed(0)).number(exponent).round();
    rounded | sign(term_leads.select(c, a ^ b) ^ sum.high)
}

pub(super) fn divide<'a>(a: Val<'a>, b: Val<'a>) -> Val<'a> {
    let (zero, infinite) = (is_zero(a) | is_infinite_or_nan(b), is_infinite_or_nan(a) | is_zero(b));
    (zero | infinite).return_with(|| special([a, b], zero, infinite));

    // Six steps of 20 bits. Each digit is right or one too small, so the remainder stays below
    // twice the divisor, and the bits that its shift loses cancel.
    let (x, y) = (Number::of(a), Number::of(b));
    let (divisor, reciprocal) = (y.digits >> 15, low_reciprocal(y.digits.high().high()));
    let start = [a.constant(0), x.digits >> 15, a.int(I32, 6)];
    let [quotient, rest, _] = repeat(start, |[quotient, rest, steps]| {
        let digit = ((rest >> 82).narrow(I32).mul_high(reciprocal) >> 10).zext(I128);
        let steps = steps - 1;
        ([(quotient << 20) + digit, (rest << 20) - digit * divisor, steps], steps)
    });
    let right = rest.lt(divisor);
    let digits = sticky(right.select(quotient, quotient + 1), right.select(rest, rest - divisor));
    Number::normalised(digits, x.exponent - y.exponent + 7).round() | sign(a ^ b)
}

pub(super) fn square_root(a: Val) -> Val {
    (is_zero(a) | a.eq(quad(a, INFINITY))).return_with(|| a);
    a.gt(quad(a, INFINITY)).return_with(|| quad(a, NAN));

    // A bit at a time, from a number between 1 and 4 with its units in bit 114.
    let x = Number::of(a);
    let start = [a.constant(0), x.digits >> 13 << (x.exponent & 1), a.constant(1) << 114];
    let [twice_root, rest, _] = repeat(start, |[twice_root, rest, bit]| {
        let trial = twice_root | bit;
        let fits = rest.ge(trial);
        let (rest, next) = (fits.select(rest - trial, rest) << 1, bit >> 1);
        ([fits.select(twice_root | bit << 1, twice_root), rest, next], next)
    });
    Number { digits: sticky(twice_root << 12, rest), exponent: x.exponent.sar(1) }.round()
}

/// Which whole number to take.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    Up,
    Down,
    TowardsZero,
    Nearest,
}

pub(super) fn whole(x: Val, direction: Direction) -> Val {
    let places = exponent_field(x).negated() + (BIAS + FRACTION_BITS);
    places.lt_signed(1).return_with(|| is_nan(x).select(quad(x, NAN), x));

    // What to add before the fraction is cleared, and above what a magnitude below 1 becomes 1.
    let fraction = (x.constant(1) << places) - 1;
    let (zero, one) = (x.constant(0), quad(x, ONE));
    let away_if = |away| (Val::select(away, fraction, zero), Val::select(away, zero, one));
    let (increment, threshold) = match direction {
        Direction::Up => away_if(x.gt_signed(-1)),
        Direction::Down => away_if(x.lt_signed(0)),
        Direction::TowardsZero => (zero, one),
        Direction::Nearest => ((fraction >> 1) + (x >> places & 1), quad(x, HALF)),
    };
    let small = magnitude(x).gt(threshold).select(one, zero) | sign(x);
    places.gt(FRACTION_BITS).select(small, (x + increment) & (fraction ^ -1))
}

pub(super) fn from_double(double: Val) -> Val {
    let bits = double.bitcast().join(0);
    let field = bits.high().high() >> 20 & 0x7ff;
    let (zero, infinite) = (is_zero(bits), field.eq(0x7ff));
    (zero | infinite).return_with(|| {
        let signed = infinite.select(quad(bits, INFINITY), 0) | sign(bits);
        (infinite & (bits << 12).ne(0)).select(quad(bits, NAN), signed)
    });
    let Number { digits, exponent } = Number::from_fields(field, bits << 11, 1023);
    (((exponent + (BIAS - 1)).zext(I128) << FRACTION_BITS) + (digits >> 15)) | sign(bits)
}

pub(super) fn to_double(x: Val) -> Val {
    is_nan(x).return_with(|| x.int(I64, 0xfff << 51).bitcast());
    // Zero and infinity come out right, as numbers that are far out of range.
    (Number::of(x).round_to(1023, 52).low() | sign(x).high()).bitcast()
}
