//! Models of the rules' external helpers, in `hexagon-isa/src/select/lower/context.rs`.

use crate::clif::Access;
use crate::execute::{Execution, Item};
use crate::path::{Origin, Stop};
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use hexagon_isle::bits::{Binary, Bits};
use hexagon_isle::{Operands, Row, camel_case};

fn word(value: i128) -> Bits {
    Bits::constant(32, value)
}

fn stack_pointer() -> Bits {
    Bits::variable(32, "sp")
}

fn count_ones(value: &Bits) -> Bits {
    (0..value.width()).fold(word(0), |sum, index| &value.bit(index).zero_extend(32) + &sum)
}

fn no_model(name: &str) -> Stop {
    Stop::Fault(format!("the prover has no model of `{name}` on such operands"))
}

impl<'a> Execution<'a> {
    /// An external extractor.
    pub fn extract(&mut self, name: &str, item: &Item) -> Result<Option<Vec<Item>>, Stop> {
        let one = |item| Some(vec![item]);
        Ok(match (name, item) {
            ("two", Item::Regs(regs)) if regs.len() == 2 => {
                Some(regs.iter().cloned().map(Item::Bits).collect())
            }
            ("word_int", Item::Type(ty)) => (ty.bits() <= 32).then(|| vec![item.clone()]),
            ("narrow_int", Item::Type(ty)) => (ty.bits() < 32).then(|| vec![item.clone()]),
            ("scalar_int", Item::Type(_)) => one(item.clone()),
            ("in_word", Item::Type(ty)) => (ty.bits() <= 32).then(Vec::new),
            ("in_pair", Item::Type(ty)) => (ty.bits() == 64).then(Vec::new),
            ("float" | "packed" | "hvx", Item::Type(_)) => None,
            ("single_bit", Item::Bits(k)) => {
                let below = k - &word(1);
                let is_single = self.path.decide(&(&!&k.is(0) & &(k & &below).is(0)))?;
                is_single.then(|| vec![Item::Bits(count_ones(&below))])
            }
            ("low_mask", Item::Bits(k)) => {
                let is_mask = self.path.decide(&(k & &(k + &k.like(1))).is(0))?;
                is_mask.then(|| vec![Item::Bits(count_ones(k))])
            }
            ("whole_bytes", Item::Bits(k)) => {
                let is_whole = self.path.decide(&(&k.low(3).is(0) & &k.within(8..=63)))?;
                is_whole.then(|| vec![Item::Bits(k.apply(Binary::Shr, &word(3)))])
            }
            ("def_inst", &Item::Value(value)) => one(Item::Maker(value)),
            ("typed", &Item::Value(value)) => one(Item::Type(self.path.values[value].ty)),
            ("local", &Item::Value(value)) => {
                let is_local = self.path.decide(&Bits::variable(1, format!("local{value}")))?;
                is_local.then(|| vec![item.clone()])
            }
            (_, &Item::Value(value)) => {
                self.numbers_in(name, value)?.map(|all| all.into_iter().map(Item::Bits).collect())
            }
            _ => return Err(no_model(name)),
        })
    }

    /// The extractors that find constants and addresses.
    fn numbers_in(&mut self, name: &str, value: usize) -> Result<Option<Vec<Bits>>, Stop> {
        let path = &mut self.path;
        let bits = path.values[value].bits.clone();
        let wide = bits.sign_extend(64);
        let (holds, numbers) = match name {
            "not_constant" => (!path.comes_from(value, Origin::Constant)?, vec![]),
            "wide_int" => (path.comes_from(value, Origin::Constant)?, vec![wide]),
            "word_constant" | "int" if bits.width() <= 32 => {
                (path.comes_from(value, Origin::Constant)?, vec![bits.sign_extend(32)])
            }
            "word_constant" => (false, vec![]),
            "int" => {
                let fits = bits.low(32).sign_extend(64).equals(&bits);
                (
                    path.comes_from(value, Origin::Constant)? && path.decide(&fits)?,
                    vec![bits.low(32)],
                )
            }
            "in_frame" if path.comes_from(value, Origin::Slot)? => {
                (true, vec![&bits - &stack_pointer()])
            }
            "absolute" if path.comes_from(value, Origin::Symbol)? => {
                let symbol = Bits::variable(32, format!("symbol{value}"));
                (true, vec![symbol.clone(), &bits - &symbol])
            }
            "in_frame" | "absolute" => (false, vec![]),
            _ => return Err(no_model(name)),
        };
        Ok(holds.then_some(numbers))
    }

    /// An external constructor.
    pub fn construct(&mut self, name: &str, args: &[Item]) -> Result<Item, Stop> {
        use Item::{Bits as Is, Named, Regs, Trap, Type, Value};
        if let Some(row) = name.strip_prefix("hx_") {
            return self.emit(self.table.row(row)?, args);
        }
        let wrap = |bits: u32, count: &Bits| &count.low(32) & &word((bits - 1).into());
        Ok(Is(match (name, args) {
            ("two", [Is(a), Is(b)]) => return Ok(Regs(vec![a.clone(), b.clone()])),
            ("one", [Is(a)]) => return Ok(Regs(vec![a.clone()])),
            ("unit" | "no_result", _) => return Ok(Regs(Vec::new())),

            ("bits", [Type(ty)]) => word(ty.bits().into()),
            ("plus", [Is(a), Is(b)]) => a + b,
            ("minus", [Is(a), Is(b)]) => a - b,
            ("within", [Is(k), Is(least), Is(greatest)]) => {
                !&(&least.apply(Binary::Gt, k) | &k.apply(Binary::Gt, greatest))
            }
            ("unsigned", [Type(ty), Is(k)]) if ty.bits() <= 32 => k.low(ty.bits()).zero_extend(32),
            ("is_unsigned_word", [Is(k)]) => k.slice(32, 32).is(0),
            ("least", [Type(ty)]) => Bits::constant(64, -1 << (ty.bits() - 1)),
            ("wrap_count", [Type(ty), Is(count)]) => wrap(ty.bits(), count),
            ("wrap_negated_count", [Type(ty), Is(count)]) => {
                wrap(ty.bits(), &(&count.like(0) - count))
            }
            ("ones", [Is(width)]) => {
                self.require(width.within(0..=31));
                !&word(-1).apply(Binary::Shl, width)
            }
            ("fits", [Named(op, _), Is(k)]) => self.row(op)?.imms[0].fits(k),
            ("cpu_has", [Is(version)]) => !&version.apply(Binary::Gtu, &Bits::variable(8, "cpu")),
            ("has_guarded_heaps", []) => Bits::variable(1, name),
            ("swap_operands", [Named(given, _)]) => {
                let named = |condition: IntCC| format!("IntCC.{condition:?}");
                let found = IntCC::all().iter().find(|&&condition| named(condition) == *given);
                return Ok(Named(named(found.ok_or(no_model(name))?.swap_args()), Vec::new()));
            }

            ("reg", [Value(value)]) => self.path.values[*value].register.clone(),
            ("low", [Is(reg)]) if reg.width() >= 32 => reg.low(32),
            ("high", [Is(reg)]) if reg.width() == 64 => reg.slice(32, 32),
            ("constant", [Type(ty), Is(k)]) => k.low(ty.bits().max(32)),
            ("emit_r" | "emit_rr" | "emit_ri", [Named(op, _), operands @ ..]) => {
                return self.emit(self.row(op)?, operands);
            }
            ("routine_rr", [Named(routine, _), Is(x), Is(y)]) => divide(routine, x, y)?,
            ("trap_if", [condition, Trap(code)]) if self.done.access.is_none() => {
                let (predicate, sense) = predicate_of(condition)?;
                self.done.traps.push((predicate.bit(0).equals(&Bits::truth(sense)), *code));
                return Ok(Regs(Vec::new()));
            }
            _ => return self.construct_for_memory(name, args),
        }))
    }

    fn construct_for_memory(&mut self, name: &str, args: &[Item]) -> Result<Item, Stop> {
        use Item::{Bits as Is, Named, Type};
        let row_for = |names: [&str; 4], bytes: u32| {
            Ok(Named(format!("Op.{}", names[bytes.ilog2() as usize]), Vec::new()))
        };
        let (op, address, stored) = match (name, args) {
            ("stack_pointer", []) => return Ok(Is(stack_pointer())),
            ("offset_bytes", [offset]) => return Ok(offset.clone()),
            ("is_aligned", [Named(op, _), Is(flag)]) => {
                return Ok(Is(if self.row(op)?.bytes() == 1 {
                    Bits::truth(true)
                } else {
                    flag.clone()
                }));
            }
            ("load_row", [Type(ty)]) => {
                return row_for(["LoadUb", "LoadUh", "LoadW", "LoadD"], ty.bytes());
            }
            ("store_row", [Type(ty)]) => {
                return row_for(["StoreB", "StoreH", "StoreW", "StoreD"], ty.bytes());
            }
            ("emit_load", [Named(op, _), address, _, _]) => (op, self.address(address)?, None),
            ("emit_store", [Named(op, _), address, Is(x), _, _]) => {
                (op, self.address(address)?, Some(x))
            }
            ("emit_atomic_load", [Named(op, _), _, Is(address)]) => (op, address.clone(), None),
            ("emit_atomic_store", [Named(op, _), _, Is(address), Is(x)]) => {
                (op, address.clone(), Some(x))
            }
            _ => return Err(no_model(name)),
        };
        let row = self.row(op)?;
        let uses: Vec<Bits> = [&address].into_iter().chain(stored).cloned().collect();
        let takes_them = row.uses.iter().map(|used| used.width()).eq(uses.iter().map(Bits::width));
        // `store_hi` takes the other half of its word.
        if !takes_them || row.bytes() == 0 || row.name == "store_hi" || self.done.access.is_some() {
            return Err(no_model(name));
        }
        let (bytes, memory) = (row.bytes(), Some(self.path.insts[0].operation.memory.clone()));
        self.done.access =
            Some(Access { address, bytes, stored: stored.map(|x| x.low(8 * bytes)) });
        Ok(match stored {
            Some(_) => Item::Regs(Vec::new()),
            None => Is(self.table.result(row, &Operands { uses, imms: vec![word(0)], memory })?),
        })
    }

    fn address(&mut self, address: &Item) -> Result<Bits, Stop> {
        let Item::Named(mode, fields) = address else { return Err(no_model("Address")) };
        let words = fields.iter().map(|field| match field {
            Item::Bits(bits) if bits.width() == 32 => Ok(bits),
            _ => Err(no_model(mode)),
        });
        let (start, index, shift) = match (&**mode, &words.collect::<Result<Vec<_>, _>>()?[..]) {
            ("Address.Offset" | "Address.Absolute", &[base, offset]) => return Ok(base + offset),
            ("Address.Indexed", &[base, index, shift]) => (base.clone(), index, shift),
            ("Address.Scaled", &[index, shift, symbol, offset]) => (symbol + offset, index, shift),
            _ => return Err(no_model(mode)),
        };
        self.require(self.table.row("load_w_indexed")?.imms[0].fits(shift));
        Ok(&start + &index.apply(Binary::Shl, shift))
    }

    fn require(&mut self, truth: Bits) {
        self.is_encodable = &truth & &self.is_encodable;
    }

    fn row(&self, op: &str) -> Result<&'a Row, Stop> {
        let variant = op.trim_start_matches("Op.");
        let could_be =
            |row: &&Row| row.name.bytes().filter(|&c| c != b'_').count() == variant.len();
        let found =
            self.table.rows.iter().filter(could_be).find(|row| camel_case(&row.name) == variant);
        found.ok_or(no_model(op))
    }

    fn emit(&mut self, row: &Row, args: &[Item]) -> Result<Item, Stop> {
        let bits = args
            .iter()
            .filter_map(|arg| if let Item::Bits(bits) = arg { Some(bits.clone()) } else { None });
        let mut uses: Vec<Bits> = bits.collect();
        let imms = uses.split_off(row.uses.len().min(uses.len()));
        let operands = Operands { uses, imms, memory: None };
        let result = self.table.result(row, &operands)?;
        self.require(accepts(row, &operands.imms));
        Ok(Item::Bits(result))
    }
}

/// Whether `row` can hold these immediates, with an extender if need be.
pub fn accepts(row: &Row, imms: &[Bits]) -> Bits {
    let narrow = row.imms.iter().zip(imms).filter(|(field, _)| !field.extendable);
    narrow.fold(Bits::truth(true), |all, (field, value)| &field.fits(value) & &all)
}

/// The predicate of a `Cond`, and whether the condition holds when it is set.
pub fn predicate_of(condition: &Item) -> Result<(&Bits, bool), Stop> {
    if let Item::Named(sense, fields) = condition
        && let [Item::Bits(predicate)] = &fields[..]
        && predicate.width() == 8
    {
        return Ok((predicate, sense == "Cond.When"));
    }
    Err(no_model("Cond"))
}

fn divide(routine: &str, x: &Bits, y: &Bits) -> Result<Bits, Stop> {
    let ops = [Binary::Udiv, Binary::Urem, Binary::Sdiv, Binary::Srem];
    let op = ops.into_iter().find(|op| format!("{op:?}{}", x.width()) == routine);
    Ok(x.apply(op.filter(|_| x.width() == y.width()).ok_or(no_model(routine))?, y))
}
