//! What one seed gives: functions, calls of the last of them, and the interpreter's answers.

use crate::generate::{self, Choices, Input, Omitted};
use crate::memory;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use hexagon_filetests::{Call, Interpreter, Outcome};

/// Loops that wrap round may run for ever, and the interpreter is slow.
const MAX_STEPS: u64 = 12_000;
const MAX_STEPS_OF_LONG_LOOPS: u64 = 100_000;

pub struct Case {
    pub seed: u64,
    pub functions: Vec<Function>,
    pub trials: Vec<Trial>,
    /// How many calls were dropped: they ran too long, strayed from their windows, broke a promise
    /// of their memory flags, or are beyond the interpreter.
    pub dropped: usize,
    /// Whether its calls use memory beyond the windows.
    pub has_margin: bool,
    /// The parts that can be left out, each before those inside it.
    pub parts: Vec<u64>,
    inputs: Vec<Input>,
}

/// A call between the two that fill and sum the memory, each with what it should give.
pub type Trial = [(Call, Outcome); 3];

fn returned(values: &[u32]) -> Outcome {
    let values = values.iter().map(|&value| DataValue::I32(value as i32)).collect();
    Outcome::Returned { values, packets: 0 }
}

impl Case {
    pub fn new(seed: u64, settings: &[String], omitted: &Omitted) -> Self {
        let mut choices = Choices::new(seed, omitted);
        let (functions, inputs) = generate::program(&mut choices, &format!("f{seed}"), settings);
        Self::of(seed, functions, inputs, choices.into_parts())
    }

    /// The same calls, of other functions.
    pub fn with_functions(&self, functions: &[Function]) -> Self {
        Self::of(self.seed, functions.to_vec(), self.inputs.clone(), Vec::new())
    }

    fn of(seed: u64, functions: Vec<Function>, inputs: Vec<Input>, parts: Vec<u64>) -> Self {
        let name = functions.last().expect("a program has an entry").name.to_string();

        let interpreted = [
            &functions[..],
            &[generate::interpreted_throw(), generate::stop()],
            &generate::interpreted_intrinsics(),
        ]
        .concat();
        let mut interpreter = Interpreter::new(&interpreted);
        let (mut trials, mut dropped) = (Vec::new(), 0);
        let has_margin = inputs.iter().any(|input| input.margin != 0);
        for input in &inputs {
            memory::fill(interpreter.test_memory(), input.fill, input.mask, input.margin);
            interpreter.max_steps =
                if input.margin == 0 { MAX_STEPS } else { MAX_STEPS_OF_LONG_LOOPS };
            let outside = memory::outside(input.margin);
            let before = interpreter.test_memory()[outside.clone()].to_vec();
            let call = Call::new(&name, input.args.clone());
            let mut outcome = interpreter.call(&call);
            if let Outcome::Trapped(code) = &mut outcome {
                *code = generate::without_hint(*code);
            }
            let after = interpreter.test_memory();
            if after[outside.clone()] != before {
                after[outside].copy_from_slice(&before);
                outcome = Outcome::Failed("wrote outside the windows".into());
            }
            let fill =
                [input.fill, input.mask, input.margin].map(|word| DataValue::I32(word as i32));
            match outcome {
                Outcome::Failed(_) => dropped += 1,
                outcome => trials.push([
                    (Call::new("%fill", fill.clone().into()), returned(&[])),
                    (call, outcome),
                    (
                        Call::new("%checksum", fill[2..].into()),
                        returned(&[memory::checksum(after, input.margin)]),
                    ),
                ]),
            }
        }
        Self { seed, functions, trials, dropped, has_margin, parts, inputs }
    }

    /// A filetest of the first trial, or of them all if the functions use no memory and make no call.
    pub fn filetest(&self, settings: &[String]) -> String {
        let line = |(call, outcome): &(Call, Outcome)| match outcome {
            Outcome::Trapped(code) => format!("; run: {call} traps {code}\n"),
            returned => format!("; run: {call} == {returned}\n"),
        };
        let uses_memory = self.functions.iter().any(|function| {
            let mut insts = function.layout.blocks().flat_map(|b| function.layout.block_insts(b));
            insts.any(|inst| {
                let opcode = function.dfg.insts[inst].opcode();
                opcode.can_load() || opcode.can_store() || opcode.is_call()
            })
        });
        let functions: Vec<String> =
            self.functions.iter().map(hexagon_filetests::without_unused_declarations).collect();
        let mut functions = functions.join("\n");
        if functions.contains("%stop") {
            functions = format!("{}\n{functions}", generate::stop());
        }
        let mut commands = "test interpret\ntest run";
        if functions.contains("%Q6_") {
            commands = "test run";
        }
        if functions.contains("%throw") {
            (commands, functions) =
                ("test run", format!("{}\n{functions}", generate::emulated_throw()));
        }
        if self.trials.is_empty() {
            // With no run line, only this makes the runner compile the functions.
            commands = "test compile";
        }
        let header = format!("{commands}\ntarget hexagon {}", settings.join(" "));
        let header = header.trim_end();
        match (self.trials.first(), &memory::functions()[..]) {
            (Some(trial), [fill, checksum]) if uses_memory => {
                let [before, call, after] = trial.each_ref().map(line);
                format!("{header}\n\n{fill}{before}\n{functions}{call}\n{checksum}{after}")
            }
            _ => {
                let lines: String = self.trials.iter().map(|trial| line(&trial[1])).collect();
                format!("{header}\n\n{functions}{lines}")
            }
        }
    }
}
