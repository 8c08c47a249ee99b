//! Arguments and results, as text.

use wasmtime::{Result, Val, ValType, bail, ensure};

pub fn parse(ty: &ValType, text: &str) -> Result<Val> {
    Ok(match ty {
        ValType::I32 => Val::I32(integer(text, 32)? as i32),
        ValType::I64 => Val::I64(integer(text, 64)? as i64),
        ValType::V128 => Val::V128(integer(text, 128)?.into()),
        ValType::F32 => text.parse::<f32>()?.into(),
        ValType::F64 => text.parse::<f64>()?.into(),
        ValType::Ref(ty) if text == "null" => Val::null_ref(ty.heap_type()),
        ValType::Ref(_) => bail!("the only reference that can be given is `null`"),
    })
}

/// Parses a decimal or `0x` number that fits `bits`, as either signed or unsigned.
fn integer(text: &str, bits: u32) -> Result<u128> {
    let (negative, digits) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u128::from_str_radix(hex, 16)?,
        None => digits.parse()?,
    };
    let limit = if negative { 1 << (bits - 1) } else { u128::MAX >> (128 - bits) };
    ensure!(magnitude <= limit, "it does not fit");
    Ok(if negative { magnitude.wrapping_neg() } else { magnitude })
}

pub fn show(value: &Val) -> String {
    match value {
        Val::I32(x) => x.to_string(),
        Val::I64(x) => x.to_string(),
        Val::F32(bits) => f32::from_bits(*bits).to_string(),
        Val::F64(bits) => f64::from_bits(*bits).to_string(),
        Val::V128(x) => format!("{:#034x}", x.as_u128()),
        other if other.ref_().is_some_and(|r| r.is_null()) => "null".into(),
        _ => "<reference>".into(),
    }
}
