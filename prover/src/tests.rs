use crate::abstraction::{Unknown, Unknowns, rewrite};
use crate::goal::Goal;
use crate::path::Path;
use crate::relations::Relation;
use crate::rules::Rules;
use crate::solver::{Answer, Model, Solver};
use crate::{MANUAL, Tally, filetest, prove_rules};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use fastrand::Rng;
use hexagon_filetests::{Emulator, Mode, Source, Suite};
use hexagon_isle::Table;
use hexagon_isle::bits::{Binary, Bits, Form};
use std::fs;

/// Proves `goal` of the rules with `right` changed to `wrong`, and returns what is printed too.
fn prove_changed(right: &str, wrong: &str, goal: Goal) -> (Tally, String) {
    let (folder, mut changes) = (tempfile::tempdir().unwrap(), 0);
    for entry in fs::read_dir(hexagon_isle::RULES_FOLDER).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(entry.path()).unwrap();
        changes += text.matches(right).count();
        fs::write(folder.path().join(entry.file_name()), text.replace(right, wrong)).unwrap();
    }
    assert_eq!(changes, 1, "{right}");
    let (table, mut output) = (Table::read().unwrap(), String::new());
    let rules = Rules::read(folder.path(), &fs::read_to_string(MANUAL).unwrap()).unwrap();
    let tally = prove_rules(&rules, &table, &[goal], None, &mut |text| output += text).unwrap();
    (tally, output)
}

fn assert_passes(test: &str) {
    let suite = Suite::new(Mode::Test, Emulator::strict());
    let report = suite.run_source(&Source::new("counterexample.clif", test)).unwrap();
    assert!(report.failures.is_empty(), "{test}\n{:?}", report.failures);
}

/// Each counterexample is a filetest that the backend, with its right rules, passes.
#[test]
fn a_rule_made_wrong_is_refuted() {
    let lower = Goal::Lower;
    for (rule, right, wrong, goal) in [
        ("isub_imm", "(hx_add_imm x (minus 0 k))", "(hx_add_imm x k)", lower(Opcode::Isub, I32)),
        // Right but for the junk above a narrow value.
        ("iabs_word", "(hx_abs (sext x))", "(hx_abs x)", lower(Opcode::Iabs, I8)),
        // Right but for one constant.
        ("less_imm", "(if-let false (is_lowest sign k))", "", lower(Opcode::Icmp, I32)),
        ("less_imm", "(minus k 1)", "k", Goal::Nonzero(I8)),
        ("is_widened_top_bits", "(within n 32 63)", "(within n 31 63)", Goal::IsWidened(true)),
        ("product64", "(hx_mpyi (high x) (low y))", "(low y)", lower(Opcode::Imul, I64)),
        ("check_quotient_constant", "(within k -1 -1)", "(within k 1 1)", lower(Opcode::Sdiv, I16)),
        (
            "indexed_unshifted",
            "(Address.Indexed x y 0)",
            "(Address.Indexed x y 1)",
            lower(Opcode::Store, I16),
        ),
        ("sload8", "(Op.LoadB)", "(Op.LoadUb)", lower(Opcode::Sload8, I64)),
        ("ishl_of_imm", "(if-let true (fits (Op.LslOfImm) k))", "", lower(Opcode::Ishl, I32)),
        ("ineg_i64", "(hx_neg64 x)", "(hx_sub_from_imm (low x) 0)", lower(Opcode::Ineg, I64)),
    ] {
        let (tally, output) = prove_changed(right, wrong, goal);
        assert!(
            tally.failed > 0 && output.contains(rule) && output.contains("; run:"),
            "{rule}: {output}"
        );
        assert_passes(&output);
    }
}

#[test]
fn a_rule_that_no_proof_reaches_must_be_listed() {
    let added = "(decl idle (Reg) Reg) (rule idle (idle x) x) (rule ineg_i64";
    let (_, output) = prove_changed("(rule ineg_i64", added, Goal::Lower(Opcode::Ineg, I64));
    assert!(
        output.contains("No proof reaches `idle`") && !output.contains("`ineg_i64`"),
        "{output}"
    );
}

#[test]
fn a_wrong_relation_is_refuted() {
    let (table, solver) = (&Table::read().unwrap(), &mut Solver::default());
    for (name, relation) in [
        ("sub", Relation::Commutes),
        ("add_asl_imm", Relation::Joins("add", "lsr_imm")),
        ("cmp_gt", Relation::Opposite("cmp_leu")),
        ("cmp_gtu_imm", Relation::RegisterForm(table.row("cmpb_gtu").unwrap())),
    ] {
        let refutation = relation.refute(table.row(name).unwrap(), table, solver).unwrap();
        assert!(refutation.is_some_and(|text| text.contains("but not for")), "{name}");
    }
}

fn edgy(rng: &mut Rng, width: u32) -> Bits {
    let part = |rng: &mut Rng| [0, -1, rng.i128(..), 1 << rng.u32(..width.min(32))][rng.usize(..4)];
    let value = match rng.u8(..4) {
        0 => rng.i128(-2..=2),
        1 => (1i128 << (width - 1)).wrapping_sub(rng.i128(0..=1)),
        2 => part(rng) << 32 | part(rng) & 0xffff_ffff,
        _ => rng.i128(..),
    };
    Bits::constant(width, value)
}

/// The filetests run in Cranelift's interpreter, and under the emulator.
#[test]
fn clif_means_what_the_interpreter_says() {
    let (rng, mut functions) = (&mut Rng::with_seed(1), Vec::new());
    for goal in Goal::all() {
        let Goal::Lower(opcode, ty) = goal else { continue };
        let mut next = Some(Path::default());
        while let Some(mut path) = next {
            let is_known = path.new_inst(opcode, ty).is_ok();
            next = path.next();
            for _ in 0..if is_known { 6 } else { 0 } {
                let (mut model, inst) = (Model::default(), &path.insts[0]);
                for value in
                    path.values.iter().map(|it| &it.register).chain([&inst.operation.memory])
                {
                    rewrite(value, &mut |part| {
                        if let Form::Variable(name) = part.form() {
                            model
                                .0
                                .insert(name.clone(), edgy(rng, part.width()).unsigned().unwrap());
                        }
                        part
                    });
                }
                if inst.behaviour.access.is_some() {
                    let pointer = format!("v{}", inst.args.last().unwrap());
                    model.0.insert(pointer, hexagon_filetests::TEST_MEMORY.start.into());
                }
                let name = format!("%f{}(", functions.len());
                functions
                    .push(filetest::write(&path, &model).replace(&format!("%{opcode}("), &name));
            }
        }
    }
    assert!(functions.len() > 1000);
    let header = functions[0].split_once("\n\n").unwrap().0;
    assert_passes(&format!("{header}\n{}", functions.concat().replace(header, "")));
}

#[test]
fn constants_fold_as_z3_computes() {
    use Binary::*;
    let (rng, mut differs) = (&mut Rng::with_seed(2), Bits::truth(false));
    let mut bound = Bits::truth(true);
    for (index, width) in [8, 32, 64, 128].repeat(12).into_iter().enumerate() {
        let x = Bits::variable(width, format!("x{index}"));
        let a = edgy(rng, width);
        let b = if rng.bool() { edgy(rng, width) } else { a.like(rng.i128(0..=width.into())) };
        bound = &bound & &x.equals(&a);
        for op in [Add, Sub, Mul, Udiv, Urem, Sdiv, Srem, And, Or, Xor, Shl, Shr, Sar, Eq, Gt, Gtu]
        {
            for (open, folded) in
                [(x.apply(op, &b), a.apply(op, &b)), (b.apply(op, &x), b.apply(op, &a))]
            {
                differs = &differs | &!&open.equals(&folded);
            }
        }
    }
    let answer = Solver::default().solve_exactly(&(&bound & &differs)).unwrap();
    assert!(matches!(answer, Answer::Never));
}

/// With true results for its variables, a looser product is the exact one, and the facts hold.
#[test]
fn long_multiplication_is_multiplication() {
    let rng = &mut Rng::with_seed(3);
    for (narrow, width) in [(8, 8), (16, 32), (16, 64), (32, 64), (64, 64), (64, 128)].repeat(200) {
        let [x, y] = ["x", "y"].map(|name| Bits::variable(narrow, name));
        let [x, y] = [x, y].map(|value| crate::clif::extend(rng.bool(), &value, width));
        let values = ["x", "y"].map(|name| (name.into(), edgy(rng, narrow).unsigned().unwrap()));
        let (mut model, mut unknowns) = (Model(values.into()), Unknowns::default());
        let looser = unknowns.put_into(&(&x * &y));
        for Unknown { op, operands: [a, b], result } in &unknowns.0 {
            let Form::Variable(name) = result.form() else { panic!("{result:?} is no variable") };
            let exact = model.evaluate(&a.zero_extend(64).apply(*op, &b.zero_extend(64)));
            model.0.insert(name.clone(), exact.unsigned().unwrap());
        }
        assert_eq!(model.evaluate(&looser), model.evaluate(&(&x * &y)));
        assert_eq!(model.evaluate(&unknowns.facts()), Bits::truth(true));
    }
}
