//! Values as the bits of their lanes. A scalar has one lane.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;

/// The lanes of `value`, read as a `ty` and extended with zeros.
pub(super) fn split(value: &DataValue, ty: Type) -> Vec<u128> {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    let (all, bits) = (u128::from_le_bytes(bytes), ty.lane_bits());
    (0..ty.lane_count()).map(|lane| all >> (lane * bits) & mask(bits)).collect()
}

/// The value of type `ty` with the low bits of each of `lanes`.
pub(super) fn join(lanes: impl IntoIterator<Item = u128>, ty: Type) -> DataValue {
    let bits = ty.lane_bits();
    let placed = lanes.into_iter().zip(0..).map(|(lane, n)| (lane & mask(bits)) << (n * bits));
    DataValue::read_from_slice_le(&placed.sum::<u128>().to_le_bytes(), ty)
}

/// Reverses the bytes of each lane.
pub(super) fn swap_bytes(value: &DataValue, ty: Type) -> DataValue {
    join(split(value, ty).into_iter().map(|lane| lane.swap_bytes() >> (128 - ty.lane_bits())), ty)
}

/// Reads a lane of `bits` bits as a signed number.
pub(super) fn signed(lane: u128, bits: u32) -> i128 {
    (lane << (128 - bits)) as i128 >> (128 - bits)
}

fn mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}
