//! Proves that a float is no NaN, such as a converted integer times a constant.
//!
//! Arithmetic on numbers makes a NaN only from an infinity or a zero divisor, so it is enough to
//! bound magnitudes. One walk does it, and knows nothing of block parameters.

use crate::select::legalize::float::Format;
use crate::select::legalize::scan::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{DataFlowGraph, Function, Inst, InstructionData, Opcode, Value};

/// The bound of a number that may be infinite.
const UNBOUNDED: u32 = u32::MAX;

/// For each value that is no NaN, an `n` for which its magnitude is at most 2ⁿ. No rounding
/// crosses a power of two.
pub(super) struct Numbers(SecondaryMap<Value, Option<u32>>);

impl Numbers {
    pub fn new(func: &Function) -> Self {
        let (dfg, mut numbers) = (&func.dfg, Self(SecondaryMap::new()));
        for inst in insts(func) {
            if let &[result] = dfg.inst_results(inst)
                && let ty @ (F32 | F64) = dfg.value_type(result)
                && let Some(bound) = numbers.bound(dfg, inst)
            {
                let is_finite = i64::from(bound) <= Format::of(ty).bias();
                numbers.0[result] = Some(if is_finite { bound } else { UNBOUNDED });
            }
        }
        numbers
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0[value].is_some()
    }

    fn bound(&self, dfg: &DataFlowGraph, inst: Inst) -> Option<u32> {
        use Opcode::*;
        let args = dfg.inst_args(inst);
        let of = |index: usize| self.0[args[index]];
        let finite = |index| of(index).filter(|&bound| bound != UNBOUNDED);
        // The magnitude of a constant that is neither zero nor infinite.
        let factor = |index: usize| {
            let magnitude = constant(dfg, dfg.value_def(args[index]).inst()?)?.abs();
            (magnitude > 0.0 && magnitude.is_finite()).then_some(magnitude)
        };
        Some(match dfg.insts[inst].opcode() {
            F32const | F64const => {
                let number = constant(dfg, inst).filter(|number| !number.is_nan())?;
                ((number.abs().to_bits() >> 52) as u32).saturating_sub(1022)
            }
            FcvtFromSint | FcvtFromUint => dfg.value_type(args[0]).bits(),
            Fneg | Fabs | Fcopysign | Fpromote | Fdemote | Ceil | Floor | Trunc | Nearest => of(0)?,
            Fmin | Fmax => of(0)?.max(of(1)?),
            Select => of(1)?.max(of(2)?),
            Fadd | Fsub => {
                finite(0).or(finite(1))?;
                of(0)?.max(of(1)?).saturating_add(1)
            }
            Fmul if factor(0).or(factor(1)).is_some() => of(0)?.saturating_add(of(1)?),
            Fmul => finite(0)? + finite(1)?,
            Fma => (finite(0)? + finite(1)?).max(of(2)?).saturating_add(1),
            Fdiv => of(0)?.max(if factor(1)? >= 1.0 { 0 } else { UNBOUNDED }),
            _ => return None,
        })
    }
}

fn constant(dfg: &DataFlowGraph, inst: Inst) -> Option<f64> {
    match dfg.insts[inst] {
        InstructionData::UnaryIeee32 { imm, .. } => Some(f32::from_bits(imm.bits()).into()),
        InstructionData::UnaryIeee64 { imm, .. } => Some(f64::from_bits(imm.bits())),
        _ => None,
    }
}
