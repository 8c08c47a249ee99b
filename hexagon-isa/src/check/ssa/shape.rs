//! Checks each instruction against its row, and each exit against its edges.

use crate::check::{Place, Verdict, require};
use crate::mir::{Block, BlockData, Catch, Exit, Function, Inst, Link};
use crate::target::{Class, Kind, Reg};
use cranelift_codegen::entity::SecondaryMap;

pub(super) fn check(func: &Function, reachable: &[Block]) -> Verdict {
    let mut is_listed = SecondaryMap::new();
    for &block in &func.order {
        require!(!core::mem::replace(&mut is_listed[block], true), "{block} is listed twice");
    }
    require!(func.blocks[func.entry()].params.is_empty(), "the entry has parameters");
    // Two instructions that shared a call would share its operands.
    let mut is_called = SecondaryMap::new();
    for &block in reachable {
        require!(is_listed[block], "{block} is reached, but not listed");
        let data = &func.blocks[block];
        for place in Place::all(func, block) {
            let verdict = match place {
                Place::Params(_) => params(func, data),
                Place::Inst(_, n) => match data.insts[n].link {
                    Link::Call(call) if core::mem::replace(&mut is_called[call], true) => {
                        Err(alloc::format!("{call} is made twice"))
                    }
                    _ => inst(func, &data.insts[n]),
                },
                Place::Exit(_) => exit(func, data),
            };
            verdict.map_err(|why| place.blame(func, &why))?;
        }
    }
    Ok(())
}

fn register(func: &Function, reg: Reg, class: Class) -> Verdict {
    require!(reg.is_some(), "an operand is missing");
    require!(reg.class() == class, "{reg} is a {:?}, not a {class:?}", reg.class());
    let exists = match reg.is_virtual() {
        true if reg.unit() >= func.units() => false,
        true => {
            func.owner(reg.unit()) == reg
                || class == func.owner(reg.unit()).low().class() && func.owner(reg.unit()).is_pair()
        }
        false => reg == Reg::SP || reg == Reg::FP,
    };
    require!(exists, "SSA form has no register {reg}");
    Ok(())
}

fn params(func: &Function, data: &BlockData) -> Verdict {
    data.params.iter().try_for_each(|&param| {
        require!(param.is_virtual(), "the parameter {param} is physical");
        register(func, param, param.class())
    })
}

fn inst(func: &Function, inst: &Inst) -> Verdict {
    let row = inst.row();
    require!(
        row.guard_mask == 0 && row.new_value_operand().is_none(),
        "only the emitter may use the row {}",
        row.name
    );
    row.regs.iter().zip(inst.regs).try_for_each(|(field, reg)| register(func, reg, field.class))?;
    require!(inst.defs().iter().all(|def| def.is_virtual()), "a result is physical");
    if let Some(guard) = inst.guard {
        require!(row.predicated.is_some(), "{} has no predicated form", row.name);
        register(func, guard.pred, Class::Pred)?;
    }
    if inst.otherwise.is_some() {
        require!(inst.guard.is_some() && row.defs > 0, "only a guarded result has an `otherwise`");
        register(func, inst.otherwise, inst.def().class())?;
    }
    let encoded = inst.encoded_op().row();
    require!(encoded.accepts(&inst.imms), "an immediate does not fit {}", encoded.name);
    if matches!(inst.link, Link::Block(_) | Link::Symbol(..) | Link::Table(_)) {
        require!(encoded.extendable().is_some(), "{} has no field for an address", encoded.name);
    }
    if let Some(call) = func.call_of(inst) {
        for list in [&call.args[..], &call.results[..]] {
            for (index, fixed) in list.iter().enumerate() {
                register(func, fixed.value, fixed.place.class())?;
                let is_free = !list[..index].iter().any(|other| other.place.overlaps(fixed.place));
                require!(is_free && !fixed.place.is_virtual(), "{} is no free place", fixed.place);
            }
        }
    }
    Ok(())
}

fn exit(func: &Function, data: &BlockData) -> Verdict {
    let edges = data.edges.len();
    let has_its_edges = match data.exit {
        Exit::None => edges == 0 && !data.insts.is_empty(),
        Exit::Jump => edges == 1,
        Exit::Branch(pred) => register(func, pred, Class::Pred).map(|()| edges == 2)?,
        Exit::Repeat(count) => register(func, count, Class::Loop).map(|()| edges == 2)?,
        Exit::EndLoop(hardware) => hardware.level < 2 && edges == 2,
        Exit::Switch(address, table) => {
            register(func, address, Class::Word)?;
            func.tables[table].iter().all(|&edge| (edge as usize) < edges)
        }
        Exit::Invoke => {
            let last = data.insts.last().filter(|inst| inst.kind() == Kind::Call);
            let call = last.and_then(|inst| func.call_of(inst)).ok_or("no call comes last")?;
            call.catches.iter().all(|catch| match *catch {
                Catch::Tag(_, edge) | Catch::Default(edge) => (1..edges).contains(&edge),
                Catch::Context(_) => true,
            }) && edges > 0
        }
    };
    require!(has_its_edges, "it has the wrong number of edges, {edges}");
    for edge in &data.edges {
        let params = &func.blocks[edge.target].params;
        require!(
            edge.args.len() == params.len(),
            "{} takes {} arguments",
            edge.target,
            params.len()
        );
        edge.args.iter().zip(params).try_for_each(|(&arg, to)| register(func, arg, to.class()))?;
    }
    Ok(())
}
